# The hidden pedestrian on two other avenues. These are the layouts on which to fine-tune a model.
version: 1
route_file: tuning_routes.xml
layouts:
  - name: level
    egos:
      - {name: passing, route: past-the-trucks-level, head_start_m: [0, 10]}
      - {name: oncoming, route: oncoming-level, head_start_m: [0, 10]}
  - name: downhill
    egos:
      - {name: passing, route: past-the-trucks-downhill, head_start_m: [0, 10]}
      - {name: oncoming, route: oncoming-downhill, head_start_m: [0, 10]}
