"""Exports one row a route. Names and messages come from files, so none may become a formula."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.extras import require_extra

FORMULA = re.compile(r"\s*[=+\-@]")
# Workbooks cannot hold these, and in a CSV file a bare carriage return starts a new row.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def check_table_path(path: Path) -> None:
    if path.suffix.lower() not in (".csv", ".xlsx"):
        raise InputError(f"--table {path} must end in .csv or .xlsx.")
    if path.suffix.lower() == ".xlsx":
        require_extra("xlsx", "An .xlsx table")


def write_table(rows: Sequence[dict[str, Any]], path: Path, sheet: str = "routes") -> None:
    check_table_path(path)
    suffix = path.suffix.lower()
    columns = list(dict.fromkeys(name for row in rows for name in row))
    cells = [columns, *([_cell(row.get(name), suffix) for name in columns] for row in rows)]
    try:
        if suffix == ".csv":
            _write_csv(cells, path)
        else:
            _write_workbook(cells, path, sheet)
    except OSError as error:
        raise InputError(f"Cannot write the table {path}: {error.strerror or error}.") from error


def _write_csv(cells: Sequence[Sequence[Any]], path: Path) -> None:
    # Excel reads UTF-8 only after a byte-order mark. Quotes keep a cell whole where ; separates.
    with path.open("w", encoding="utf-8-sig", newline="") as file:
        csv.writer(file, quoting=csv.QUOTE_NONNUMERIC, lineterminator="\n").writerows(cells)


def _write_workbook(cells: Sequence[Sequence[Any]], path: Path, title: str) -> None:
    from openpyxl import Workbook

    workbook = Workbook()
    sheet = workbook.worksheets[0]
    sheet.title, sheet.freeze_panes = title, "B2"
    for row in cells:
        sheet.append(row)
    for row in sheet.iter_rows():
        for cell in row:
            if isinstance(cell.value, str):
                cell.data_type = "s"
    workbook.save(path)


def _cell(value: Any, suffix: str) -> Any:
    if not isinstance(value, str):
        return value
    text = CONTROL_CHARACTERS.sub(" ", value)
    return f"'{text}" if suffix == ".csv" and FORMULA.match(text) else text
