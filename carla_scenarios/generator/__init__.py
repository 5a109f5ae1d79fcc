"""The parts of `carla_scenarios.generate`.

Everything is in OpenDRIVE's frame (x east, y north, headings anticlockwise) until `route_file`
converts to CARLA's.
"""
