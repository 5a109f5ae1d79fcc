"""The one list of what bears on a run's score. Every view of that score shows it."""

import json
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping
from typing import NamedTuple

from driveagent_ros.core.messages import ToolOffer
from driveagent_ros.core.perturbations import CAMERA_FAULTS, in_words
from driveagent_ros.core.text import listed
from driveagent_ros.core.vehicle import LINCOLN
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.schema import RouteSummary, RunManifest, StoredTool, drive_name

EMBEDDED = "driveagent sim"
LOWER_BOUNDS = "They count as zero, so the means are only lower bounds."
NO_SCORE = "Routes with no score"
MAX_CAUSES = 5
Drive = tuple[str, int]


class Caveat(NamedTuple):
    heading: str
    text: str
    """A sentence that stands without the heading."""


def caveats_of(folder: RunFolder) -> list[Caveat]:
    return caveats(folder.run, folder.summaries, folder.faults)


def caveats(
    run: RunManifest, summaries: Mapping[Drive, RouteSummary], faults: Mapping[Drive, str]
) -> list[Caveat]:
    """A run's caveats. `summaries` has the drives with a score, and `faults` the cause for those without."""
    notes = ((drive, text) for drive, summary in summaries.items() for text in summary.other_caveats)
    departures = ((drive, text) for drive, summary in summaries.items() for text in summary.all_departures)
    by_heading = {
        NO_SCORE: _unscored(run, summaries, faults),
        "The score is a verdict": _verdicts(run),
        "These are not CARLA scores": _simulator(run),
        "Privileged": _privilege(run),
        "Off the official rules": [
            *(text for text in run.departures if not text.startswith("Route")),
            *by_route(departures),
        ],
        "Traffic": _traffic(run),
        "Blank images": _blank_images(run),
        "Caveats on the policy": _policy(run),
        "Caveats on the rig": _rig(run),
        "Sensor faults": _perturbations(run),
        "Some tools were withheld": withheld_tools(run.tools),
        "Unread answers": _unread(summaries),
        "Fallback braking": _fallbacks(summaries),
        "On single routes": by_route(notes),
        "Retries": _retries(summaries),
    }
    return [Caveat(heading, text) for heading, texts in by_heading.items() for text in texts]


def without_lower_bounds(found: Iterable[Caveat]) -> list[str]:
    """The caveats' texts for a sweep or a search, which count no missing score as zero."""
    return [each.text.removesuffix(f" {LOWER_BOUNDS}") for each in found]


def by_route(sentences: Iterable[tuple[Drive, str]]) -> list[str]:
    """Each sentence once, after the routes of which it is said."""
    routes: dict[str, dict[str, None]] = defaultdict(dict)
    for (route_id, _), text in sentences:
        routes[text][route_id] = None
    return [f"Route{'s' * (len(ids) > 1)} {listed(ids)}: {text}" for text, ids in routes.items()]


def missing_routes(planned: int, scored: int) -> str:
    return f"{planned - scored} of {planned} route(s) have no score. {LOWER_BOUNDS}"


def _unscored(
    run: RunManifest, summaries: Mapping[Drive, RouteSummary], faults: Mapping[Drive, str]
) -> Iterator[str]:
    planned = len(run.routes) * run.repetitions
    if len(summaries) < planned:
        yield missing_routes(planned, len(summaries))
    yield from by_route((drive, f"No score. {cause.rstrip('.')}.") for drive, cause in faults.items())


def _verdicts(run: RunManifest) -> Iterator[str]:
    if run.rules == "scenario-runner":
        yield (
            "A drive scores 100 if it meets its scenario's criteria in ScenarioRunner, and otherwise 0, so "
            "the mean is the share that passed. It is no benchmark's driving score, and no other infraction "
            "counts."
        )


def _simulator(run: RunManifest) -> Iterator[str]:
    if run.simulator.startswith(EMBEDDED):
        yield (
            f"Driven on {run.simulator}, whose images and physics are simpler than CARLA's. "
            "Compare only runs made on it."
        )


def _privilege(run: RunManifest) -> Iterator[str]:
    if run.privileged:
        yield f"Privileged (read simulator truth): {', '.join(run.privileged)}."


