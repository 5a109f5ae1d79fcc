"""`--live`: the server, the page that follows a run, and a real run that it must not change."""

import json
import re
import shutil
import subprocess
import time
from http.client import HTTPConnection
from urllib.parse import urlsplit

import psutil
import pytest
from playwright.sync_api import expect

from driveagent_ros.core.settings import Settings
from driveagent_ros.harness.checks import checked
from driveagent_ros.harness.live import workload_of
from driveagent_ros.harness.run import run as run_in_process
from driveagent_ros.harness.store import RunStore
from driveagent_ros.report.live_feed import Cursor, LiveFeed
from driveagent_ros.report.live_server import serving
from driveagent_ros.runlog.conditions import conditions
from driveagent_ros.runlog.reader import RunFolder

from support.command import DRIVEAGENT, read_log
from support.reports import FORMAT_1, MARKUP, chromium, copy_of_run, watched_page

SOURCE = FORMAT_1 / "routes/crossing"
PATIENCE_MS = 20_000


class Drive:
    """Writes the logs of the frozen route `crossing` again, bit by bit, under a route's name."""

    def __init__(self, feed, route_id, said="Carry on."):
        self.folder, self._said, self._ticks = feed.run_dir / "routes" / route_id, said, 0
        shutil.rmtree(self.folder, ignore_errors=True)
        shutil.copytree(SOURCE, self.folder, ignore=shutil.ignore_patterns("*.json*"))
        for name in ("ticks.jsonl", "decisions.jsonl"):
            (self.folder / name).touch()
        shutil.copyfile(SOURCE / "map.json", self.folder / "map.json")

    def until(self, ticks):
        for name in ("decisions.jsonl", "ticks.jsonl"):
            lines = (
                (SOURCE / name).read_text().replace("Carry on.", json.dumps(self._said)[1:-1]).splitlines()
            )
            with (self.folder / name).open("a") as log:
                log.writelines(
                    f"{line}\n" for line in lines if self._ticks <= json.loads(line)["frame"] < ticks
                )
        self._ticks = ticks
        if ticks > 120:
            shutil.copy(SOURCE / "route.json", self.folder / "so_far.partial")
            (self.folder / "so_far.partial").rename(self.folder / "so_far.json")

    def finish(self):
        self.until(1000)
        shutil.copy(SOURCE / "route.json", self.folder)


@pytest.fixture
def feed(tmp_path):
    run = copy_of_run(tmp_path)
    shutil.rmtree(run / "routes")
    (run / "results.json").unlink()
    return LiveFeed(run)


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def begin(feed, route_id, worker=0, **options):
    feed.start(worker, {"hero": (route_id, 0)})
    return Drive(feed, route_id, **options)


def get(address, path, **headers):
    connection = HTTPConnection(urlsplit(address).netloc, timeout=60)
    try:
        connection.request("GET", path, headers=headers)
        response = connection.getresponse()
        return response.status, response.read()
    finally:
        connection.close()


def shows(page, selector, text):
    expect(page.locator(selector)).to_contain_text(text, timeout=PATIENCE_MS)


