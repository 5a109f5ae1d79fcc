"""A scoresheet as a JUnit report: a test case for each planned drive, which CI systems can show."""

import re
from collections.abc import Iterator, Sequence

from lxml import etree

from driveagent_ros.core.errors import InputError
from driveagent_ros.runlog.reader import RunFolder
from driveagent_ros.runlog.schema import drive_name
from driveagent_ros.scoring.analysis.scoresheet import Row, Scoresheet
from driveagent_ros.scoring.rules import SLOW

SUITE = "driveagent"
MAX_CASES = 200_000
MAX_CASE_CAVEATS = 10
NO_RESULT = "It was not driven to its end, and the results do not say why."
# XML cannot hold most of these, and the rest are commands to a terminal.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f\ud800-\udfff\ufffe\uffff]")
# Jenkins and GitLab publish the file that such a mark names.
ATTACHMENT = re.compile(r"\[(?=\[ATTACHMENT\|)")


def junit_xml(sheet: Scoresheet, caveats: Sequence[str]) -> str:
    if sheet.planned > MAX_CASES:
        raise InputError(f"--junit takes up to {MAX_CASES:,} drives, and {sheet.planned:,} were planned.")
    counts = {
        "tests": str(sheet.planned),
        "failures": str(sum(not row.success for row in sheet.rows)),
        "errors": str(sheet.missing),
        "time": f"{sum(map(_duration_s, sheet.rows)):.3f}",
    }
    root = etree.Element("testsuites", name=SUITE, **counts)
    suite = _add(root, "testsuite", name=SUITE, skipped="0", **counts)
    properties = _add(suite, "properties")
    facts = {"rules": sheet.rules_name, "driving_score": f"{sheet.driving_score:.2f}"}
    for name, value in (facts | {f"caveat.{n}": text for n, text in enumerate(caveats, 1)}).items():
        _add(properties, "property", name=name, value=value)
    # Most viewers show nothing of the suite but its counts, so each case has the caveats too.
    shown = list(caveats[:MAX_CASE_CAVEATS])
    if len(caveats) > len(shown):
        shown.append(f"The suite's output has {len(caveats) - len(shown)} more caveats.")
    for row in sheet.rows:
        case = _add_case(suite, f"Route {drive_name(row.route, row.repetition)}", _duration_s(row))
        if not row.success:
            _add_failure(case, row)
        _add(case, "system-out", "\n".join([*_explanation(row), *shown]))
    for name, cause in _unscored(sheet):
        case = _add_case(suite, name, 0.0)
        _add(case, "error", cause, type="fault", message=f"No score. {cause}")
        _add(case, "system-out", "\n".join(shown))
    _add(suite, "system-out", "\n".join(caveats))
    return str(etree.tostring(root, encoding="UTF-8", xml_declaration=True, pretty_print=True).decode())


def _add_case(suite: etree._Element, name: str, duration_s: float) -> etree._Element:
    return _add(suite, "testcase", classname=SUITE, name=name, time=f"{duration_s:.3f}")


def _add_failure(case: etree._Element, row: Row) -> None:
    """One element for all of a drive's infractions, since many readers take only the first."""
    kinds = list(dict.fromkeys(entry.kind for entry in row.entries if entry.kind != SLOW))
    summary = ", ".join([row.record.status, *(f"{row.count(kind)} {kind}" for kind in kinds)])
    lines = [*_explanation(row), *(f"{entry.kind}: {entry.message}" for entry in row.entries)]
    message = f"{summary}; score {row.score:.2f}"
    _add(case, "failure", "\n".join(lines), type=kinds[0] if kinds else "not_completed", message=message)


def _explanation(row: Row) -> list[str]:
    return row.record.verdict.lines if row.record.verdict else [row.explanation()]


def _unscored(sheet: Scoresheet) -> Iterator[tuple[str, str]]:
    """A name and a cause for each planned drive with no score. Official files may only count them."""
    causes = {
        drive: cause
        for file in sheet.files
        if file.run
        for drive, cause in RunFolder(file.path.parent).faults.items()
    }
    routes = sheet.planned_routes or list(dict.fromkeys(sheet.unfinished_routes))
    scored = {(row.route, row.repetition) for row in sheet.rows}
    repetitions = {row.repetition for row in sheet.rows} or {0}
    if sheet.planned_routes and len(repetitions) < sheet.planned // len(routes):
        repetitions = set(range(sheet.planned // len(routes)))
    named = [(route, n) for route in routes for n in sorted(repetitions) if (route, n) not in scored]
    for drive in named[: sheet.missing]:
        yield f"Route {drive_name(*drive)}", causes.get(drive, NO_RESULT)
    for number in range(1, sheet.missing - len(named) + 1):
        yield f"Unnamed drive {number}", NO_RESULT


def _duration_s(row: Row) -> float:
    return max(row.record.meta.duration_game, 0.0)


def _add(parent: etree._Element, tag: str, text: str = "", **attributes: str) -> etree._Element:
    element = etree.SubElement(parent, tag, {name: _inert(value) for name, value in attributes.items()})
    element.text = _inert(text) or None
    return element


def _inert(text: str) -> str:
    """The text with each control character spelt out, as `\\x1b`."""
    return CONTROL_CHARACTERS.sub(lambda found: ascii(found[0])[1:-1], ATTACHMENT.sub("[ ", text))
