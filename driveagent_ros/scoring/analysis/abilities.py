"""Bench2Drive's five abilities: success rates by the type of a route's first scenario."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from statistics import fmean
from typing import Any

from driveagent_ros.scoring.analysis.scoresheet import Row

POINTS_INTO_JUNCTION = 8
_OBSTACLES = ("Accident", "ConstructionObstacle", "HazardAtSideLane", "ParkedObstacle")
_JUNCTION_TURNS = {
    f"{signals}Junction{turn}"
    for signals in ("Signalized", "NonSignalized")
    for turn in ("LeftTurn", "RightTurn", "LeftTurnEnterFlow")
}
_JUNCTION_FLOWS = {"CrossingBicycleFlow", "EnterActorFlow"}
_JUNCTION_HAZARDS = {
    "BlockedIntersection",
    "OppositeVehicleRunningRedLight",
    "OppositeVehicleTakingPriority",
    "PedestrianCrossing",
    "VehicleTurningRoute",
    "VehicleTurningRoutePedestrian",
}
ABILITIES = {
    "overtaking": {*_OBSTACLES, *(f"{name}TwoWays" for name in _OBSTACLES), "VehicleOpensDoorTwoWays"},
    "merging": {
        *_JUNCTION_TURNS,
        *_JUNCTION_FLOWS,
        "HighwayCutIn",
        "HighwayExit",
        "InterurbanActorFlow",
        "InterurbanAdvancedActorFlow",
        "MergerIntoSlowTraffic",
        "MergerIntoSlowTrafficV2",
        "ParkingExit",
        "SequentialLaneChange",
    },
    "emergency_brake": {
        *_JUNCTION_HAZARDS,
        "ControlLoss",
        "DynamicObjectCrossing",
        "HardBreakRoute",
        "ParkingCrossingPedestrian",
        "ParkingCutIn",
        "StaticCutIn",
    },
    "give_way": {"InvadingTurn", "YieldToEmergencyVehicle"},
    "traffic_signs": {
        *_JUNCTION_TURNS,
        *_JUNCTION_FLOWS,
        *_JUNCTION_HAZARDS,
        "T_Junction",
        "VanillaNonSignalizedTurn",
        "VanillaNonSignalizedTurnEncounterStopsign",
        "VanillaSignalizedTurnEncounterGreenLight",
        "VanillaSignalizedTurnEncounterRedLight",
    },
}


@dataclass(frozen=True)
class RouteFacts:
    """What a result file does not say of its route."""

    scenario: str = ""
    past_junction_percent: float | None = None


def past_junction_percent(in_junction: Sequence[bool]) -> float | None:
    """The completion at which a car is through the first junction's signs, from each dense route point."""
    if True not in in_junction:
        return None
    return 100 * (in_junction.index(True) + 1 + POINTS_INTO_JUNCTION) / len(in_junction)


def abilities(rows: Sequence[Row], facts: Mapping[str, RouteFacts]) -> dict[str, Any]:
    """The success rates in percent, or None where no route tests one.

    As upstream, missing routes are left out.
    """
    known = [(row, facts.get(row.route, RouteFacts())) for row in rows]
    tested = {
        name: [(row, route) for row, route in known if (route.scenario or row.scenario) in types]
        for name, types in ABILITIES.items()
    }
    rates = {name: _percent([row.success for row, _ in found]) for name, found in tested.items()}
    signs = [(row, _obeyed_signs(row, route)) for row, route in tested["traffic_signs"]]
    # Release 0.0.3 counts each route once for each of two tests; 0.0.4 takes either of them.
    twice = [
        _percent([test for row, obeyed in signs for test in (row.success, _or(obeyed, guess))])
        for guess in (False, True)
    ]
    either = [
        _percent([row.success or _or(obeyed, guess) for row, obeyed in signs]) for guess in (False, True)
    ]
    rates["traffic_signs"] = twice[0] if twice[0] == twice[1] else None
    five = [rate for rate in rates.values() if rate is not None]
    return {
        "abilities": rates | {"mean": fmean(five) if len(five) == len(ABILITIES) else None},
        "ability_routes": {name: len(found) for name, found in tested.items()},
        "traffic_signs": {
            "bounds_0.0.3": twice,
            "bounds_0.0.4": either,
            "undecided_routes": [row.route for row, obeyed in signs if obeyed is None],
        },
    }


def _obeyed_signs(row: Row, route: RouteFacts) -> bool | None:
    """Whether it got through the first junction lawfully. None if only the map could tell."""
    if row.count("red_light") or row.count("stop_infraction") or not row.completion:
        return False
    if route.past_junction_percent is not None:
        return row.completion > route.past_junction_percent
    return True if row.completed else None


def _or(answer: bool | None, guess: bool) -> bool:
    return guess if answer is None else answer


def _percent(passes: list[bool]) -> float | None:
    return 100 * fmean(passes) if passes else None