def _traffic(run: RunManifest) -> Iterator[str]:
    if run.rules in ("leaderboard-1.0", "longest6") and any(run.in_force("traffic", True)):
        yield f"The traffic keeps around the ego, as on Leaderboard 2.x. Under {run.rules} it fills the town."


def _blank_images(run: RunManifest) -> Iterator[str]:
    if run.settings.get("blank_images"):
        yield "Every image for the model and its tools was blanked. The report shows what the cameras saw."


def _perturbations(run: RunManifest) -> Iterator[str]:
    levels = {name: [level] for name, level in json.loads(run.settings.get("perturb") or "{}").items()}
    levels |= {name[8:]: each for name, each in run.overridden.items() if name.startswith("perturb.")}
    spans = (
        f"{name} {min(each):g} to {max(each):g} by route" if len(each) > 1 else in_words({name: each[0]})
        for name, each in sorted(levels.items())
        if any(each)
    )
    if words := ", ".join(spans):
        yield f"The driver's sensors had faults, on a scale of 0 to 1: {words}."
    unseen = [name for name in CAMERA_FAULTS if any(levels.get(name, ()))]
    # A hosted agent, or a node of the user's, takes images that the manifest does not list.
    is_own = run.settings.get("driver") == "agent" and not (run.settings.get("agent") or run.replaced_nodes)
    if unseen and is_own and "carla_camera" not in run.sensors:
        yield f"The policy takes no camera image, so this says nothing of how it bears {', '.join(unseen)}."


def _policy(run: RunManifest) -> Iterator[str]:
    yield from run.policy_caveats
    for latency in run.in_force("latency"):
        if latency in ("measured", "realtime"):
            yield f"With --latency {latency}, the score depends on the speed of the machine."


def _rig(run: RunManifest) -> Iterator[str]:
    if run.rig.vehicle != LINCOLN and not (
        run.settings.get("agent")
        or run.settings.get("driver") == "control"
        or "controller" in run.replaced_nodes
    ):
        yield f"The controller is fitted to the size and response of {LINCOLN}, and drove {run.rig.vehicle}."
    if run.rig.left_out:
        yield f"The rig has entries that are not served: {', '.join(run.rig.left_out)}."


def withheld_tools(tools: Iterable[StoredTool | ToolOffer]) -> Iterator[str]:
    """A sentence for each tool that the model goes without."""
    return (f"The tool {t.name} is not offered to the model. {t.problem}" for t in tools if t.problem)


def _unread(summaries: Mapping[Drive, RouteSummary]) -> Iterator[str]:
    causes = _total(summary.unread for summary in summaries.values())
    if causes:
        decisions = sum(summary.decisions for summary in summaries.values())
        where = listed(drive_name(*drive) for drive, summary in summaries.items() if summary.unread)
        yield (
            f"{causes.total()} of {decisions} decision(s) gave no readable plan, so the car braked, "
            f"on route(s) {where}. Causes: {_counted(causes)}."
        )


def _fallbacks(summaries: Mapping[Drive, RouteSummary]) -> Iterator[str]:
    if causes := _total(summary.fallbacks for summary in summaries.values()):
        ticks = sum(summary.ticks for summary in summaries.values())
        yield f"The car braked by fallback on {causes.total()} of {ticks} ticks: {_counted(causes)}."


def _retries(summaries: Mapping[Drive, RouteSummary]) -> Iterator[str]:
    if requests := sum(summary.retries for summary in summaries.values()):
        yield f"{requests} request(s) to the model server failed, and were sent again."
    if again := [drive_name(*drive) for drive, summary in summaries.items() if summary.attempt > 1]:
        yield f"Driven again from the start after a fault, which faults.jsonl names: {listed(again)}."


def _total(counts: Iterable[Mapping[str, int]]) -> Counter[str]:
    total: Counter[str] = Counter()
    for each in counts:
        total.update(each)
    return total


def _counted(causes: Counter[str]) -> str:
    shown = causes.most_common(MAX_CAUSES)
    others = causes.total() - sum(count for _, count in shown)
    return "; ".join(f"{cause} ({count})" for cause, count in [*shown, *[("others", others)] * bool(others)])
