"""The frozen run folder, and a real browser to open reports in."""

import json
import shutil
from contextlib import contextmanager
from pathlib import Path

import pytest
from playwright.sync_api import sync_playwright

# Written by release 0.1.0 with a scripted model and small pictures. Never regenerate it: add a new folder.
# Its plans came into force 0.3 s late. Route `crossing` has four decisions, 2 s apart, and hits a person
# at 6 s; `interrupted` has one decision with no plan; `never` did not begin.
FORMAT_1 = Path(__file__).parents[1] / "data" / "run-format-1"
MARKUP = '</script><script>window.ran=1</script><img src=x onerror="window.ran=1"> {{7*7}} é&amp;#?%2F\''


def copy_of_run(tmp_path):
    return Path(shutil.copytree(FORMAT_1, tmp_path / "run"))


@contextmanager
def edited(path):
    """A JSON file's value, or a log's list of lines, to change in place."""
    is_log = path.suffix == ".jsonl"
    text = path.read_text(encoding="utf-8")
    value = [json.loads(line) for line in text.splitlines()] if is_log else json.loads(text)
    yield value
    path.write_text("".join(json.dumps(line) + "\n" for line in (value if is_log else [value])))


def with_close_infractions(run):
    """Two more within 0.1 s of the collision."""
    with edited(run / "routes/crossing/route.json") as ending:
        [first] = ending["incidents"]
        ending["incidents"] += [first | {"time_s": 6.05}, first | {"time_s": 6.1, "kind": "red_light"}]


def with_failed_call(run, text="The box is outside the image."):
    """The third decision makes a call that fails."""
    with edited(run / "routes/crossing/decisions.jsonl") as decisions:
        call = {"name": "depth_estimation", "params": {}, "text": text, "failed": True}
        decisions[2].update(mode="tool", tool_calls=[call])


def as_team(run, said):
    """Makes `crossing` and `interrupted` the routes of two egos, of which the second says something."""
    with edited(run / "run.json") as stored:
        stored["team"] = {"seeds": 1}
    ego = {"status": "Completed", "score": 50, "infractions": {"collisions_pedestrian": 1}}
    egos = {"first": ego | {"route": "crossing"}, "second": ego | {"route": "interrupted"}}
    figures = {"deadlock_s": 0, "duration_s": 6.8, "worst_score": 50, "messages": 1, "bytes": 90, "fates": {}}
    episode = {"format_version": 1, "seed": 0, "layout": "avenue", "success": False, "collision": True}
    line = {
        "time_s": 4,
        "sender": "second",
        "bytes": 90,
        "message": {"text": said, "hazards": [{"label": "pedestrian"}, {"label": "car"}]},
        "fates": {"first": "lost"},
    }
    (folder := run / "episodes/seed0").mkdir(parents=True)
    (folder / "episode.json").write_text(json.dumps(episode | figures | {"egos": egos}))
    (folder / "messages.jsonl").write_text(json.dumps(line) + "\n")


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("no chromium or google-chrome is on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@contextmanager
def watched_page(browser, origin="file:", **options):
    """Fails if the page logged an error, or asked for anything from another origin."""
    faults = []
    with browser.new_page(**{"viewport": {"width": 1400, "height": 1000}} | options) as page:
        page.set_default_timeout(15_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda request: request.url.startswith((origin, "data:")) or faults.append(request.url),
        )
        yield page
    assert not faults
