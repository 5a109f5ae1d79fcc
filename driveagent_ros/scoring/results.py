"""`results.json`, in the official schema of each rule set."""

from collections.abc import Sequence
from datetime import datetime
from statistics import stdev
from typing import Any

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.scoring.analysis.result_file import COMPLETED
from driveagent_ros.scoring.criteria.evaluator import RouteResult
from driveagent_ros.scoring.rules import BENCH2DRIVE, KINDS_1, KINDS_2, OFF_LANE, Rules, metres_in

Json = dict[str, Any]
SCORE_LABELS = {
    "score_composed": "Avg. driving score",
    "score_route": "Avg. route completion",
    "score_penalty": "Avg. infraction penalty",
}
INFRACTION_LABELS = {
    "collisions_pedestrian": "Collisions with pedestrians",
    "collisions_vehicle": "Collisions with vehicles",
    "collisions_layout": "Collisions with layout",
    "red_light": "Red lights infractions",
    "stop_infraction": "Stop sign infractions",
    "outside_route_lanes": "Off-road infractions",
    "route_dev": "Route deviations",
    "route_timeout": "Route timeouts",
    "vehicle_blocked": "Agent blocked",
    "yield_emergency_vehicle_infractions": "Yield emergency vehicles infractions",
    "scenario_timeouts": "Scenario timeouts",
    "min_speed_infractions": "Min speed infractions",
}


def save_name(route_id: str, repetition: int, town: str, scenario: str, started: datetime) -> str:
    """Bench2Drive's name for a drive. Its agents save under it, and its tools find their files by it."""
    place = f"{town}_{scenario or None}"
    return f"RouteScenario_{route_id}_rep{repetition}_{place}_None_{started:%m_%d_%H_%M_%S}"


def route_record(
    index: int,
    route_id: str,
    town: str,
    scenario: str,
    route_result: RouteResult,
    started: datetime,
    wall_s: float,
    repetition: int = 0,
) -> Json:
    schema, name = route_result.rules.schema, f"RouteScenario_{route_id}"
    infractions = {
        kind: [entry.message for entry in route_result.infractions if entry.kind == kind]
        for kind in route_result.rules.kinds
    }
    scores = {
        "score_route": route_result.completion_percent,
        "score_penalty": route_result.penalty,
        "score_composed": route_result.score,
    }
    # The official clock counts the tick that makes the first frame.
    game_s = round((route_result.ticks + 1) * TICK_S, 3)
    meta = {"route_length": route_result.length_m, "duration_game": game_s, "duration_system": wall_s}
    if schema == "1.0":
        body: Json = {"infractions": infractions, "scores": scores, "meta": meta}
        return {"index": index, "route_id": name, "status": route_result.status, **body}
    name += f"_rep{repetition}"
    body = {
        "status": route_result.status,
        "num_infractions": len(route_result.infractions),
        "infractions": infractions,
        "scores": {key: round(value, 6) for key, value in scores.items()},
        "meta": {key: round(value, 3) for key, value in meta.items()},
    }
    if route_result.verdict:
        body["verdict"] = route_result.verdict.model_dump()
    if schema == "2.x":
        return {"index": index, "route_id": name, **body}
    return {
        "index": index,
        "route_id": name,
        "scenario_name": scenario,
        "weather_id": None,
        "save_name": save_name(route_id, repetition, town, scenario, started),
        **body,
        "town_name": town,
    }


def faults(record: Json, rules: Rules = BENCH2DRIVE) -> dict[str, list[str]]:
    """The infractions, without what the rules only log. Bench2Drive's are those that spoil a success."""
    if "verdict" in record and record["status"] in COMPLETED:
        return {}
    return {
        kind: entries for kind, entries in record["infractions"].items() if entries and not rules.is_log(kind)
    }


def is_success(record: Json) -> bool:
    return record["status"] in COMPLETED and not faults(record)


