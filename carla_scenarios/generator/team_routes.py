"""The routes that the team suites give to their egos."""

from carla_scenarios.generator.network import TownLayout
from carla_scenarios.generator.route_file import Leg, RouteLayout, ScenarioLayout
from carla_scenarios.generator.weather import CLEAR


def routes(
    grid: TownLayout, crossroads: TownLayout, roundabout: TownLayout, ramps: TownLayout
) -> list[RouteLayout]:
    return [*_hidden_pedestrian(grid), *_crossroads(crossroads), *_roundabout(roundabout), *_ramps(ramps)]


def _hidden_pedestrian(town: TownLayout) -> list[RouteLayout]:
    scenario = ScenarioLayout("HiddenPedestrian", {"distance": 68}, trigger_after_m=17)
    return [
        RouteLayout("past-the-trucks", town, CLEAR, [Leg("Lower Avenue", 8, 118)], scenario),
        RouteLayout("oncoming", town, CLEAR, [Leg("Lower Avenue", -171, -61, lane=2, reverse=True)]),
    ]


def _crossroads(town: TownLayout) -> list[RouteLayout]:
    """The routes through West Cross. The avenue's faster cars start farther back, to meet the others."""
    ways = {
        "eastbound": [Leg("Outer", -70, lane=2, reverse=True), Leg("Middle", to_m=25, lane=2)],
        "westbound": [Leg("Middle", -70, lane=2, reverse=True), Leg("Outer", to_m=25, lane=2)],
        "westbound-inner": [Leg("Middle", -80, reverse=True), Leg("Outer", to_m=25)],
        "northbound": [Leg("South", -55, reverse=True), Leg("North", to_m=20)],
        "southbound": [Leg("North", -55, reverse=True), Leg("South", to_m=20)],
        "eastbound-left": [Leg("Outer", -60, reverse=True), Leg("North", to_m=20)],
    }
    return [RouteLayout(name, town, CLEAR, legs) for name, legs in ways.items()]


def _roundabout(town: TownLayout) -> list[RouteLayout]:
    ways = ("South", "West"), ("East", "West"), ("North", "East")
    return [
        RouteLayout(
            f"{start}-to-{end}".lower(), town, CLEAR, [Leg(start, -60, reverse=True), Leg(end, to_m=15)]
        )
        for start, end in ways
    ]


def _ramps(town: TownLayout) -> list[RouteLayout]:
    found = []
    for lanes in (1, 2, 3):
        starts = {f"ramp-{lanes}": (Leg(f"Ramp {lanes}", -90), lanes)}
        starts |= {
            f"lane-{lane}-of-{lanes}": (Leg(f"Approach {lanes}", -110, lane=lane), lane)
            for lane in range(1, lanes + 1)
        }
        for name, (first, lane) in starts.items():
            found.append(RouteLayout(name, town, CLEAR, [first, Leg(f"Merge {lanes}", 125, 150, lane)]))
    return found
