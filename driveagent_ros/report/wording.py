"""How the page names things. A name that is not listed is spelt out from its key."""

from driveagent_ros.runlog.schema import RunManifest

VERDICT_SCORE = "verdict_score"
SCORES = {
    "score_composed": "Driving score",
    "score_route": "Route completion",
    "score_penalty": "Infraction penalty",
}
NAMES = SCORES | {
    VERDICT_SCORE: "Score by verdict",
    "collisions_layout": "Collision with scenery",
    "collisions_pedestrian": "Collision with a pedestrian",
    "collisions_vehicle": "Collision with a vehicle",
    "red_light": "Ran a red light",
    "stop_infraction": "Ran a stop sign",
    "outside_route_lanes": "Outside the route's lanes",
    "min_speed_infractions": "Speed against traffic",
    "yield_emergency_vehicle_infractions": "Did not yield to an emergency vehicle",
    "scenario_timeouts": "Scenario timeout",
    "failed_criteria": "Criterion not met",
    "route_dev": "Left the route",
    "vehicle_blocked": "Blocked",
    "cameras": "Simulator, with cameras",
    "simulator": "Simulator, without cameras",
    "waiting": "Keeping real time",
}
EXPLANATIONS = {
    "score_penalty": "It multiplies route completion. 1.00 is no penalty, and lower is worse.",
    "min_speed_infractions": (
        "Speed against traffic is the car's mean speed over a stretch of the route, as a share of the "
        "traffic's. Bench2Drive logs every stretch and takes no points. Leaderboard 2 takes points for "
        "being slower."
    ),
    "braked": (
        "A tick is 0.05 s. The car brakes on any tick with no plan in force: before the first one comes, "
        "after an answer with no valid plan, or when a plan has run out."
    ),
}
LATENCIES = {
    "wait": "The world waited for every decision, so a slow policy lost nothing by it.",
    "measured": "Each plan came into force as late as the policy took to make it.",
    "realtime": "The world ran on while the policy thought.",
}
# A label, a unit and the decimals.
TEAM_FIGURES = {
    "success_rate": ("Episodes in which all succeeded", " %", 1),
    "collision_rate": ("Episodes with a collision", " %", 1),
    "deadlock_s": ("Mean deadlock", " s", 1),
    "duration_s": ("Mean duration", " s", 1),
    "worst_score": ("Mean of the worst ego's score", "", 1),
    "bytes": ("Mean bytes sent", "", 0),
}


def name(key: str) -> str:
    return NAMES.get(key) or key.removeprefix("score_").replace("_", " ").capitalize()


def score(key: str, value: float) -> str:
    if key == "score_route":
        return f"{value:.1f} %"
    return f"{value:.1f}" if key in ("score_composed", VERDICT_SCORE) else f"{value:.2f}"


def hint(key: str, value: float) -> str:
    """A few words beside a route's score."""
    if key != "score_penalty":
        return ""
    return "no penalty" if value == 1 else "1.00 is no penalty"


def counts(by_name: dict[str, int]) -> str:
    return ", ".join(f"{count} {name}" for name, count in by_name.items())


def duration(seconds: float) -> str:
    if seconds < 1:
        return f"{seconds * 1000:.1f} ms" if seconds < 0.01 else f"{seconds * 1000:.0f} ms"
    if seconds < 60:
        return f"{seconds:.1f} s"
    return f"{seconds / 60:.1f} min" if seconds < 3600 else f"{seconds / 3600:.1f} h"


def setting(run: RunManifest, name: str) -> str:
    """The value that the routes have, which need not be that of the flag."""
    first, *others = run.in_force(name)
    return "by route" if others else str(first)


def model(run: RunManifest) -> str:
    """The model with its adapter, since that makes another driver of it."""
    name, adapter = run.policy["model"], run.policy.get("adapter")
    return f"{name}, adapter {adapter}" if adapter else name


def latency(run: RunManifest) -> str:
    if isinstance(run.latency, str):
        return LATENCIES.get(run.latency, "")
    return f"Each plan came into force {run.latency:g} s after its images were taken."
