"""The `driveagent memory` command, which lists and exports a shared memory."""

import json
from collections import Counter
from pathlib import Path
from typing import Annotated, Any

import typer

from driveagent_ros.cli.text import plain
from driveagent_ros.scoring.analysis.table import check_table_path, write_table


def memory(
    folder: Annotated[
        Path, typer.Argument(metavar="DIR", help="A memory that `driveagent team` has filled.")
    ],
    corrections: Annotated[bool, typer.Option("--corrections", help="Leave out the good decisions.")] = False,
    as_json: Annotated[bool, typer.Option("--json", help="Print every field as JSON.")] = False,
    table: Annotated[Path | None, typer.Option(metavar="FILE", help="Export as .csv or .xlsx.")] = None,
) -> None:
    """List or export the records of a shared memory."""
    from driveagent_ros.team.memory import FORMAT_VERSION, Memory

    if table:
        check_table_path(table)
    store = Memory(folder.expanduser())
    stored = store.records()
    records = [record for record in stored if record.failed_plan or not corrections]
    fields = [{"id": record.id, **record.model_dump(mode="json")} for record in records]
    if table:
        write_table([_flat(each) for each in fields], table, "records")
    if as_json:
        about = {"format_version": FORMAT_VERSION, "embedder": store.embedder_name, "sha256": store.sha256()}
        print(json.dumps(about | {"records": fields}, indent=2))
        return
    lines = []
    for record in () if table else records:
        instead = f", not {record.failed_plan[0]} ({record.trouble})" if record.failed_plan else ""
        lines += [f"{record.id}  {record.scene}", f"  {record.plan[0]}{instead}; from {record.origin.route}"]
    kinds = Counter(record.kind for record in stored)
    lines.append(
        f"{len(stored)} record(s): {kinds['good']} good, {kinds['safety']} corrected for safety, "
        f"{kinds['efficiency']} for efficiency. SHA-256 {store.sha256()}"
    )
    print(plain("\n".join(lines)))


def _flat(fields: dict[str, Any]) -> dict[str, Any]:
    plans = {name: "; ".join(map(", ".join, fields[name] or ())) for name in ("plan", "failed_plan")}
    return {name: value for name, value in fields.items() if name != "origin"} | plans | fields["origin"]
