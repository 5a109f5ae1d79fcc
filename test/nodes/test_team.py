"""A team whose egos are ROS nodes, and what RViz and the report show of it."""

import json
import shutil
import sys

import pytest
from playwright.sync_api import expect
from std_msgs.msg import String
from visualization_msgs.msg import MarkerArray

from driveagent_ros.core.settings import Settings, TeamSettings
from driveagent_ros.report import write_report
from driveagent_ros.team.suite import SUITES, read_suite

from support.command import driveagent, read_json, read_log
from support.reports import MARKUP, chromium, edited, watched_page
from support.ros_graph import LATCHED, ros_probe
from support.rviz_checks import check_drawable, layout, named, shown_by
from support.teams import run_team

COLLISION_SETTINGS = {"policy": "line-of-sight", "seed": 1, "max_decisions": 22}
MARKERS, MAP = "/driveagent/team/markers", "/driveagent/team/map"
EGOS = "seed1.passing", "seed1.oncoming"


def drive(simulator, out, memory, messages, **changes):
    settings = Settings(**{"carla": simulator, "out": out, "memory": memory, **COLLISION_SETTINGS, **changes})
    return run_team(read_suite("hidden-pedestrian"), settings, TeamSettings(seeds=1, messages=messages))


@pytest.fixture(scope="module")
def learnt(simulator, tmp_path_factory):
    """A drive with a collision, and the memory of it."""
    folder = tmp_path_factory.mktemp("learnt")
    drive(simulator, folder / "run", folder / "memory", messages=False)
    return folder


@pytest.fixture(scope="module")
def driven(simulator, learnt, tmp_path_factory):
    """The test puts one message of its own among the passing ego's."""
    with ros_probe(tmp_path_factory.mktemp("team")) as ros:
        memory = shutil.copytree(learnt / "memory", ros.folder / "memory")
        for topic in (MARKERS, MAP):
            ros.listen(MarkerArray, topic, LATCHED)
        heard = ros.listen_json("/driveagent/passing/messages/heard")
        stray_publisher = ros.node.create_publisher(String, "/driveagent/passing/messages/sent", 10)
        given = COLLISION_SETTINGS | {
            "carla": simulator,
            "memory": memory,
            "transport": "ros",
            "out": ros.out,
        }
        flags = [f"--{name.replace('_', '-')}={value}" for name, value in given.items()]
        command = sys.executable, "-m", "driveagent_ros", "team", "hidden-pedestrian"
        run = ros.start(*command, "--seeds=1", "--messages", *flags)
        ros.wait_until(lambda: heard and stray_publisher.get_subscription_count())
        stray_publisher.publish(String(data="stop now"))
        ros.wait_until(lambda: ros.received[MAP])
        ros.publishers = ros.find_publishers()
        run.finish()
    return ros


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


def test_it_drives_talks_and_learns_as_one_process_does(simulator, learnt, driven, tmp_path):
    memory = shutil.copytree(learnt / "memory", tmp_path / "memory")
    direct = drive(simulator, tmp_path / "run", memory, messages=True)
    result = read_json(driven.out / "team.json")
    for route in EGOS:
        assert read_log(driven.out, "ticks", route) == read_log(tmp_path / "run", "ticks", route)
    assert (result["bytes"], result["memory"]) == (direct["bytes"], direct["memory"])
    assert result["fates"] == direct["fates"] | {"malformed": 1} and direct["fates"]["delivered"]


def test_what_an_ego_hears_is_on_its_topic(driven):
    heard = [
        each for batch in driven.received["/driveagent/passing/messages/heard"] for each in batch["messages"]
    ]
    assert {sender for sender, _, _ in heard} == {"oncoming"}
    assert any("pedestrian" in message["text"] for _, _, message in heard)


def test_rviz_shows_each_ego_its_words_and_its_memories(driven):
    front = "/carla/passing/rgb_front/image"
    assert shown_by(layout("team", ego="passing"), driven.publishers) == {MARKERS, MAP, front}
    arrays = driven.received[MARKERS]
    for array in [*arrays, *driven.received[MAP]]:
        check_drawable(array)
    assert len(named(driven.received[MAP][0], "route")) == 2
    assert {marker.text.partition(":")[0] for marker in named(arrays[-1], "names")} == {"passing", "oncoming"}
    for ns, words in (("said", 'says "Look out: I see a pedestrian'), ("memories", "recalls ")):
        assert any(marker.text.startswith(words) for array in arrays for marker in named(array, ns))
    assert any(named(array, "heard") for array in arrays)


def test_the_report_shows_who_said_what_and_the_memories_used_all_as_text(browser, driven, tmp_path):
    run = shutil.copytree(driven.out, tmp_path / "run")
    with edited(run / "episodes/seed1/messages.jsonl") as lines:
        warning = next(line for line in lines if line["message"] and line["message"]["text"])
        warning["message"]["text"] = warning["message"]["hazards"][0]["label"] = MARKUP
    with edited(run / "routes/seed1.passing/decisions.jsonl") as decisions:
        context = next(each["context"] for each in decisions if each["time_s"] == warning["time_s"])
        context["heard"] = [{"sender": "oncoming", "time_s": 0, "text": MARKUP, "hazards": []}]
        context["memories"] = [
            next(m for d in decisions for m in d["context"]["memories"]) | {"planning": MARKUP}
        ]
    with watched_page(browser) as page:
        page.goto(write_report(run).as_uri())
        expect(page.locator("#fates")).to_contain_text("1 malformed")
        page.locator("#seeds").get_by_role("link", name="passing").click()
        line = page.locator("#dialogue .line").first
        said = f"oncoming {warning['time_s']:.2f} s{MARKUP}It reports: {MARKUP}passing: delivered"
        expect(line).to_contain_text(said)
        line.click()
        for selector in (".remark q >> nth=0", ".memory"):
            expect(page.locator(selector)).to_contain_text(MARKUP)
        assert page.evaluate("window.ran") is None


def test_the_report_shows_the_trouble_and_goes_to_its_correction(browser, learnt):
    *_, passed = read_json(learnt / "run/episodes/seed1/reflection.json")["egos"]["passing"]["corrections"]
    with watched_page(browser) as page:
        page.goto(f"{(learnt / 'run/report.html').as_uri()}#route=seed1.passing")
        expect(page.locator("#reflection")).to_contain_text("there was a collision: pedestrian")
        page.locator("#reflection .line", has_text="passed").click()
        expect(page.locator("#clock")).to_have_text(f"{passed['time_s']:.2f} s")


def test_an_ego_cannot_take_the_name_of_a_frame(simulator, tmp_path):
    layouts = [{"name": "mine", "egos": [{"name": "map", "route": "oncoming"}]}]
    suite = {"version": 1, "route_file": str(SUITES / "routes.xml"), "layouts": layouts}
    (file := tmp_path / "mine.yaml").write_text(json.dumps(suite))
    done = driveagent("team", file, "--policy=blind", "--transport=ros", f"--carla={simulator}", cwd=tmp_path)
    assert done.returncode == 2 and "no ego can be named map" in done.stderr
