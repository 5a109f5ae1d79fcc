"""The routes that the team suites give to their egos."""

from carla_scenarios.generator.network import TownLayout
from carla_scenarios.generator.route_file import Leg, RouteLayout, ScenarioLayout
from carla_scenarios.generator.weather import CLEAR


def routes(
    grid: TownLayout, crossroads: TownLayout, roundabout: TownLayout, ramps: TownLayout
) -> list[RouteLayout]:
    return [
        *_hidden_pedestrian(grid, "Lower Avenue"),
        *_crossroads(crossroads),
        *_roundabout(roundabout),
        *_ramps(ramps),
    ]


def tuning_routes(crossroads: TownLayout, hills: TownLayout) -> list[RouteLayout]:
    return [
        *_hidden_pedestrian(crossroads, "Outer", "-level", reverse=True, from_m=33),
        *_hidden_pedestrian(hills, "Hill Avenue", "-downhill", reverse=True),
    ]


def held_out_routes(town: TownLayout) -> list[RouteLayout]:
    ways = {"eastbound": ("West", "East"), "northbound": ("South", "North"), "southbound": ("North", "South")}
    return [
        *_hidden_pedestrian(town, "East Lane", "-one-lane"),
        *_hidden_pedestrian(town, "East Ring", "-three-lanes", reverse=True),
        *(
            RouteLayout(
                name, town, CLEAR, [Leg(f"{start} Lane", 30), Leg(f"{end} Lane", to_m=20, reverse=True)]
            )
            for name, (start, end) in ways.items()
        ),
    ]


def _hidden_pedestrian(
    town: TownLayout, street: str, suffix: str = "", reverse: bool = False, from_m: float = 8
) -> list[RouteLayout]:
    """The trucks stand in the parking lane, or else in the outermost lane."""
    scenario = ScenarioLayout("HiddenPedestrian", {"distance": 68}, trigger_after_m=17)
    layout = town.roads[street].street
    passing = Leg(street, from_m, from_m + 110, layout.lanes if layout.parking else layout.lanes - 1, reverse)
    oncoming = Leg(street, -from_m - 163, -from_m - 53, layout.lanes, not reverse)
    return [
        RouteLayout(f"past-the-trucks{suffix}", town, CLEAR, [passing], scenario),
        RouteLayout(f"oncoming{suffix}", town, CLEAR, [oncoming]),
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
