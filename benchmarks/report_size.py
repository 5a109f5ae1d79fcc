"""How the report grows from one route to Bench2Drive's 220.

    python benchmarks/report_size.py RUN_DIR

The scored routes of a real run are repeated under new ids. Needs `chromium` on PATH.
"""

import argparse
import itertools
import json
import shutil
import tempfile
import time
from pathlib import Path
from statistics import median

from playwright.sync_api import Browser, sync_playwright

from driveagent_ros.core.files import write_json
from driveagent_ros.report import write_report
from driveagent_ros.runlog.paths import route_dir

SIZES = 1, 220
REPEATS = 9
# The second callback comes once the frame has been drawn.
PAINTED = "await new Promise(done => requestAnimationFrame(() => requestAnimationFrame(done)));"
OPEN_PAGE_MS = f"async () => {{ {PAINTED} return performance.now(); }}"
OPEN_ROUTE_MS = f"""async () => {{
    const started = performance.now();
    document.querySelector("#routes a").click();
    while (!document.querySelector("#car")) await new Promise(done => setTimeout(done));
    {PAINTED}
    return performance.now() - started;
}}"""


def enlarge(source: Path, target: Path, count: int) -> None:
    run = json.loads((source / "run.json").read_text(encoding="utf-8"))
    scored = [path.parent for path in sorted(source.glob("routes/*/route.json"))]
    ids = [str(number) for number in range(count)]
    for route_id, folder in zip(ids, itertools.cycle(scored)):
        # The page asks for an image or a video only when it shows it.
        shutil.copytree(folder, route_dir(target, route_id), ignore=shutil.ignore_patterns("*.jpg", "*.mp4"))
    write_json(target / "run.json", run | {"routes": ids})


def open_once(browser: Browser, report: Path) -> tuple[float, float]:
    with browser.new_page() as page:
        page.goto(report.as_uri())
        return page.evaluate(OPEN_PAGE_MS), page.evaluate(OPEN_ROUTE_MS)


def main() -> None:
    parser = argparse.ArgumentParser(description="Measure a report of 220 routes against a report of one.")
    parser.add_argument("run_dir", type=Path, help="a run with at least one scored route")
    source = parser.parse_args().run_dir
    if not any(source.glob("routes/*/route.json")):
        parser.error(f"{source} has no scored route")
    with tempfile.TemporaryDirectory() as scratch, sync_playwright() as playwright:
        reports, columns = [], []
        for count in SIZES:
            folder = Path(scratch, str(count))
            enlarge(source, folder, count)
            started_s = time.perf_counter()
            reports.append(write_report(folder))
            columns.append(
                {
                    "write the report (s)": time.perf_counter() - started_s,
                    "report.html (kB)": reports[-1].stat().st_size / 1000,
                    "all route data (kB)": sum(js.stat().st_size for js in folder.glob("routes/*/*.js"))
                    / 1000,
                }
            )
        browser = playwright.chromium.launch(executable_path=shutil.which("chromium"))
        # In turns, so that a busy machine slows both alike.
        rounds = [[open_once(browser, report) for report in reports] for _ in range(REPEATS)]
        for column, times_ms in zip(columns, zip(*rounds, strict=True), strict=True):
            column["open the page (ms)"] = median(page_ms for page_ms, _ in times_ms)
            column["open a route (ms)"] = median(route_ms for _, route_ms in times_ms)
    small, large = columns
    print(f"{'routes':22}{SIZES[0]:>10}{SIZES[1]:>10}{'ratio':>8}")
    for name in small:
        print(f"{name:22}{small[name]:10.1f}{large[name]:10.1f}{large[name] / small[name]:8.1f}")


if __name__ == "__main__":
    main()
