# The hidden pedestrian in a held-out town, with lane counts that neither tuning nor learning has.
version: 1
route_file: test_routes.xml
layouts:
  - name: one-lane
    egos:
      - {name: passing, route: past-the-trucks-one-lane, head_start_m: [0, 10]}
      - {name: oncoming, route: oncoming-one-lane, head_start_m: [0, 10]}
  - name: three-lanes
    egos:
      - {name: passing, route: past-the-trucks-three-lanes, head_start_m: [0, 10]}
      - {name: oncoming, route: oncoming-three-lanes, head_start_m: [0, 10]}
