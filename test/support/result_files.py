"""Small result files in each evaluator's schema, and the commands that read them."""

import json

import typer
from typer.testing import CliRunner

from driveagent_ros.cli import scores
from driveagent_ros.scoring.rules import KINDS_1, KINDS_2

app = typer.Typer()
app.command()(scores.score)
app.command()(scores.compare)


def slow(percent):
    return f"Average speed is {percent}% of the surrounding traffic's one"


def off_lane(metres, percent):
    return f"Agent went outside its route lanes for about {metres} meters ({percent}% of the completed route)"


def record(route, penalty=1.0, completion=100.0, schema="bench2drive", length_m=100.0, rep=0, **given):
    """`given` holds infractions, as counts or messages, and any field to set."""
    kinds = KINDS_1 if schema == "1.0" else KINDS_2
    counts = {kind: given.pop(kind, []) for kind in kinds}
    named = {"scenario_name": "Accident_1", "town_name": "Town01", "save_name": f"saved_{route}"}
    return {
        "route_id": f"RouteScenario_{route}" + ("" if schema == "1.0" else f"_rep{rep}"),
        "status": "Completed" if completion == 100 else "Failed - Agent got blocked",
        "infractions": {k: n if isinstance(n, list) else [f"A {k}"] * n for k, n in counts.items()},
        "scores": {
            "score_route": completion,
            "score_penalty": penalty,
            "score_composed": completion * penalty,
        },
        "meta": {"route_length": length_m, "duration_game": 30.0, "duration_system": 60.0},
        **(named if schema == "bench2drive" else {}),
        **given,
    }


def save(path, records, planned=None, encoding="utf-8", **top):
    progress = [len(records), len(records) if planned is None else planned]
    file = {"_checkpoint": {"global_record": {}, "progress": progress, "records": records}, **top}
    path.write_text(json.dumps(file, indent=1, ensure_ascii=False), encoding=encoding)
    return path


def invoked(*arguments):
    return CliRunner().invoke(app, list(map(str, arguments)), catch_exceptions=False)


def printed(*arguments):
    done = invoked(*arguments)
    assert done.exit_code == 0, done.output
    return done.stdout


def figures(*arguments):
    return json.loads(printed(*arguments, "--json"))
