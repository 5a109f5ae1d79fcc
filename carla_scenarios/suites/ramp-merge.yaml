# A car on a ramp has 120 m in which to join the road. Seeds take the layouts in turn.
version: 1
route_file: routes.xml
layouts:
  - name: one-lane
    egos:
      - {name: ramp, route: ramp-1, head_start_m: [0, 15]}
      - {name: outer, route: lane-1-of-1, head_start_m: [20, 35]}
      - {name: follower, route: lane-1-of-1, head_start_m: [0, 8]}
  - name: two-lanes
    egos:
      - {name: ramp, route: ramp-2, head_start_m: [0, 15]}
      - {name: outer, route: lane-2-of-2, head_start_m: [20, 35]}
      - {name: inner, route: lane-1-of-2, head_start_m: [0, 35]}
  - name: three-lanes
    egos:
      - {name: ramp, route: ramp-3, head_start_m: [0, 15]}
      - {name: outer, route: lane-3-of-3, head_start_m: [20, 35]}
      - {name: middle, route: lane-2-of-3, head_start_m: [0, 35]}
      - {name: inner, route: lane-1-of-3, head_start_m: [0, 35]}
