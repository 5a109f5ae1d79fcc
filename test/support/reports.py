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


@contextmanager
def chromium():
    program = next(filter(None, map(shutil.which, ["chromium", "chromium-browser", "google-chrome"])), None)
    if not program:
        pytest.skip("no chromium or google-chrome is on PATH")
    with sync_playwright() as playwright, playwright.chromium.launch(executable_path=program) as browser:
        yield browser


@contextmanager
def watched_page(browser):
    """Fails if the page logged an error, or asked for anything but a file."""
    faults = []
    with browser.new_page(viewport={"width": 1400, "height": 1000}) as page:
        page.set_default_timeout(15_000)
        page.on("console", lambda message: message.type == "error" and faults.append(message.text))
        page.on("pageerror", faults.append)
        page.on(
            "request",
            lambda request: request.url.startswith(("file:", "data:")) or faults.append(request.url),
        )
        yield page
    assert not faults
