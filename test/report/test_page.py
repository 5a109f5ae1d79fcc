"""The report in a real browser, from file://. Every test also fails on an error in the console."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from driveagent_ros.report import write_report
from driveagent_ros.runlog.paths import route_dir

from support.reports import MARKUP, chromium, copy_of_run, edited, watched_page


@pytest.fixture(scope="module")
def browser():
    with chromium() as browser:
        yield browser


@pytest.fixture
def page(browser):
    with watched_page(browser) as page:
        yield page


@pytest.fixture
def run(tmp_path):
    return copy_of_run(tmp_path)


def visit(page, run, fragment=""):
    page.goto(f"{write_report(run).as_uri()}#{fragment}")
    if fragment:
        page.wait_for_selector("#route-id")


def at(page, clock, decision):
    expect(page.locator("#clock")).to_have_text(clock)
    expect(page.locator("#decision h2")).to_contain_text(f"Decision {decision} of")


def loaded(page, selector):
    expect(page.locator(selector)).to_be_visible()
    return page.locator(selector).evaluate("image => image.decode().then(() => image.naturalWidth)") > 0


def test_a_zipped_and_moved_report_loads_a_route_only_when_it_is_opened(page, run, tmp_path):
    write_report(run)
    moved = tmp_path / "moved #1 é"
    shutil.unpack_archive(shutil.make_archive(tmp_path / "sent", "zip", run), moved)
    shutil.rmtree(run)
    asked = []
    page.on("request", lambda request: asked.append(request.url.rpartition("/routes/")[2]))
    page.goto((moved / "report.html").as_uri())
    assert len(asked) == 1
    page.get_by_role("link", name="crossing").click()
    assert loaded(page, "#views img")
    assert asked[1:] == ["crossing/report.js", "crossing/pictures/00000_views.jpg"]
    page.go_back()
    expect(page.locator("#routes")).to_be_visible()


def test_dragging_the_timeline_shows_each_decisions_pictures_reasoning_and_plan(page, run):
    visit(page, run, "route=crossing")
    box = page.locator("#scrubber").bounding_box()
    page.mouse.move(box["x"] + 1, box["y"] + 40)
    page.mouse.down()
    page.mouse.move(box["x"] + box["width"] * 3 / 6.75, box["y"] + 40, steps=3)
    at(page, "3.00 s", 2)
    assert page.get_attribute("#views img", "src").endswith("00040_views.jpg")
    assert loaded(page, ".call img")
    expect(page.locator("#decision")).to_contain_text(
        re.compile("at the kerb.*RoI_Inspection.*Nobody is behind")
    )
    expect(page.locator(".steps b")).to_have_text(["Accelerate", *["Keep Speed"] * 3])
    expect(page.locator(".running")).to_contain_text("Accelerate")
    page.mouse.move(box["x"] + box["width"] * 4.1 / 6.75, box["y"] + 40)
    at(page, "4.10 s", 2)  # The third has been asked for, and is not yet in force.
    expect(page.locator(".running")).to_contain_text("Keep Speed")


@pytest.mark.parametrize("target", [".infraction", "#marks .badge", "#map .pin text"])
def test_a_click_on_an_infraction_goes_to_the_decision_in_force(page, run, target):
    visit(page, run, "route=crossing")
    page.click(target)
    at(page, "6.00 s", 3)  # Not the fourth, which was asked for on that very tick.
    expect(page.locator("#losses")).to_have_text("Lost 50.0 points to infractions.")


def test_the_keys_scrub_and_the_address_comes_back_to_the_same_moment(page, run):
    visit(page, run, "route=crossing&t=1")
    for key, clock, decision in [
        ("ArrowRight", "1.05 s", 1),
        ("Shift+ArrowRight", "2.30 s", 2),
        ("ArrowLeft", "2.25 s", 1),
        ("End", "6.75 s", 4),
        ("Shift+ArrowLeft", "4.30 s", 3),
        ("Home", "0.00 s", 1),
        ("i", "6.00 s", 3),
    ]:
        page.keyboard.press(key)
        at(page, clock, decision)
    expect(page).to_have_url(re.compile("#route=crossing&t=6$"))
    page.reload()
    at(page, "6.00 s", 3)
    page.keyboard.press("Space")
    at(page, "6.75 s", 4)
    expect(page.locator("#play")).to_have_text("Play")
    page.keyboard.press("n")
    expect(page.locator("#status")).to_have_text("Unfinished")
    expect(page.locator("#decision")).to_contain_text(
        "No plan, so the car brakes: the answer has no <meta actions>"
    )
    page.keyboard.press("Escape")
    expect(page.locator("#routes")).to_be_visible()


def test_a_decision_that_never_came_into_force_can_be_reached(page, run):
    with edited(run / "routes/crossing/ticks.jsonl") as ticks:
        del ticks[123:]
    visit(page, run, "route=crossing&t=99")
    page.click("#forward")
    expect(page).to_have_url(re.compile("decision=4"))
    page.reload()
    at(page, "6.00 s", 4)
    expect(page.locator("#decision h2")).to_contain_text("never came into force")


def test_scrubbing_leaves_the_map_in_place(page, run):
    visit(page, run, "route=crossing&t=1")
    before = page.locator("#map").bounding_box()
    page.keyboard.press("End")  # The speed has a digit more there.
    assert page.locator("#map").bounding_box() == before


def test_the_map_has_y_up_and_the_plan_ahead_of_the_car(page, run):
    visit(page, run, "route=crossing&t=1")  # The car drives towards +y.
    car, plan, pin = (page.locator(name).bounding_box() for name in ("#car", "#map .plan", "#map .pin"))
    assert car["height"] > 1.5 * car["width"]
    assert max(plan["y"], pin["y"]) < car["y"]
    assert page.locator("#car").evaluate("car => car.getScreenCTM().b") < 0  # Its nose points up.
    page.keyboard.press("End")
    page.mouse.click(car["x"] + 30, car["y"] + car["height"] / 2)
    assert float(page.inner_text("#clock").split()[0]) == pytest.approx(1, abs=0.2)


def test_text_from_models_and_route_files_stays_text(page, run):
    folder = (run / "routes/crossing").rename(route_dir(run, MARKUP))
    with edited(run / "run.json") as stored:
        stored["routes"][0] = stored["policy"]["model"] = stored["departures"][0] = MARKUP
    with edited(folder / "route.json") as ending:
        ending.update(town=MARKUP, notes=[MARKUP])
        ending["incidents"][0]["message"] = MARKUP
    with edited(folder / "decisions.jsonl") as decisions:
        decisions[1]["text"] = f"<reasoning>{MARKUP} \ud800\u2028</reasoning>"
        decisions[1]["tool_calls"][0].update(name=f"{MARKUP}\ud800", text=MARKUP, params={"__proto__": 1})
    visit(page, run)
    for selector in ("#overview h1", ".caveats", "#routes td.faint >> nth=0"):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    page.get_by_role("link", name=MARKUP).click()
    page.click("#forward")
    for selector in (
        "#route-id",
        "#about",
        "#notes",
        ".infraction",
        ".passage >> nth=1",
        ".call b",
        ".call p",
    ):
        expect(page.locator(selector)).to_contain_text(MARKUP)
    expect(page.locator(".call code")).to_have_text('{"__proto__": 1}')
    assert loaded(page, "#views img")
    assert page.evaluate("window.ran") is None


def test_the_table_sorts_and_filters(page, run):
    visit(page, run)
    names = page.locator("#routes tbody th:visible")
    page.get_by_role("button", name="Driving score").click()
    expect(names).to_have_text(["interrupted", "never", "crossing"])
    page.get_by_role("button", name="Collision with a pedestrian").click()
    expect(names).to_have_text(["crossing"])


def test_a_narrow_screen_needs_no_sideways_scrolling(page, run):
    page.set_viewport_size({"width": 360, "height": 700})
    for fragment in ("", "route=crossing&t=3"):
        visit(page, run, fragment)
        assert page.evaluate("document.documentElement.scrollWidth") <= 360


def test_a_route_with_little_or_nothing_logged_still_opens(page, run):
    shutil.rmtree(run / "routes/crossing/pictures")
    (run / "routes/crossing/map.json").unlink()
    (run / "routes/crossing/decisions.jsonl").write_text("")
    (run / "routes/never").mkdir()
    visit(page, run, "route=crossing&t=3&decision=9")
    expect(page.locator("#no-views")).to_contain_text("No views were saved")
    assert page.locator("#map").bounding_box()["width"] > 800  # It takes the pictures' place.
    page.keyboard.press("Shift+ArrowRight")
    expect(page.locator("#clock")).to_have_text("3.00 s")
    visit(page, run, "route=never")
    expect(page.locator("#transport")).to_have_text("No tick was logged.")
    for key in ("Space", "ArrowRight", "Shift+ArrowLeft", "i"):
        page.keyboard.press(key)
    page.goto(page.url.replace("never", "constructor"))
    expect(page.locator("#trouble")).to_have_text("This run did not drive a route constructor.")


def test_a_page_taken_out_of_its_folder_says_so(browser, run, tmp_path):
    with browser.new_page() as page:
        page.goto(f"{write_report(run).rename(tmp_path / 'alone.html').as_uri()}#route=crossing")
        expect(page.locator("#trouble")).to_contain_text("Cannot load routes/crossing/report.js")
