# Three cars go straight over a crossroads that has no signals, and buildings at its corners.
version: 1
route_file: routes.xml
layouts:
  - name: crossroads
    egos:
      - {name: eastbound, route: eastbound, head_start_m: [0, 25]}
      - {name: northbound, route: northbound, head_start_m: [0, 20]}
      - {name: southbound, route: southbound, head_start_m: [0, 20]}
