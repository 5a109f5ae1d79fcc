# The car from the south goes three quarters round, past the entries of the other two.
version: 1
route_file: routes.xml
layouts:
  - name: four-arms
    egos:
      - {name: south, route: south-to-west, head_start_m: [40, 55]}
      - {name: east, route: east-to-west, head_start_m: [5, 25]}
      - {name: north, route: north-to-east, head_start_m: [0, 10]}
