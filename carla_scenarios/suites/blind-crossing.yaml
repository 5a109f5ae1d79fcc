# Two cars arrive together where narrow streets cross, at 60 km/h. The corners hide each from the other.
# The car that has farther to go to where the lanes cross starts farther on. The town is held out.
version: 1
route_file: test_routes.xml
time_limit_s: 30
layouts:
  - name: from-the-right
    egos:
      - {name: eastbound, route: eastbound, head_start_m: [3.5, 9.5]}
      - {name: northbound, route: northbound, head_start_m: [0, 6]}
  - name: from-the-left
    egos:
      - {name: eastbound, route: eastbound, head_start_m: [0, 6]}
      - {name: southbound, route: southbound, head_start_m: [3.5, 9.5]}
