"""`--video`, from the drive to the browser."""

import hashlib
import re
import shutil
from contextlib import closing
from xml.sax.saxutils import quoteattr

import av
import numpy as np
import pytest
from playwright.sync_api import expect

from driveagent_ros.agent import agent
from driveagent_ros.agent.backend import Backend
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import (
    Control,
    Decision,
    EpisodeInfo,
    Frame,
    Incident,
    PolicyInfo,
    RoutePoint,
)
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.callback import StepRecord
from driveagent_ros.episode.recorders.logs import LogRecorder
from driveagent_ros.episode.recorders.video import VideoRecorder
from driveagent_ros.harness.checks import route_jobs
from driveagent_ros.harness.run import run
from driveagent_ros.harness.store import RunStore
from driveagent_ros.harness.workers.events import Ready
from driveagent_ros.report import write_report
from driveagent_ros.report.dashboard import TILES_PX
from driveagent_ros.runlog.paths import route_dir
from driveagent_ros.scenarios.route_file import RouteSpec

from support import samples
from support.reports import MARKUP, chromium, watched_page

ROUTE_ID = "<script>window.ran=1</script>"
TICKS = 30
LOOK_BACK = (
    "<think_tool><call_tool><tool_name>get_view_with_frame</tool_name>"
    '<params>{"view_index": "front", "frame_index": "1s_ago"}</params></call_tool>'
)
ANSWER = f"<reasoning>{MARKUP}</reasoning><meta actions>{['Accelerate, Straight'] * 4}</meta actions>"


class Historian(Backend):
    """Looks a second back at every decision, and notes each picture that it is shown."""

    def __init__(self):
        super().__init__("historian", Settings())
        self.seen = []

    def reply(self, request):
        self.seen.append([hashlib.sha256(picture.tobytes()).digest() for picture in request.pictures])
        return ANSWER if any(turn.role == "assistant" for turn in request.turns) else LOOK_BACK


def drive(folder, video):
    waypoints = '<position x="1.75" y="-47.5" z="0"/><position x="1.75" y="-85" z="0"/>'
    routes, model = folder / "routes.xml", Historian()
    route = f'<route id={quoteattr(ROUTE_ID)} town="Gridford"><waypoints>{waypoints}</waypoints></route>'
    routes.write_text(f"<routes>{route}</routes>")
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(agent, "load_backend", lambda settings: model)
        options = {"transport": "direct", "tools": "simulator", "max_decisions": 3, "video": video}
        run(Settings(route_file=routes, out=folder / "run", **options))
    return folder / "run", model.seen


@pytest.fixture(scope="module")
def filmed(tmp_path_factory):
    return drive(tmp_path_factory.mktemp("filmed"), video=True)


def frames(path):
    with av.open(str(path)) as video:
        return [frame.to_ndarray(format="rgb24").astype(int) for frame in video.decode(video=0)]


def test_a_video_changes_neither_the_drive_nor_what_the_model_sees(filmed, tmp_path):
    runs = [filmed, drive(tmp_path, video=False)]
    with_video, without = (route_dir(folder, ROUTE_ID) for folder, _ in runs)
    assert (with_video / "ticks.jsonl").read_text() == (without / "ticks.jsonl").read_text()
    assert runs[0][1] == runs[1][1]
    assert len(runs[0][1][-1]) > len(runs[0][1][0])  # It did get a picture from the past.
    assert not (without / "video.mp4").exists()


def test_the_video_plays_in_the_routes_page_in_step_with_the_timeline(filmed):
    with chromium() as browser, watched_page(browser) as page:
        page.goto((filmed[0] / "report.html").as_uri())
        page.get_by_role("link", name=ROUTE_ID).click()
        video = page.locator("video")
        expect(video).to_have_js_property("duration", TICKS / 20)
        expect(page.locator("#decision")).to_contain_text(MARKUP)
        page.click("#play")
        expect(page.locator("#clock")).to_have_text("1.45 s", timeout=15_000)
        assert video.evaluate("video => video.played.end(0)") > 1.4
        assert video.evaluate("video => video.getVideoPlaybackQuality().totalVideoFrames") >= TICKS
        page.keyboard.press("Shift+ArrowLeft")
        assert video.evaluate("video => video.currentTime") == pytest.approx(0.525)
        page.click("#show-views")
        expect(page.locator("#views img")).to_have_attribute("src", re.compile("00010_views"))
        assert page.evaluate("window.ran") is None


@pytest.fixture
def callbacks(tmp_path):
    store = RunStore(Settings(out=tmp_path / "run"), route_jobs([RouteSpec("1", "T", ())]))
    store.open(Ready("test", PolicyInfo(policy="test")))
    store.prepare(store.jobs[0])
    folder, recorder = store.folder / "routes" / "1", LogRecorder()
    route = (RoutePoint(position_m=samples.ZERO, yaw_rad=0, lane_id="1"),)
    briefing = EpisodeInfo(
        episode="test", route_id="1", town="T", lanes=(), stop_lines=(), route=route, decide_every_s=1
    )
    with closing(store), closing(VideoRecorder()) as video:
        for callback in (recorder, video):
            callback.set_folder(folder)
            callback.begin(briefing)
        yield recorder, video


def moment(frame, plan_frame=None, text=None, incidents=()):
    number = frame.tick.frame
    control = Control(episode="test", frame=number, throttle=0, steer=0, brake=0, plan_frame=plan_frame)
    decision = text and Decision(episode="test", frame=number, time_s=0, plan=None, text=text)
    return StepRecord(frame, control, decision, 0.0, incidents)


def test_each_camera_has_its_tile_and_keeps_it_through_a_dropped_frame(callbacks, tmp_path):
    _, video = callbacks
    for frame in (Frame(samples.tick(0)), samples.frame(1), Frame(samples.tick(2))):
        video.observe(moment(frame))
    video.close()
    _, *pictures = frames(tmp_path / "run/routes/1/video.mp4")
    assert len(pictures) == 2
    for picture in pictures:
        for view, (left, top, width, height) in TILES_PX.items():
            assert picture[top + height // 2, left + width // 2] == pytest.approx(
                samples.VIEW_RGB[view], abs=6
            )


def test_reasoning_appears_when_its_plan_comes_into_force_however_long_it_is(callbacks, tmp_path):
    _, video = callbacks
    video.observe(moment(Frame(samples.tick(0)), text="W" * 900 + "\x00\n漢字 " * 9000))
    video.observe(moment(Frame(samples.tick(1)), plan_frame=0))
    video.close()
    before, after = frames(tmp_path / "run/routes/1/video.mp4")
    assert np.ptp(before[530:, 1020:]) < 40 < 150 < np.ptp(after[530:, 1020:])
    assert np.ptp(after[530:, 1590:]) < 40


def test_a_killed_run_keeps_its_video_and_its_infractions(callbacks, tmp_path):
    crash = Incident(kind="red_light", message="Ran it.", time_s=0.1, position_m=samples.ZERO)
    for number in range(25):
        for callback in callbacks:
            callback.observe(moment(Frame(samples.tick(number)), incidents=(crash,)))
    left = shutil.copytree(tmp_path / "run", tmp_path / "as a kill would leave it")
    assert len(frames(left / "routes/1/video.mp4")) >= 20
    write_report(left)
    assert "Ran it." in (left / "routes/1/report.js").read_text()


def test_a_video_is_refused_in_real_time_where_it_would_change_the_drive():
    with pytest.raises(InputError, match="--latency measured"):
        run(Settings(latency="realtime", video=True))
