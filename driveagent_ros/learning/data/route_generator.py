"""Generates random training routes, with every scenario type that a town has room for, in any weather."""

import re
from collections.abc import Iterator, Sequence
from pathlib import Path
from random import Random

import carla
from lxml import etree

from carla_scenarios.generate import generate
from carla_scenarios.generator.markup import Element, add, serialise
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.towns import read_town, town_files, unknown_town
from driveagent_ros.learning.data import scenario_placer
from driveagent_ros.learning.data.scenario_placer import (
    LEFT,
    LIGHT,
    RIGHT,
    STOP_SIGN,
    STRAIGHT,
    Placement,
    ScenarioPlacer,
    Search,
    Value,
    across_flow,
    at_junction,
    at_merge,
    before_exit,
    on_street,
)
from driveagent_ros.learning.data.splits import is_among
from driveagent_ros.world.town_file import from_town

GENERATED = re.compile(r"(Gridford|Hillcrest|Ringway)_(\d+)")
KEYPOINT_EVERY = 6


def _ahead(rng: Random) -> dict[str, Value]:
    return {"distance": rng.randint(28, 55)}


def _oncoming(rng: Random) -> dict[str, Value]:
    nearest_m = rng.randint(35, 80)
    return _ahead(rng) | {"frequency": (nearest_m, nearest_m + rng.randint(40, 80))}


def _cyclists(rng: Random) -> dict[str, Value]:
    return _ahead(rng) | {"bicycle_speed": rng.randint(6, 14), "bicycle_drive_distance": 50}


def _walker(rng: Random) -> dict[str, Value]:
    return {"distance": rng.randint(20, 60), "crossing_angle": rng.randint(-20, 20)}


def _flow(rng: Random) -> dict[str, Value]:
    nearest_m = rng.randint(15, 35)
    return {"flow_speed": rng.randint(7, 16), "source_dist_interval": (nearest_m, nearest_m + 25)}


def _stream(rng: Random, start: carla.Location, end: carla.Location) -> dict[str, Value]:
    return _flow(rng) | {"start_actor_flow": start, "end_actor_flow": end}


def _sparse_stream(rng: Random, start: carla.Location, end: carla.Location) -> dict[str, Value]:
    nearest_m = rng.randint(35, 55)
    faster = {"flow_speed": rng.randint(10, 18), "source_dist_interval": (nearest_m, nearest_m + 45)}
    return {**_stream(rng, start, end), **faster}


def _cycle_stream(rng: Random, start: carla.Location, _end: carla.Location) -> dict[str, Value]:
    return _flow(rng) | {"start_actor_flow": start, "flow_speed": rng.randint(6, 12)}


def _side(rng: Random) -> dict[str, Value]:
    return {"direction": rng.choice(["left", "right"])}


def _nothing(_rng: Random) -> dict[str, Value]:
    return {}


