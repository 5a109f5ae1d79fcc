"""Pages, plots and video from a run folder."""

import html
import json
from pathlib import Path


def write_report(run_dir: Path) -> Path:
    records = json.loads((run_dir / "results.json").read_text(encoding="utf-8"))["_checkpoint"]["records"]
    rows = "".join(
        f"<tr><td>{html.escape(r['route_id'])}<td>{html.escape(r['status'])}<td>{r['scores']['score_composed']:.1f}"
        for r in records
    )
    page = run_dir / "report.html"
    page.write_text(f"<!doctype html><meta charset=utf-8><title>Run</title><table>{rows}</table>", "utf-8")
    return page