def results_file(
    records: Sequence[Json], planned: int, sensors: list[str], by_the_rules: bool, rules: Rules = BENCH2DRIVE
) -> Json:
    """The contents of `results.json`. As officially, the global record is empty until every route is in."""
    overall: Json = {}
    values: dict[str, str] = {}
    entry_status = "Started"
    statuses = [record["status"] for record in records]
    if len(records) == planned and rules.schema == "1.0":
        overall = _global_record_1(records)
        values = {key: f"{value:.3f}" for key, value in (overall["scores"] | overall["infractions"]).items()}
        entry_status = "Finished with agent errors" if any("Agent" in s for s in statuses) else "Finished"
    elif len(records) == planned:
        overall = _global_record(records)
        values = {key: str(value) for key, value in (overall["scores_mean"] | overall["infractions"]).items()}
        entry_status = "Finished"
    labels = {key: label for key, label in (SCORE_LABELS | INFRACTION_LABELS).items() if key in values}
    return {
        "_checkpoint": {
            "global_record": overall,
            "progress": [len(records), planned],
            "records": list(records),
        },
        "entry_status": entry_status,
        "eligible": bool(overall) and by_the_rules,
        "sensors": sensors,
        "values": [values[key] for key in labels],
        "labels": list(labels.values()),
    }


def _global_record(records: Sequence[Json]) -> Json:
    scores = _scores(records)
    driven_km = max(sum(map(_driven_km, records)), 0.001)
    rates = {
        kind: sum(len(record["infractions"][kind]) for record in records) / driven_km for kind in KINDS_2
    }
    # This one is a distance in km, which the official evaluator reads from the message.
    off_lane = [message for record in records for message in record["infractions"][OFF_LANE]]
    rates[OFF_LANE] = sum(map(metres_in, off_lane), 0.0) / 1000
    failed = _failed(records)
    perfect = all(record["status"] == "Perfect" for record in records)
    return {
        "index": -1,
        "route_id": -1,
        "status": "Failed" if failed else "Perfect" if perfect else "Completed",
        "infractions": {kind: round(rate, 3) for kind, rate in rates.items()},
        "scores_mean": {key: round(sum(row) / len(row), 6) for key, row in scores.items()},
        "scores_std_dev": {key: round(stdev(row), 3) if len(row) > 1 else 0 for key, row in scores.items()},
        "meta": {**_totals(records), "exceptions": failed},
    }


def _global_record_1(records: Sequence[Json]) -> Json:
    """The global record of 1.0, which adds the routes' rates up. `driveagent score` gives the true ones."""
    scores, failed = _scores(records), _failed(records)
    moved = [record for record in records if _driven_km(record)]
    return {
        "index": -1,
        "route_id": -1,
        "status": "Failed" if failed else "Completed",
        "infractions": {
            kind: sum(len(r["infractions"][kind]) / _driven_km(r) for r in moved) for kind in KINDS_1
        },
        "scores": {key: sum(row) / len(row) for key, row in scores.items()},
        "scores_std_dev": {key: stdev(row) if len(row) > 1 else "NaN" for key, row in scores.items()},
        "meta": _totals(records) | ({"exceptions": failed} if failed else {}),
    }


def _scores(records: Sequence[Json]) -> dict[str, list[float]]:
    return {key: [record["scores"][key] for record in records] for key in SCORE_LABELS}


def _driven_km(record: Json) -> float:
    return float(record["meta"]["route_length"] * record["scores"]["score_route"] / 100 / 1000)


def _failed(records: Sequence[Json]) -> list[list[Any]]:
    return [[r["route_id"], r["index"], r["status"]] for r in records if r["status"].startswith("Failed")]


def _totals(records: Sequence[Json]) -> Json:
    names = {
        "total_length": "route_length",
        "duration_game": "duration_game",
        "duration_system": "duration_system",
    }
    return {total: sum(record["meta"][name] for record in records) for total, name in names.items()}