def test_the_page_follows_holds_returns_moves_on_and_tells_of_the_end(browser, feed):
    (feed.run_dir / "run.json").rename(feed.run_dir / "later")
    with watched_page(browser, origin="http://127.0.0.1:") as page:
        with serving(feed) as address:
            page.goto(address)
            shows(page, "body", "The run is starting")
            (feed.run_dir / "later").rename(feed.run_dir / "run.json")
            drive = begin(feed, "crossing", said=MARKUP)
            shows(page, "#live", "Waiting for the logs of crossing")
            drive.until(43)  # The second decision is answered, and not yet in force.
            shows(page, "#clock", "2.10 s")
            shows(page, "#decision h2", "Decision 1 of 2")
            drive.until(61)
            shows(page, "#decision h2", re.compile("Decision 2 of 2.*in force from 2.30 s"))
            shows(page, "#decision", "Nobody is behind it.")
            shows(page, "#caption", "Taken at 2.00 s, 1.00 s ago.")
            expect(page.locator("#tools img")).not_to_have_js_property("naturalWidth", 0)
            assert page.locator("#map .driven").evaluate("line => line.points.length") == 61

            page.keyboard.press("Shift+ArrowLeft")
            drive.until(125)
            shows(page, ".infraction", "Collision with a pedestrian")
            shows(page, "#decision h2", "Decision 1 of 4")
            shows(page, "#clock", "0.30 s")
            page.click("#go-live")
            shows(page, "#clock", "6.20 s")
            shows(page, "#decision", MARKUP)
            expect(page.locator("#map .pin")).to_have_count(1)

            drive.finish()
            feed.stop(0, is_scored=True)
            shows(page, "#scores", "Driving score50.0")
            begin(feed, "interrupted").until(30)
            shows(page, "#route-id", "interrupted")
            shows(page, "#clock", "1.45 s")
            begin(feed, "interrupted").until(10)  # As after a fault.
            shows(page, "#clock", "0.45 s")
            page.keyboard.press("Escape")
            shows(
                page, "#routes", re.compile(r"crossing\s+Completed.*interrupted\s+Driving.*Not started", re.S)
            )
            page.keyboard.press("l")
            shows(page, "#status", "Driving")
        shows(page, "#live", f"The run has ended. Its report is {feed.run_dir / 'report.html'}")
        shows(page, "#status", "Unfinished")
        assert page.evaluate("window.ran") is None


def test_a_phone_follows_a_team_with_the_other_ego_on_the_map(browser, feed):
    feed.start(0, {"first": ("crossing", 0), "second": ("interrupted", 0)})
    first, second = Drive(feed, "crossing"), Drive(feed, "interrupted")
    first.until(1)  # The other ego's log may be a tick behind.
    size = {"width": 390, "height": 700}
    with serving(feed) as address, watched_page(browser, origin=address, viewport=size) as page:
        page.goto(address)
        shows(page, "#clock", "0.00 s")
        expect(page.locator("#map text.other")).to_be_hidden()
        second.until(49)
        first.until(50)
        shows(page, "#clock", "2.45 s")
        for drive in (second, first):
            drive.until(70)
        shows(page, "#clock", "3.45 s")
        for _ in range(2):
            assert page.get_attribute("path.other", "transform") == page.get_attribute("#car", "transform")
            page.keyboard.press("Home")
        expect(page.locator("#go-live")).to_be_in_viewport(ratio=1)
        assert page.evaluate("document.documentElement.scrollWidth") <= 390


def test_with_workers_whose_logs_come_at_the_end_each_route_is_shown_once_scored(browser, feed):
    for worker, route_id in enumerate(["crossing", "interrupted"]):
        feed.start(worker, {"hero": (route_id, 0)})
    with serving(feed) as address, watched_page(browser, origin=address) as page:
        page.goto(address)
        shows(page, "#live", "Waiting for the logs of crossing; interrupted.")
        for worker, route_id in [(1, "interrupted"), (0, "crossing")]:
            Drive(feed, route_id).finish()
            feed.stop(worker, is_scored=True)
            shows(page, "#route-id", route_id)
            shows(page, "#status", "Completed")


def test_a_line_is_read_once_when_it_is_whole_and_only_what_is_new_is_sent(feed):
    (drive := begin(feed, "crossing")).until(100)
    version = feed.news(Cursor("crossing"))["route"]["version"]
    path, line = drive.folder / "ticks.jsonl", (SOURCE / "ticks.jsonl").read_bytes().splitlines()[100]
    path.write_bytes(b"x" * path.stat().st_size + line[:20])  # What was read cannot be read again.
    assert feed.news(Cursor("crossing", version, 100, 3))["route"]["ticks"]["time_s"] == []
    with path.open("ab") as log:
        log.write(line[20:] + b"\n")
    growth = feed.news(Cursor("crossing", version, 100, 3))["route"]
    assert (growth["ticks"]["time_s"], growth["ticks"]["decision"], growth["decisions"]) == ([5], [2], [])
    assert "map" not in growth


