"""The embedded server, which speaks CARLA's wire protocol.

All of it works in CARLA's frame: x forward, y right, z up, metres and degrees.
"""
