"""Exports one row a route. Names and messages come from files, so none may become a formula."""

import csv
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from driveagent_ros.core.errors import InputError

FORMULA = re.compile(r"\s*[=+\-@]")
# Workbooks cannot hold these, and in a CSV file a bare carriage return starts a new row.
CONTROL_CHARACTERS = re.compile(r"[\x00-\x1f\ud800-\udfff\ufffe\uffff]")


def write_table(rows: Sequence[dict[str, Any]], path: Path, sheet: str = "routes") -> None:
    suffix = path.suffix.lower()
    if suffix not in (".csv", ".xlsx"):
        raise InputError(f"--table {path} must end in .csv or .xlsx.")
    table = pd.DataFrame([{name: _cell(value, suffix) for name, value in row.items()} for row in rows])
    try:
        if suffix == ".csv":
            # Excel reads UTF-8 only after a byte-order mark. Quotes keep a cell whole where ; separates.
            table.to_csv(path, index=False, encoding="utf-8-sig", quoting=csv.QUOTE_NONNUMERIC)
            return
        with pd.ExcelWriter(path, engine="openpyxl") as writer:
            table.to_excel(writer, sheet_name=sheet, index=False, freeze_panes=(1, 1))
            for row in writer.sheets[sheet].iter_rows():
                for cell in row:
                    if isinstance(cell.value, str):
                        cell.data_type = "s"
    except OSError as error:
        raise InputError(f"Cannot write the table {path}: {error.strerror or error}.") from error


def _cell(value: Any, suffix: str) -> Any:
    if not isinstance(value, str):
        return value
    text = CONTROL_CHARACTERS.sub(" ", value)
    return f"'{text}" if suffix == ".csv" and FORMULA.match(text) else text
