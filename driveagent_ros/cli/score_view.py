"""What `score` and `compare` show in the terminal."""

from pathlib import Path
from typing import Any

from rich import box
from rich.console import Console
from rich.table import Column, Table

from driveagent_ros.cli.text import plain
from driveagent_ros.core.text import listed
from driveagent_ros.scoring.analysis.statistics import SAME_SCORE, in_words

Json = dict[str, Any]


def show_score(figures: Json, explain: bool) -> None:
    for route in figures["routes"]:
        if explain or not route["success"] or route["score"] < 100:
            _show_route(route, explain)
    quiet = sum(route["success"] and route["score"] >= 100 for route in figures["routes"])
    if quiet and not explain:
        _say(f"{quiet} route(s) scored 100 with no infraction. --explain lists every route and message.")
    _show_infractions(figures)
    for label, text in _headlines(figures):
        _say(f"{label:<18}{text}", "bold" if label in ("Driving score", "Success rate") else "")
    for caveat in figures["caveats"]:
        _say(caveat, "yellow")


def _show_route(route: Json, messages: bool) -> None:
    repetition = f", repetition {route['repetition']}" if route["repetition"] else ""
    setting = ", ".join(filter(None, [route["town"], route["scenario"]]))
    _say(f"Route {route['route']}{repetition}{f' ({setting})' if setting else ''}: {route['status']}")
    _say(f"  {route['explanation']}")
    for entry in route["infractions"] if messages else ():
        _say(f"    x {entry['factor']:.3f}  {entry['message']}")


def _show_infractions(figures: Json) -> None:
    old = figures.get("sum_of_route_rates_as_in_1.0")
    table = _table("Infraction", "Count", "Per km", *(["Sum of route rates, as 1.0 prints"] if old else []))
    for kind, count in figures["infractions"].items():
        if count:
            rate = _number(figures["infractions_per_km"][kind], 3)
            table.add_row(kind, str(count), rate, *([_number(old[kind], 3)] if old else []))
    _console().print(table if table.rows else "")


def _headlines(figures: Json) -> list[tuple[str, str]]:
    rules, planned = figures["rules"], figures["planned"]
    others = [name for name in figures["recorded_under"] if name != rules]
    missing = f"{figures['missing']} missing" + (" (counted as zero)" if figures["missing"] else "")
    names = f": {listed(figures['missing_routes'])}" if figures["missing_routes"] else ""
    score = _number(figures["driving_score"])
    if figures["infractions"].get("min_speed_infractions"):
        score += f" ({_number(figures['driving_score_without_min_speed'])} without the minimum-speed penalty)"
    lines = [
        ("Rules", rules + (f", re-scored from {listed(others)}" if others else "")),
        ("Routes", f"{planned} planned, {figures['scored']} scored, {missing}{names}"),
        ("Driving score", score),
        (
            "Success rate",
            f"{figures['success_rate']:.2f} % ({figures['successes']} of {planned} reached the end with no "
            "infraction)",
        ),
        (
            "Route completion",
            f"{figures['route_completion']:.2f} % ({figures['completed']} of {planned} reached the end)",
        ),
        ("Penalty", _number(figures["infraction_penalty"], 3)),
        ("Driven", f"{figures['driven_km']:.3f} km, {figures['off_lane_km']:.3f} km of it outside lanes"),
    ]
    if rules == "scenario-runner":
        lines[3:] = [
            ("Passed", f"{figures['successes']} of {planned}"),
            ("Driven", f"{figures['driven_km']:.3f} km"),
        ]
    if spread := figures.get("repetitions"):
        lines.append(("Repetitions", in_words(spread)))
    if "abilities" in figures:
        lines += [*_abilities(figures), ("Efficiency", _number(figures["efficiency"]))]
    if figures.get("comfort") is not None:
        corrected = f"{figures['comfort_corrected']:.2f} with the official script's units corrected"
        lines.append(
            ("Comfort", f"{figures['comfort']:.2f} on {figures['comfort_routes']} route(s); {corrected}")
        )
    elif "comfort" in figures:
        lines.append(("Comfort", "- (needs a run folder, or --metrics)"))
    return lines


