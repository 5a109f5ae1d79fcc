"""The `driveagent` command."""

import io
import os
import signal
import sys
from pathlib import Path
from typing import Annotated, Any

import typer

from driveagent_ros import __version__
from driveagent_ros.cli.audit import audit
from driveagent_ros.cli.check import check
from driveagent_ros.cli.check_server import check_server
from driveagent_ros.cli.gates import FailUnderFlag, JunitFlag, ScoreGate
from driveagent_ros.cli.learn import dataset, evaluate, practice, train
from driveagent_ros.cli.memory import memory
from driveagent_ros.cli.options import resolve, with_settings
from driveagent_ros.cli.scenarios import scenarios
from driveagent_ros.cli.scores import compare, score
from driveagent_ros.cli.search import search
from driveagent_ros.cli.sweep import sweep
from driveagent_ros.cli.team import team
from driveagent_ros.cli.text import plain
from driveagent_ros.cli.towns import towns
from driveagent_ros.core.credentials import redact
from driveagent_ros.core.errors import InputError, RunError

app = typer.Typer(
    add_completion=False, no_args_is_help=True, pretty_exceptions_enable=False, rich_markup_mode=None
)


@app.callback(invoke_without_command=True)
def driveagent(
    version: Annotated[bool, typer.Option("--version", help="Print the version.")] = False,
) -> None:
    """Closed-loop CARLA evaluation for vision-language driving agents."""
    if version:
        print(__version__)


@app.command()
@with_settings
def run(config: Path | None, junit: JunitFlag = None, fail_under: FailUnderFlag = None, **flags: Any) -> None:
    """Drive routes in closed loop, and score them."""
    gate = ScoreGate(fail_under, junit)
    settings = resolve(config, flags)
    from driveagent_ros.cli.display import Display
    from driveagent_ros.cli.summary import summarise
    from driveagent_ros.harness.checks import checked
    from driveagent_ros.harness.run import drive_supervised
    from driveagent_ros.harness.store import RunStore
    from driveagent_ros.leaderboard.agent_host import with_agent_settings

    with Display() as display:
        store = RunStore(*checked(with_agent_settings(settings)))
        with gate.saving_run(store.folder):
            drive_supervised(store, display)
    is_whole = summarise(store)
    gate.judge_run(store.folder)
    raise typer.Exit(0 if is_whole else 1)


@app.command()
def replay(
    run_dir: Annotated[Path, typer.Argument(help="A folder that `driveagent run` wrote.")],
    routes: Annotated[str | None, typer.Option(help="Ids and ranges; all finished ones if left out.")] = None,
    route_file: Annotated[
        list[Path] | None,
        typer.Option(help="The run's route file or folder, if it has moved. Once for each."),
    ] = None,
    scenarios: Annotated[Path | None, typer.Option(help="Its scenario file, if that has moved.")] = None,
    maps: Annotated[Path | None, typer.Option(help="Its folder of towns, if that has moved.")] = None,
    carla: Annotated[
        str | None, typer.Option(metavar="HOST:PORT", help="A server; the embedded one if left out.")
    ] = None,
) -> None:
    """Drive a run again from its logged plans, with no model, and name the first tick that differs."""
    from driveagent_ros.harness.replay import replay_run

    moved = {"routes": routes, "route_file": route_file, "scenarios": scenarios, "maps": maps}
    all_alike = True
    for finding in replay_run(run_dir, {name: value for name, value in moved.items() if value}, carla):
        print(plain(finding.text), flush=True)
        all_alike &= not finding.differs
    raise typer.Exit(0 if all_alike else 1)


for command in (
    sweep,
    search,
    team,
    memory,
    check,
    check_server,
    score,
    compare,
    audit,
    practice,
    dataset,
    train,
    evaluate,
):
    app.command()(command)
app.command()(scenarios)
app.add_typer(towns, name="towns")


@app.command()
def sim(
    port: Annotated[int, typer.Option(min=0, max=65534, help="It uses the next port too.")] = 2000,
    maps: Annotated[Path | None, typer.Option(help="A folder of OpenDRIVE towns.")] = None,
    host: Annotated[
        str, typer.Option(help="The address to listen on. There is no authentication.")
    ] = "127.0.0.1",
    carla_version: Annotated[
        str | None,
        typer.Option(metavar="0.9.15|0.9.16", help="The clients' release; the installed one if left out."),
    ] = None,
) -> None:
    """Serve the embedded simulator to CARLA clients."""
    arguments = [f"--host={host}", f"--port={port}", "--navigation", *([f"--maps={maps}"] if maps else [])]
    arguments += [f"--carla-version={carla_version}"] if carla_version else []
    os.execv(sys.executable, [sys.executable, "-m", "driveagent_ros.sim", *arguments])


@app.command(context_settings={"allow_interspersed_args": False})
def official(
    script: Annotated[Path, typer.Argument(help="leaderboard_evaluator.py or scenario_runner.py.")],
    arguments: Annotated[list[str] | None, typer.Argument(help="The script's own.")] = None,
) -> None:
    """Run an official script, unmodified, on this Python."""
    from driveagent_ros.leaderboard.official import run_script

    run_script(script, arguments or [])


@app.command()
def agent_file() -> None:
    """Print the path of our agent file for the official evaluator's MAP track."""
    print(Path(__file__).parent / "agent_file" / "driveagent_agent.py")


@app.command()
def report(run_dir: Annotated[Path, typer.Argument(help="A folder that `driveagent run` wrote.")]) -> None:
    """Rebuild a run's report.html."""
    from driveagent_ros.report import write_report

    print(write_report(run_dir))


@app.command()
@with_settings
def doctor(config: Path | None, **flags: Any) -> None:
    """Check what a run with these settings needs, and give the fix for each problem."""
    from driveagent_ros.cli.doctor import run_checks

    raise typer.Exit(0 if run_checks(resolve(config, flags)) else 1)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    if isinstance(sys.stdout, io.TextIOWrapper):  # Names from files may be outside the terminal's encoding.
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        app(prog_name="driveagent")
    except (InputError, RunError, OSError) as error:
        print(plain(redact(f"Error: {error}")), file=sys.stderr)
        sys.exit(2 if isinstance(error, InputError) else 1)
