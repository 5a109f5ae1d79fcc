"""Gridford, a flat grid, and its routes.

North is up. L is lights, S an all-way stop, s a stop on the stem only, and o no control.

    ╭── Northwest ──L── North ──o── Northeast ──╮
    │          Upper Avenue  Upper Market       │
    L── West High ──L─ Mid High ─S── East High ─L
    │          Lower Avenue  Lower Market       │
    ╰── Southwest ──L── South ──s── Southeast ──╯

Streets run eastwards or northwards; the four with a bend start at the top or bottom row.
"""

from itertools import accumulate
from random import Random

from carla_scenarios.generator.geometry import Corner
from carla_scenarios.generator.network import Junction, JunctionControl, Street, TownLayout
from carla_scenarios.generator.route_file import Leg, RouteLayout, ScenarioLayout
from carla_scenarios.generator.weather import CLEAR, DUSK, FOG, NIGHT, OVERCAST, RAIN

T_JUNCTION = ScenarioLayout("T_Junction")
CROSSING = ScenarioLayout(
    "DynamicObjectCrossing",
    {"distance": 40, "direction": "right", "blocker_model": "static.prop.container", "crossing_angle": 0},
)


def build(rng: Random) -> TownLayout:
    def draw_m(low: float, high: float) -> float:
        return round(rng.uniform(low, high))

    # The lower bounds leave each route 35 m of road behind its start and 15 m beyond its end.
    west_m, avenue_m, market_m, east_m = accumulate([0.0, *(draw_m(130, 160) for _ in range(3))])
    south_m, high_m, north_m = accumulate([0.0, draw_m(198, 210), draw_m(105, 135)])

    def bend(x_m: float, y_m: float) -> list[Corner]:
        return [Corner(x_m, y_m, draw_m(18, 30))]

    west = Junction("West Gate", west_m, high_m, JunctionControl.LIGHTS)
    cross = Junction("High Cross", avenue_m, high_m, JunctionControl.LIGHTS)
    market = Junction("Market Cross", market_m, high_m, JunctionControl.ALL_STOP)
    east = Junction("East Gate", east_m, high_m, JunctionControl.LIGHTS)
    avenue_foot = Junction("Avenue Foot", avenue_m, south_m, JunctionControl.LIGHTS)
    avenue_head = Junction("Avenue Head", avenue_m, north_m, JunctionControl.LIGHTS)
    market_foot = Junction("Market Foot", market_m, south_m, JunctionControl.MINOR_STOP)
    market_head = Junction("Market Head", market_m, north_m, JunctionControl.NONE)
    streets = [
        Street("West High", west, cross),
        Street("Mid High", cross, market),
        Street("East High", market, east),
        Street("Lower Avenue", avenue_foot, cross, lanes=2),
        Street("Upper Avenue", cross, avenue_head, lanes=2),
        Street("Lower Market", market_foot, market, parking=True),
        Street("Upper Market", market, market_head, parking=True),
        Street("South", avenue_foot, market_foot),
        Street("North", avenue_head, market_head),
        Street("Southwest", avenue_foot, west, bend(west_m, south_m)),
        Street("Southeast", market_foot, east, bend(east_m, south_m)),
        Street("Northwest", avenue_head, west, bend(west_m, north_m)),
        Street("Northeast", market_head, east, bend(east_m, north_m)),
    ]
    return TownLayout("Gridford", streets)


def demo(town: TownLayout) -> RouteLayout:
    legs = [Leg("West High", -45, reverse=True), Leg("Northwest", to_m=25, reverse=True)]
    return RouteLayout("demo", town, CLEAR, legs, T_JUNCTION)


def tour(town: TownLayout) -> list[RouteLayout]:
    to_lights = Leg("West High", -60)
    to_inner_lane = [Leg("Lower Avenue", -135, -105, lane=2), Leg("Lower Avenue", -88)]
    return [
        RouteLayout("straight", town, CLEAR, [Leg("Southwest", 35, 155, reverse=True)]),
        RouteLayout("avenue", town, CLEAR, [Leg("Lower Avenue", 35, 155, lane=2)]),
        RouteLayout("parking", town, DUSK, [Leg("Lower Market", 35, 135)]),
        RouteLayout("signal-straight", town, CLEAR, [to_lights, Leg("Mid High", to_m=60)]),
        RouteLayout("signal-left", town, NIGHT, [to_lights, Leg("Upper Avenue", to_m=60)]),
        RouteLayout(
            "signal-right", town, RAIN, [to_lights, Leg("Lower Avenue", to_m=60, lane=2, reverse=True)]
        ),
        RouteLayout("stop-sign", town, OVERCAST, [Leg("Mid High", -60), Leg("East High", to_m=40)]),
        RouteLayout("lane-change", town, OVERCAST, [*to_inner_lane, Leg("West High", to_m=40, reverse=True)]),
        RouteLayout(
            "control-loss",
            town,
            RAIN,
            [Leg("Southeast", 35, 155, reverse=True)],
            ScenarioLayout("ControlLoss"),
        ),
        RouteLayout("crossing", town, CLEAR, [Leg("Southwest", -145, -35)], CROSSING),
        RouteLayout("hard-brake", town, FOG, [Leg("Southeast", -150, -30)], ScenarioLayout("HardBreakRoute")),
        RouteLayout(
            "t-junction",
            town,
            DUSK,
            [Leg("East High", -60), Leg("Northeast", to_m=40, reverse=True)],
            T_JUNCTION,
        ),
    ]
