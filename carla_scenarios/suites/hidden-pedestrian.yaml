# Trucks hide a pedestrian from the car that passes them. The oncoming car has a clear view.
version: 1
route_file: routes.xml
layouts:
  - name: avenue
    egos:
      - {name: passing, route: past-the-trucks, head_start_m: [0, 10]}
      - {name: oncoming, route: oncoming, head_start_m: [0, 10]}
