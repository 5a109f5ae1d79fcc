"""`results.json`, in Bench2Drive's schema."""

from collections.abc import Sequence
from datetime import datetime
from statistics import stdev
from typing import Any

from driveagent_ros.core.clock import TICK_S
from driveagent_ros.scoring.infractions import FACTORS
from driveagent_ros.scoring.referee import Verdict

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


def route_record(
    index: int, route_id: str, town: str, scenario: str, verdict: Verdict, wall_s: float
) -> Json:
    name = f"RouteScenario_{route_id}_rep0"
    return {
        "index": index,
        "route_id": name,
        "scenario_name": scenario,
        "weather_id": None,
        "save_name": f"{name}_{town}_{scenario}_None_{datetime.now():%m_%d_%H_%M_%S}",
        "status": verdict.status,
        "num_infractions": len(verdict.infractions),
        "infractions": {kind: [i.message for i in verdict.infractions if i.kind == kind] for kind in FACTORS},
        "scores": {
            "score_route": verdict.completion_percent,
            "score_penalty": round(verdict.penalty, 6),
            "score_composed": round(verdict.score, 6),
        },
        "meta": {
            "route_length": round(verdict.length_m, 3),
            # The official clock counts the tick that makes the first frame.
            "duration_game": round((verdict.ticks + 1) * TICK_S, 3),
            "duration_system": round(wall_s, 3),
        },
        "town_name": town,
    }


def faults(record: Json) -> dict[str, list[str]]:
    """The infractions that spoil a success: all but the speed log."""
    return {
        k: entries for k, entries in record["infractions"].items() if entries and k != "min_speed_infractions"
    }


def is_success(record: Json) -> bool:
    return record["status"] in ("Completed", "Perfect") and not faults(record)


def results_file(records: Sequence[Json], planned: int, sensors: list[str], by_the_rules: bool) -> Json:
    """Until every planned route is in, the global record is empty, as in the official evaluator."""
    finished = len(records) == planned
    overall = _global_record(records) if finished else {}
    figures = {**overall["scores_mean"], **overall["infractions"]} if finished else {}
    labels = SCORE_LABELS | INFRACTION_LABELS if finished else {}
    return {
        "_checkpoint": {
            "global_record": overall,
            "progress": [len(records), planned],
            "records": list(records),
        },
        "entry_status": "Finished" if finished else "Started",
        "eligible": finished and by_the_rules,
        "sensors": sensors,
        "values": [str(figures[key]) for key in labels],
        "labels": list(labels.values()),
    }


def _global_record(records: Sequence[Json]) -> Json:
    scores = {key: [record["scores"][key] for record in records] for key in SCORE_LABELS}
    driven_km = max(sum(r["meta"]["route_length"] * r["scores"]["score_route"] for r in records) / 1e5, 0.001)
    rates = {
        kind: sum(len(record["infractions"][kind]) for record in records) / driven_km for kind in FACTORS
    }
    # This one is a distance in km, which the official evaluator reads from the message's ninth word.
    off_lane = [message for record in records for message in record["infractions"]["outside_route_lanes"]]
    rates["outside_route_lanes"] = sum((float(message.split()[8]) for message in off_lane), 0.0) / 1000
    failed = [[r["route_id"], r["index"], r["status"]] for r in records if r["status"].startswith("Failed")]
    perfect = all(record["status"] == "Perfect" for record in records)
    return {
        "index": -1,
        "route_id": -1,
        "status": "Failed" if failed else "Perfect" if perfect else "Completed",
        "infractions": {kind: round(rate, 3) for kind, rate in rates.items()},
        "scores_mean": {key: round(sum(row) / len(row), 6) for key, row in scores.items()},
        "scores_std_dev": {key: round(stdev(row), 3) if len(row) > 1 else 0 for key, row in scores.items()},
        "meta": {
            "total_length": sum(record["meta"]["route_length"] for record in records),
            "duration_game": sum(record["meta"]["duration_game"] for record in records),
            "duration_system": sum(record["meta"]["duration_system"] for record in records),
            "exceptions": failed,
        },
    }
