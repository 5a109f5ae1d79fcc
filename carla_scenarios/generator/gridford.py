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
from carla_scenarios.generator.network import Control, Junction, Street, Town
from carla_scenarios.generator.route_file import Leg, Route, Scenario
from carla_scenarios.generator.weather import CLEAR, DUSK, FOG, NIGHT, OVERCAST, RAIN

T_JUNCTION = Scenario("T_Junction")
CROSSING = Scenario(
    "DynamicObjectCrossing",
    {"distance": 40, "direction": "right", "blocker_model": "static.prop.container", "crossing_angle": 0},
)


def build(random: Random) -> Town:
    def draw_m(low: float, high: float) -> float:
        return round(random.uniform(low, high))

    # The lower bounds leave each route 35 m of road behind its start and 15 m beyond its end.
    west_m, avenue_m, market_m, east_m = accumulate([0.0, *(draw_m(130, 160) for _ in range(3))])
    south_m, high_m, north_m = accumulate([0.0, draw_m(198, 210), draw_m(105, 135)])

    def bend(x_m: float, y_m: float) -> list[Corner]:
        return [Corner(x_m, y_m, draw_m(18, 30))]

    west = Junction("West Gate", west_m, high_m, Control.LIGHTS)
    cross = Junction("High Cross", avenue_m, high_m, Control.LIGHTS)
    market = Junction("Market Cross", market_m, high_m, Control.ALL_STOP)
    east = Junction("East Gate", east_m, high_m, Control.LIGHTS)
    avenue_foot = Junction("Avenue Foot", avenue_m, south_m, Control.LIGHTS)
    avenue_head = Junction("Avenue Head", avenue_m, north_m, Control.LIGHTS)
    market_foot = Junction("Market Foot", market_m, south_m, Control.MINOR_STOP)
    market_head = Junction("Market Head", market_m, north_m, Control.NONE)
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
    return Town("Gridford", streets)


def demo(town: Town) -> Route:
    legs = [Leg("West High", -45, reverse=True), Leg("Northwest", to_m=25, reverse=True)]
    return Route("demo", town, CLEAR, legs, T_JUNCTION)


def tour(town: Town) -> list[Route]:
    to_lights = Leg("West High", -60)
    to_inner_lane = [Leg("Lower Avenue", -135, -105, lane=2), Leg("Lower Avenue", -88)]
    return [
        Route("straight", town, CLEAR, [Leg("Southwest", 35, 155, reverse=True)]),
        Route("avenue", town, CLEAR, [Leg("Lower Avenue", 35, 155, lane=2)]),
        Route("parking", town, DUSK, [Leg("Lower Market", 35, 135)]),
        Route("signal-straight", town, CLEAR, [to_lights, Leg("Mid High", to_m=60)]),
        Route("signal-left", town, NIGHT, [to_lights, Leg("Upper Avenue", to_m=60)]),
        Route("signal-right", town, RAIN, [to_lights, Leg("Lower Avenue", to_m=60, lane=2, reverse=True)]),
        Route("stop-sign", town, OVERCAST, [Leg("Mid High", -60), Leg("East High", to_m=40)]),
        Route("lane-change", town, OVERCAST, [*to_inner_lane, Leg("West High", to_m=40, reverse=True)]),
        Route("control-loss", town, RAIN, [Leg("Southeast", 35, 155, reverse=True)], Scenario("ControlLoss")),
        Route("crossing", town, CLEAR, [Leg("Southwest", -145, -35)], CROSSING),
        Route("hard-brake", town, FOG, [Leg("Southeast", -150, -30)], Scenario("HardBreakRoute")),
        Route(
            "t-junction",
            town,
            DUSK,
            [Leg("East High", -60), Leg("Northeast", to_m=40, reverse=True)],
            T_JUNCTION,
        ),
    ]