# How often each type is tried, and where it fits.
KINDS: dict[str, tuple[float, Search]] = {
    "Accident": (2, on_street("several", _ahead)),
    "ConstructionObstacle": (2, on_street("several", _ahead)),
    "ParkedObstacle": (2, on_street("several", _ahead)),
    "HazardAtSideLane": (2, on_street("several", _cyclists)),
    "AccidentTwoWays": (0.7, on_street("one", _oncoming)),
    "ConstructionObstacleTwoWays": (0.7, on_street("one", _oncoming)),
    "ParkedObstacleTwoWays": (0.7, on_street("one", _oncoming)),
    "HazardAtSideLaneTwoWays": (0.7, on_street("one", _cyclists)),
    "VehicleOpensDoorTwoWays": (0.7, on_street("one", _oncoming)),
    "InvadingTurn": (
        0.4,
        on_street("one", lambda rng: {"distance": 60, "offset": rng.uniform(0, 0.5)}),
    ),
    "DynamicObjectCrossing": (2, on_street("outer", _walker, 70)),
    "ParkingCrossingPedestrian": (2, on_street("outer", _walker, 70)),
    "ParkingCutIn": (1.5, on_street("outer", _nothing, 70)),
    "ParkingExit": (1, on_street("outer", lambda c: {"front_vehicle_distance": c.randint(8, 14)}, 40)),
    "StaticCutIn": (1.5, on_street("inner", lambda rng: {"distance": rng.randint(50, 80)}, 120)),
    "HardBreakRoute": (1, on_street("any", _nothing, 60)),
    "ControlLoss": (0.7, on_street("any", _nothing)),
    "YieldToEmergencyVehicle": (1, on_street("several", lambda rng: {"distance": rng.randint(25, 50)})),
    "SequentialLaneChange": (3, scenario_placer.changing_lane),
    "PedestrianCrossing": (2, at_junction(None)),
    "VehicleTurningRoute": (2, at_junction(None, (LEFT, RIGHT))),
    "VehicleTurningRoutePedestrian": (2, at_junction(None, (LEFT, RIGHT))),
    "BlockedIntersection": (1, at_junction(None, (LEFT, RIGHT))),
    "SignalizedJunctionLeftTurn": (1.5, at_junction(LIGHT, (LEFT,), _flow)),
    "SignalizedJunctionLeftTurnEnterFlow": (1, at_junction(LIGHT, (LEFT,), _flow)),
    "SignalizedJunctionRightTurn": (1.5, at_junction(LIGHT, (RIGHT,), _flow)),
    "NonSignalizedJunctionLeftTurn": (1.2, at_junction("", (LEFT,), _flow)),
    "NonSignalizedJunctionLeftTurnEnterFlow": (0.8, at_junction("", (LEFT,), _flow)),
    "NonSignalizedJunctionRightTurn": (1.2, at_junction("", (RIGHT,), _flow)),
    "OppositeVehicleRunningRedLight": (1.5, at_junction(LIGHT, parameters=_side)),
    "OppositeVehicleTakingPriority": (1.2, at_junction("", parameters=_side)),
    "VanillaSignalizedTurnEncounterRedLight": (2, at_junction(LIGHT)),
    "VanillaSignalizedTurnEncounterGreenLight": (2, at_junction(LIGHT)),
    "VanillaNonSignalizedTurnEncounterStopsign": (3, at_junction(STOP_SIGN)),
    "VanillaNonSignalizedTurn": (1, at_junction("")),
    "T_Junction": (1, at_junction(None, (LEFT, RIGHT, STRAIGHT))),
    "MergerIntoSlowTraffic": (1, at_merge(_stream)),
    "MergerIntoSlowTrafficV2": (1, at_merge(_stream, widest_deg=45)),
    "HighwayExit": (1, before_exit(_stream)),
    "InterurbanActorFlow": (1, across_flow("", 180, _sparse_stream)),
    "InterurbanAdvancedActorFlow": (1, across_flow("", 90, _sparse_stream)),
    "CrossingBicycleFlow": (1, across_flow(None, 180, _cycle_stream, of_cyclists=True)),
    "EnterActorFlow": (0.7, at_merge(_stream)),
    "HighwayCutIn": (0.7, at_merge(lambda _rng, start, _end: {"other_actor_location": start})),
}


def write_practice(
    out: Path,
    towns: Sequence[str],
    count: int,
    seed: int,
    maps: Path | None,
    types: str | None = None,
    held_out: Sequence[str] = (),
) -> Path:
    """Writes `count` routes in each town.

    The towns go in `out`/towns, so that one `--maps` finds them all.
    """
    kinds = list(KINDS) if types is None else _named(types)
    if refused := [town for town in towns if is_among(town, held_out)]:
        raise InputError(
            f"{refused[0]} is held out for testing, so it has no practice routes. See --held-out."
        )
    files = {town: _town(town, maps) for town in towns}
    route_file = out / "routes.xml"
    if route_file.exists():
        raise InputError(f"{route_file} is there already. Choose a new folder.")
    (out / "towns").mkdir(parents=True, exist_ok=True)
    root = etree.Element("routes")
    for town, content in files.items():
        path = out / "towns" / f"{town}.xodr"
        path.write_bytes(content)
        rng = Random(f"{town} {seed}")
        roads = from_town(path, lambda roads: roads)
        placements = _placements(ScenarioPlacer(roads, rng), town, kinds)
        for number, (kind, placement) in zip(range(count), placements, strict=False):
            _add_route(root, f"{town}_{seed}_{number}", town, kind, placement, rng)
    route_file.write_bytes(serialise(root))
    return route_file


