"""`driveagent check-server`: tries a CARLA server, and saves what it found."""

from contextlib import closing
from pathlib import Path
from typing import Annotated

import typer

from driveagent_ros.cli.text import plain
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.files import write_text


def check_server(
    address: Annotated[str, typer.Argument(metavar="HOST:PORT", help="A server that nobody else is using.")],
    town: Annotated[str, typer.Option(help="A town of that server, with a long straight road.")] = "Town01",
    out: Annotated[Path, typer.Option(metavar="FILE.json", help="A new file.")] = Path("server-check.json"),
) -> None:
    """Check a CARLA server's timing, sensors, blueprints and car, and make a short drive on it."""
    from driveagent_ros.harness.server_check_process import reports

    if out.exists():
        raise InputError(f"{out} exists. Remove it, or choose another --out.")
    if not out.parent.is_dir():
        raise InputError(f"There is no folder {out.parent} for --out.")
    with closing(reports(address, town)) as growing:
        report = next(growing)
        print(plain(f"{report.simulator}, server version {report.server}, in {town}"), flush=True)
        for report in growing:
            finding = report.findings[-1]
            lines = [f"{'PROBLEM' if finding.problems else 'ok     '} {finding.name}: {finding.summary}"]
            for line in lines + [f"        {problem}" for problem in finding.problems]:
                print(plain(line), flush=True)
            write_text(out, report.model_dump_json(indent=2))
    print(plain(f"Saved {out}. Please attach it to a bug report, even if all is well."))
    raise typer.Exit(int(any(finding.problems for finding in report.findings)))