def _abilities(figures: Json) -> list[tuple[str, str]]:
    lines = []
    for name, count in figures["ability_routes"].items():
        if name == "traffic_signs" and count:
            signs = figures["traffic_signs"]
            older, newer = (
                " to ".join(dict.fromkeys(map(_number, signs[f"bounds_{release}"])))
                for release in ("0.0.3", "0.0.4")
            )
            text = f"{older} % of {count} route(s); {newer} % as release 0.0.4 counts"
            if undecided := signs["undecided_routes"]:
                text += (
                    f". To settle {listed(undecided)}, give --route-file, after `driveagent towns install`"
                )
            lines.append(("Traffic signs", text))
        elif count:
            label = name.replace("_", " ").capitalize()
            lines.append((label, f"{figures['abilities'][name]:.2f} % of {count} route(s)"))
    if (mean := figures["abilities"]["mean"]) is not None:
        lines.append(("Mean ability", f"{mean:.2f} %"))
    return lines


def show_comparison(figures: Json, name_a: str, name_b: str, page: Path | None = None) -> None:
    # SciPy's statistics are slow to import, and `score` does without them.
    from driveagent_ros.scoring.analysis import regression
    from driveagent_ros.scoring.analysis.comparison import conclusion, flakiness

    changes = _table("Route", "A", "B", "B - A")
    changes.add_column("What happened", overflow="fold")
    for route in figures["routes"]:
        if abs(route["difference"]) >= SAME_SCORE or route["success_a"] != route["success_b"]:
            story = "\n".join(
                f"{side.upper()}: {route[f'status_{side}']}, {route[f'infractions_{side}']}".rstrip(", ")
                for side in "ab"
            )
            scores = _number(route["score_a"]), _number(route["score_b"]), f"{route['difference']:+.2f}"
            changes.add_row(plain(route["route"]), *scores, plain(story))
    if changes.rows:
        _console().print(changes)
    for label, name in (("a", name_a), ("b", name_b)):
        side = figures["sides"][label]
        own = f"{side['scored']} of {side['planned']} scored, driving score {side['driving_score']:.2f}"
        _say(f"{label.upper()}: {name} ({own})")
    totals = _table("", "A", "B", "B - A", f"{100 * figures['confidence']:.0f} % interval")
    for key in ("driving_score", "success_rate", "route_completion"):
        each = figures[key]
        interval = "{:+.2f} to {:+.2f}".format(*each["interval"]) if each["interval"] else "-"
        label = key.replace("_", " ").capitalize()
        totals.add_row(label, _number(each["a"]), _number(each["b"]), f"{each['difference']:+.2f}", interval)
    _console().print(totals)
    _say(
        f"{figures['paired']} route(s) paired under {figures['rules']}. "
        f"B scores higher on {figures['better']} and lower on {figures['worse']}; "
        f"it gains {figures['successes_gained']} success(es) and loses {figures['successes_lost']}."
    )
    _say(conclusion(figures), "bold")
    for sentence in (figures["drives_to_settle"]["text"], *flakiness(figures)):
        _say(sentence)
    if regressed := listed(each["route"] for each in figures["regressions"] if each["route"] is not None):
        _say(f"Regressed: {regressed}.", "red")
    for sentence in regression.in_words([each for each in figures["regressions"] if each["route"] is None]):
        _say(sentence, "red")
    if doubtful := listed(each["route"] for each in figures["within_noise"]):
        _say(f"Worse, but within the noise of the repetitions: {doubtful}.")
    for caveat in figures["caveats"]:
        _say(caveat, "yellow")
    if page:
        _say(f"Page: {page}")


def _table(first: str, *numbers: str) -> Table:
    columns = [Column(name, justify="right", no_wrap=True) for name in numbers]
    return Table(Column(first, overflow="fold"), *columns, box=box.SIMPLE)


def _number(value: float | None, decimals: int = 2) -> str:
    return "-" if value is None else f"{value:.{decimals}f}"


def _console() -> Console:
    return Console(highlight=False)


def _say(text: str, style: str = "") -> None:
    _console().print(plain(text, style), soft_wrap=True)
