"""The flags for CI, and the exit status that they give. They are not settings, so no run stores them."""

import sys
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import Annotated, Any, NoReturn

import typer

from driveagent_ros.cli.output_file import OutputFile
from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.text import MAX_LISTED, listed
from driveagent_ros.runlog.paths import RUN
from driveagent_ros.scoring.analysis.junit import junit_xml
from driveagent_ros.scoring.analysis.result_file import read_results
from driveagent_ros.scoring.analysis.scoresheet import Scoresheet, score

FAULT_STATUS, FAILED_STATUS = 1, 3
# Result files round their scores to this many.
DECIMALS = 6
JunitFlag = Annotated[
    Path | None, typer.Option(metavar="FILE.xml", help="Also save a JUnit report, with one test a drive.")
]
FailUnderFlag = Annotated[
    float | None, typer.Option(metavar="SCORE", help="Exit 3 if the driving score is under this.")
]


class ScoreGate:
    """`--fail-under` and `--junit`. Either may be left out."""

    def __init__(self, fail_under: float | None, junit: Path | None) -> None:
        if fail_under is not None and not 0 <= fail_under <= 100:
            raise InputError(f"--fail-under cannot be {fail_under:g}: it is a driving score, from 0 to 100.")
        self._least = fail_under
        self._junit = OutputFile("--junit", junit, ".xml", "<testsuite") if junit else None
        # If this command ends early, CI must not publish an earlier one's results.
        if self._junit:
            self._junit.remove()

    def save(self, sheet: Scoresheet, caveats: Sequence[str]) -> None:
        if self._junit:
            self._junit.write(junit_xml(sheet, caveats))

    def judge(self, sheet: Scoresheet) -> None:
        if self._least is None:
            return
        if sheet.missing:
            _undecided("--fail-under", f"{sheet.missing} of {sheet.planned} drive(s) have no score")
        found = round(sheet.driving_score, DECIMALS)
        shown = f"{found:.2f}" if (round(found, 2) < self._least) == (found < self._least) else str(found)
        if found < self._least:
            _fail(f"The driving score {shown} is under --fail-under {self._least:.10g}.")
        _tell(f"Gate passed: The driving score {shown} is not under --fail-under {self._least:.10g}.")

    @contextmanager
    def saving_run(self, run_dir: Path) -> Iterator[None]:
        """Saves the report when a run ends, also if a fault or Ctrl-C has stopped it."""
        try:
            yield
        except BaseException:
            with suppress(InputError, OSError):  # What stopped the run is the error to show.
                self._save_run(run_dir)
            raise
        self._save_run(run_dir)

    def judge_run(self, run_dir: Path) -> None:
        if self._least is not None:
            self.judge(_sheet_of(run_dir))

    def _save_run(self, run_dir: Path) -> None:
        if self._junit and (run_dir / RUN).is_file():
            sheet = _sheet_of(run_dir)
            self.save(sheet, sheet.notes)


def judge_comparison(figures: dict[str, Any]) -> None:
    """`--fail-on-regression`."""
    from driveagent_ros.scoring.analysis.regression import in_words

    unscored = [
        f"{side['planned'] - side['scored']} of {label.upper()}'s {side['planned']} drive(s) have no score"
        for label, side in figures["sides"].items()
        if side["scored"] < side["planned"]
    ]
    if unscored:
        _undecided("--fail-on-regression", ", and ".join(unscored))
    reasons = in_words(figures["regressions"])
    if len(reasons) > MAX_LISTED:
        reasons[MAX_LISTED:] = [f"There are {len(reasons) - MAX_LISTED} more regressions."]
    if dropped := figures["not_in_b"]:
        reasons.append(f"B did not drive these routes of A: {listed(dropped)}.")
    if reasons:
        _fail(" ".join(reasons))
    doubtful = listed(each["route"] for each in figures["within_noise"])
    doubt = f" Worse, but within the noise of the repetitions: {doubtful}." if doubtful else ""
    _tell(f"Gate passed: No regression on {figures['paired']} route(s).{doubt}")


def _sheet_of(run_dir: Path) -> Scoresheet:
    return score(read_results([run_dir]))


def _undecided(flag: str, why: str) -> NoReturn:
    _tell(f"Gate not judged: {why}, so {flag} cannot pass.")
    raise typer.Exit(FAULT_STATUS)


def _fail(why: str) -> NoReturn:
    _tell(f"Gate failed: {why}")
    raise typer.Exit(FAILED_STATUS)


def _tell(text: str) -> None:
    """One line on stderr, which leaves stdout to `--json`."""
    sys.stdout.flush()
    print(plain(" ".join(text.split())), file=sys.stderr)