def _named(types: str) -> list[str]:
    """Each type whose name holds one of the words."""
    words = types.lower().replace(",", " ").split()
    for word in words or [types]:
        if not word or not any(word in kind.lower() for kind in KINDS):
            raise InputError(f"No scenario type has {word!r} in its name. There are {', '.join(KINDS)}.")
    return [kind for kind in KINDS if any(word in kind.lower() for word in words)]


def _town(name: str, maps: Path | None) -> bytes:
    if generated := GENERATED.fullmatch(name):
        return generate(int(generated[2]))[f"towns/{generated[1]}.xodr"]
    known = town_files(maps)
    if name not in known:
        raise InputError(unknown_town(name, list(known)))
    return read_town(known[name]).encode()


def _placements(placer: ScenarioPlacer, town: str, kinds: Sequence[str]) -> Iterator[tuple[str, Placement]]:
    weights = {kind: KINDS[kind][0] for kind in kinds}
    while weights:
        [kind] = placer.rng.choices(list(weights), list(weights.values()))
        if placement := placer.find(KINDS[kind][1]):
            weights[kind] *= 0.5  # So that a few routes already hold many types.
            yield kind, placement
        else:
            del weights[kind]
    if len(kinds) < len(KINDS):
        raise InputError(f"{town} has no place for {' or '.join(kinds)}. Leave it out, or name more types.")
    raise InputError(f"{town} has no road that is long enough for a practice route.")


def _add_route(root: Element, route_id: str, town: str, kind: str, placement: Placement, rng: Random) -> None:
    route = add(root, "route", id=route_id, town=town)
    waypoints = add(route, "waypoints")
    for lane in _keypoints(placement.waypoints):
        add(waypoints, "position", **_xyz(lane.transform.location))
    scenario = add(add(route, "scenarios"), "scenario", name=f"{kind}_1", type=kind)
    trigger = placement.waypoints[0 if kind == "ParkingExit" else placement.trigger].transform
    add(scenario, "trigger_point", **_xyz(trigger.location), yaw=round(trigger.rotation.yaw % 360, 1))
    for name, value in placement.parameters.items():
        if isinstance(value, carla.Location):
            add(scenario, name, **_xyz(value))
        elif isinstance(value, tuple):
            add(scenario, name, **{"from": value[0], "to": value[1]})
        else:
            add(scenario, name, value=value)
    weathers, weather = add(route, "weathers"), _weather(rng)
    for percentage in 0, 100:
        add(weathers, "weather", route_percentage=percentage, **weather)


def _keypoints(waypoints: list[carla.Waypoint]) -> list[carla.Waypoint]:
    """Chooses a route's keypoints.

    None is in or beside a junction, where it could snap to any of the lanes that cross.
    """
    clear = [
        i
        for i in range(len(waypoints))
        if not any(lane.is_junction for lane in waypoints[max(i - 1, 0) : i + 2])
    ]
    ends = [i for i in clear if i - 1 not in clear or i + 1 not in clear]
    kept = [i for i in clear if i % KEYPOINT_EVERY == 0 and all(abs(i - end) > 2 for end in ends)]
    return [waypoints[i] for i in sorted({0, *ends, *kept})]


def _xyz(location: carla.Location) -> dict[str, float]:
    return {"x": round(location.x, 2), "y": round(location.y, 2), "z": round(location.z, 2)}


def _weather(rng: Random) -> dict[str, float]:
    def sometimes(share: float) -> int:
        return rng.randint(20, 100) if rng.random() < share else 0

    rain = sometimes(0.4)
    return {
        "cloudiness": max(rng.randint(0, 100), rain),
        "precipitation": rain,
        "precipitation_deposits": max(sometimes(0.25), rain),
        "wetness": max(sometimes(0.2), rain),
        "wind_intensity": rng.randint(0, 100),
        "fog_density": sometimes(0.25) or rng.randint(0, 10),
        "sun_azimuth_angle": rng.randint(0, 359),
        "sun_altitude_angle": rng.choice([-90, -40, 0, 5, 15, 15, 30, 45, 45, 70, 90]),
    }