def test_the_runs_page_reads_a_scored_routes_logs_once(feed):
    (drive := begin(feed, "crossing")).finish()
    feed.stop(0, is_scored=True)
    before = feed.page()
    (drive.folder / "ticks.jsonl").unlink()
    assert feed.page() == before and "4 in all" in before


def test_it_serves_only_the_report_only_on_loopback_and_only_under_its_own_name(feed, tmp_path):
    (drive := begin(feed, "crossing")).until(10)
    (tmp_path / "private.jpg").write_text("private")
    (drive.folder / "pictures/link.jpg").symlink_to(tmp_path / "private.jpg")
    picture = "/routes/crossing/pictures/00000_views.jpg"
    with serving(feed) as address:
        port = urlsplit(address).port
        listening = [each.laddr for each in psutil.Process().net_connections() if each.status == "LISTEN"]
        assert [ip for ip, number in listening if number == port] == ["127.0.0.1"]
        assert get(address, picture) == (200, (SOURCE / "pictures/00000_views.jpg").read_bytes())
        assert get(address, "/report.html", Host=f"localhost:{port}")[0] == 200
        for host in ("example.invalid", f"localhost.example.invalid:{port}", ""):
            assert {get(address, path, Host=host)[0] for path in ("/", "/live.json", picture)} == {403}
        for path in (
            *("/run.json", "/routes/", "/routes/crossing/ticks.jsonl", "/routes/crossing/pictures/link.jpg"),
            *("/../private.jpg", "/routes/crossing/pictures/..%2F..%2F..%2F..%2Fprivate.jpg", "/%00"),
        ):
            assert get(address, path)[0] == 404
        assert get(address, "/live.json?ticks=-1")[0] == 400
        assert json.loads(get(address, "/live.json?route=..")[1])["route"] is None
        with (drive.folder / "decisions.jsonl").open("a") as log:
            log.write("[]\n")
        assert get(address, "/live.json?route=crossing")[0] == 503
    with pytest.raises(ConnectionRefusedError):
        get(address, "/")


@pytest.mark.parametrize(
    ("given", "saves_views"), [({}, True), ({"pictures": False}, False), ({"latency": "realtime"}, False)]
)
def test_it_saves_the_views_unless_told_not_to_or_that_would_change_the_drive(tmp_path, given, saves_views):
    store = RunStore(*checked(Settings(policy="blind", transport="direct", live=True, out=tmp_path, **given)))
    assert (workload_of(store).settings.pictures, store.run.settings["pictures"]) == (saves_views, False)
    store.close()


def test_a_real_run_is_served_is_not_changed_and_resumes_one_that_was_not_live(simulator, tmp_path):
    given = {"policy": "expert", "transport": "direct", "max_decisions": 4, "carla": simulator}
    out = run_in_process(Settings(out=tmp_path / "run", **given)).folder
    ticks, before = read_log(out, "ticks"), conditions(RunFolder(out).run)
    assert not list(out.glob("routes/demo/pictures/*"))
    shutil.rmtree(out / "routes/demo")
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
    command = [DRIVEAGENT, "run", "--live", f"--out={out}", *flags]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.PIPE, text=True) as process:
        address = next(line for line in process.stderr if line.startswith("Watch it live at ")).split()[-1]
        while not (news := json.loads(get(address, "/live.json?route=demo")[1]))["ended"]:
            time.sleep(0.2)
        assert news["route"]["ticks"]["time_s"] == [tick["time_s"] for tick in ticks]
        assert get(address, f"/{news['route']['decisions'][-1]['views']}")[0] == 200
        assert process.wait(60) == 0
    assert read_log(out, "ticks") == ticks
    run = RunFolder(out).run
    assert conditions(run.model_copy(update={"settings": run.settings | {"live": True}})) == before
