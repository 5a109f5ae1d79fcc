# A car turns left across two oncoming lanes, with no signals.
version: 1
route_file: routes.xml
layouts:
  - name: avenue
    egos:
      - {name: turning, route: eastbound-left, head_start_m: [0, 20]}
      - {name: inner, route: westbound-inner, head_start_m: [0, 25]}
      - {name: outer, route: westbound, head_start_m: [0, 15]}
