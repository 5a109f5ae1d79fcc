"""Routes along a town's lanes, in the XML of Leaderboard 2.x and Bench2Drive."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field

from lxml import etree

from carla_scenarios.generator.geometry import value_at
from carla_scenarios.generator.markup import Element, add
from carla_scenarios.generator.network import LANE_M, TownLayout
from carla_scenarios.generator.weather import WeatherPreset

MAX_SPACING_M = 17.0
# A keypoint inside a junction could snap to any of the lanes that cross there.
JUNCTION_MARGIN_M = 2.0


@dataclass(frozen=True)
class Leg:
    """A stretch of one lane. Distances run in the direction of travel; negative ones are from the far end."""

    street: str
    from_m: float = JUNCTION_MARGIN_M
    to_m: float = -JUNCTION_MARGIN_M
    lane: float = 1
    """The lane's number, from 1 at the centre line."""
    reverse: bool = False
    """Whether it runs from the street's end to its start."""


@dataclass(frozen=True)
class Place:
    """A point of a lane that runs from the street's start, given as for a `Leg`."""

    street: str
    at_m: float
    lane: float = 1


Parameters = Mapping[str, str | float | tuple[float, float] | Place]


@dataclass(frozen=True)
class ScenarioLayout:
    kind: str
    parameters: Parameters = field(default_factory=dict)
    trigger_after_m: float = 12.0


@dataclass(frozen=True)
class RouteLayout:
    route_id: str
    town: TownLayout
    weather: WeatherPreset
    legs: Sequence[Leg]
    scenario: ScenarioLayout | None = None


def route_file(routes: Sequence[RouteLayout]) -> Element:
    root = etree.Element("routes")
    for route in routes:
        element = add(root, "route", id=route.route_id, town=route.town.name)
        _add_keypoints(add(element, "waypoints"), route)
        # The Leaderboard needs this element even when it is empty.
        scenarios = add(element, "scenarios")
        if route.scenario:
            _add_scenario(scenarios, route, route.scenario)
        weathers = add(element, "weathers")
        for percentage in 0, 100:
            add(weathers, "weather", route_percentage=percentage, **route.weather._asdict())
    return root


def _add_keypoints(waypoints: Element, route: RouteLayout) -> None:
    for leg in route.legs:
        from_m, to_m = _span_m(route.town, leg)
        steps = math.ceil(round((to_m - from_m) / MAX_SPACING_M, 6))
        for step in range(steps + 1):
            x_m, y_m, z_m, _ = _in_carla(route.town, leg, from_m + (to_m - from_m) * step / steps)
            add(waypoints, "position", x=x_m, y=y_m, z=z_m)


def _add_scenario(scenarios: Element, route: RouteLayout, scenario: ScenarioLayout) -> None:
    element = add(scenarios, "scenario", name=f"{scenario.kind}_1", type=scenario.kind)
    leg = route.legs[0]
    x_m, y_m, z_m, yaw_deg = _in_carla(
        route.town, leg, _span_m(route.town, leg)[0] + scenario.trigger_after_m
    )
    add(element, "trigger_point", x=x_m, y=y_m, z=z_m, yaw=yaw_deg)
    for name, value in scenario.parameters.items():
        if isinstance(value, Place):
            at_m = value.at_m % route.town.roads[value.street].centre.length_m
            x_m, y_m, z_m, _ = _in_carla(route.town, Leg(value.street, lane=value.lane), at_m)
            add(element, name, x=x_m, y=y_m, z=z_m)
        elif isinstance(value, tuple):
            add(element, name, **{"from": value[0], "to": value[1]})
        else:
            add(element, name, value=value)


def _span_m(town: TownLayout, leg: Leg) -> tuple[float, float]:
    length_m = town.roads[leg.street].centre.length_m
    from_m, to_m = (at_m + length_m if at_m < 0 else at_m for at_m in (leg.from_m, leg.to_m))
    if not 0 <= from_m < to_m <= length_m:
        raise ValueError(f"{leg} does not fit its street of {length_m:.0f} m")
    return from_m, to_m


def _in_carla(town: TownLayout, leg: Leg, along_m: float) -> tuple[float, float, float, float]:
    """The lane centre's x, y and z in metres and yaw in degrees, in CARLA's left-handed frame."""
    road = town.roads[leg.street]
    s_m = road.centre.length_m - along_m if leg.reverse else along_m
    facing = road.centre.at(s_m).moved(turn_rad=math.pi if leg.reverse else 0.0)
    x_m, y_m, heading_rad = facing.moved(left_m=-(leg.lane - 0.5) * LANE_M)
    z_m = value_at(road.elevation, s_m)
    return round(x_m, 2), round(-y_m, 2), round(z_m, 2), round(-math.degrees(heading_rad), 1) % 360
