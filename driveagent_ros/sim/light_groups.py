"""Which lights share a junction, and the order in which they take their turns."""

import re
from collections.abc import Iterable

from lxml import etree

from driveagent_ros.core.light_order import USER_DATA_CODE, spawn_order

# CARLA spawns the lights of these towns from their files.
GENERATED_TOWN = re.compile(r"Town1[1-5]")
# In its other towns the order was set by hand, and is in no file. These lights' turns, counted from 0 and
# by signal id, are known from when cars that waited at them finished in published Bench2Drive results.
KNOWN_TURNS = {
    "Town01": {"381": 1, "395": 0},
    "Town02": {"461": 2, "476": 0},
    "Town03": {"1997": 1, "1998": 3, "2004": 3, "2031": 2},
    "Town04": {"1612": 0, "1617": 0, "1628": 0},
    "Town05": {"2393": 1},
    "Town07": {"979": 3, "1022": 0},
}

Phases = list[list[str]]


def read_light_groups(opendrive: etree._Element, light_ids: Iterable[str], town: str) -> list[Phases]:
    """For each junction, its phases in order; a phase is the lights that are green together."""
    controlled = {
        controller.get("id"): [control.get("signalId") for control in controller.iterfind("control")]
        for controller in opendrive.iterfind("controller")
    }
    free = set(light_ids)
    groups = []
    for junction in opendrive.iterfind("junction"):
        phases = []
        for controller in junction.iterfind("controller"):
            if phase := sorted(free.intersection(controlled.get(controller.get("id"), ()))):
                free.difference_update(phase)
                phases.append(phase)
        if phases:
            groups.append(phases)
    if GENERATED_TOWN.match(town):
        kept = opendrive.find(f"header/userData[@code='{USER_DATA_CODE}']")
        order = spawn_order(controlled) if kept is None else kept.get("value", "").split()
        ranks = {light: rank for rank, light in enumerate(order)}
        for phases in groups:
            phases.sort(key=lambda phase: min(ranks.get(light, 0) for light in phase))
    turns = KNOWN_TURNS.get(town.removesuffix("_Opt"), {})
    return [_rotated(phases, turns) for phases in groups] + [[[light]] for light in sorted(free)]


def _rotated(phases: Phases, turns: dict[str, int]) -> Phases:
    """The same cycle, begun so that a light whose turn is known has that turn."""
    known = (index - turns[light] for index, phase in enumerate(phases) for light in phase if light in turns)
    first = next(known, 0) % len(phases)
    return phases[first:] + phases[:first]
