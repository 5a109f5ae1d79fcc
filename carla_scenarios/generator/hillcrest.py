"""Hillcrest, a winding loop on a hillside with an avenue up its middle, and its routes."""

from random import Random

from carla_scenarios.generator.geometry import Corner
from carla_scenarios.generator.network import Junction, JunctionControl, Street, TownLayout
from carla_scenarios.generator.route_file import Leg, RouteLayout
from carla_scenarios.generator.weather import CLEAR

# Small enough that neighbouring bends always have room.
JITTER_M = 5.0
RADIUS_SPREAD = 0.1


def build(rng: Random) -> TownLayout:
    def near_m(nominal_m: float) -> float:
        return round(nominal_m + rng.uniform(-JITTER_M, JITTER_M))

    def bend(x_m: float, y_m: float, radius_m: float) -> Corner:
        return Corner(x_m, y_m, round(radius_m * rng.uniform(1 - RADIUS_SPREAD, 1 + RADIUS_SPREAD), 1))

    foot = Junction("Hill Foot", 0, 0, JunctionControl.LIGHTS)
    top = Junction("Hill Top", near_m(30), near_m(270), JunctionControl.ALL_STOP, round(rng.uniform(7, 9), 1))
    # The bends next to a junction share a coordinate with it, which keeps its arms square.
    avenue = [bend(foot.x_m, near_m(90), 120), bend(top.x_m, near_m(180), 120)]
    switchback = [
        bend(near_m(-150), foot.y_m, 28),
        bend(near_m(-165), near_m(80), 22),
        bend(near_m(-85), near_m(105), 15),
        bend(near_m(-170), near_m(180), 40),
        bend(near_m(-150), top.y_m, 35),
    ]
    sweep = [
        bend(near_m(150), foot.y_m, 45),
        bend(near_m(175), near_m(100), 60),
        bend(near_m(125), near_m(175), 50),
        bend(near_m(150), top.y_m, 30),
    ]
    streets = [
        Street("Hill Avenue", foot, top, avenue, lanes=2),
        Street("Switchback", foot, top, switchback, crest_grade=round(rng.uniform(0.05, 0.06), 3)),
        Street("Sweep", foot, top, sweep),
    ]
    return TownLayout("Hillcrest", streets)


def tour(town: TownLayout) -> list[RouteLayout]:
    tightest = max(town.roads["Switchback"].centre.segments, key=lambda part: abs(part.curvature_per_m))
    return [
        RouteLayout("hill-bends", town, CLEAR, [Leg("Switchback", tightest.s_m - 90, tightest.s_m + 130)])
    ]
