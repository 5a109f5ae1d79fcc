"""The report in a real browser, from file://. Every test also fails on an error in the console."""

import re
import shutil

import pytest
from playwright.sync_api import expect

from driveagent_ros.report import write_report
from driveagent_ros.runlog.paths import route_dir

from support.reports import (
    MARKUP,
    as_team,
    copy_of_run,
    edited,
    watched_page,
    with_close_infractions,
    with_failed_call,
)


@pytest.fixture
def phone(browser):
    with watched_page(
        browser, viewport={"width": 390, "height": 700}, has_touch=True, is_mobile=True
    ) as page:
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


def test_the_heading_tells_an_adapter_from_its_plain_model(page, run):
    with edited(run / "run.json") as stored:
        stored["policy"] = {"name": "vlm", "model": "base", "adapter": "bundled"}
    visit(page, run)
    expect(page.locator("#overview h1")).to_have_text("vlm base, adapter bundled")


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
    expect(page.locator("#views img")).to_have_attribute("src", re.compile("00040_views.jpg$"))
    assert loaded(page, ".call img")
    expect(page.locator("#decision")).to_contain_text(
        re.compile("at the kerb.*RoI_Inspection.*Nobody is behind")
    )
    expect(page.locator(".steps b")).to_have_text(["Accelerate", *["Keep Speed"] * 3])
    expect(page.locator(".running")).to_contain_text("Accelerate")
    page.mouse.move(box["x"] + box["width"] * 4.1 / 6.75, box["y"] + 40)
    at(page, "4.10 s", 2)  # The third has been asked for, and is not yet in force.
    expect(page.locator(".running")).to_contain_text("Keep Speed")


@pytest.mark.parametrize("target", [".infraction", "#marks .above", "#map .pin text"])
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
    at(page, "6.10 s", 4)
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
    expect(page.locator("#caption")).to_contain_text("No views were saved")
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


def box(page, selector):
    return page.locator(selector).first.bounding_box()


def test_a_phone_shows_a_routes_infractions_in_the_table_and_sorts_it(phone, run):
    visit(phone, run)
    fault = box(phone, "#routes .fault")
    assert fault["x"] >= 0 and fault["x"] + fault["width"] <= 390
    phone.get_by_role("button", name="Driving score").tap()
    expect(phone.locator("#routes tbody th")).to_have_text(["interrupted", "never", "crossing"])


def test_on_a_phone_the_map_and_the_controls_stay_and_a_tap_steps_a_tick(phone, run):
    with_failed_call(run)
    visit(phone, run, "route=crossing&t=1")
    before = box(phone, "#map")
    for clock, decision in [("2.30 s", 2), ("4.30 s", 3)]:
        phone.tap("#forward")
        at(phone, clock, decision)
        assert box(phone, "#map") == before
    for size in ({"width": 390, "height": 700}, {"width": 700, "height": 390}):
        phone.set_viewport_size(size)
        phone.locator("#infractions").scroll_into_view_if_needed()
        assert phone.evaluate("scrollY") > 300
        expect(phone.locator("#play")).to_be_in_viewport(ratio=1)
    for button, clock, decision in [("Next tick", "4.35 s", 3), ("Previous tick", "4.30 s", 3)]:
        phone.get_by_role("button", name=button).tap()
        at(phone, clock, decision)


@pytest.mark.parametrize("target", ["#marks .above", "#map .pin"])
def test_close_marks_are_one_that_goes_to_each_in_turn(page, run, target):
    with_close_infractions(run)
    with edited(run / "routes/crossing/route.json") as ending:
        ending["incidents"].insert(0, ending["incidents"][0] | {"time_s": 1, "position_m": [1.75, 48, 0]})
    visit(page, run, "route=crossing")
    expect(page.locator(target)).to_have_text([re.compile("1$"), re.compile(r"2\+2$")])
    for clock in ("6.00 s", "6.05 s", "6.10 s", "6.00 s"):
        page.locator(target).last.click()
        expect(page.locator("#clock")).to_have_text(clock)


def test_tool_calls_can_be_stepped_through_and_their_images_need_no_scrolling(page, run):
    with_failed_call(run, MARKUP)
    page.set_viewport_size({"width": 1366, "height": 650})
    visit(page, run, "route=crossing")
    assert min(box(page, "#marks .tool-mark")[side] for side in ("width", "height")) >= 24
    page.click("#next-tool")
    at(page, "2.30 s", 2)
    assert loaded(page, "#tools img")
    expect(page.locator("#tools img")).to_be_in_viewport(ratio=1)
    for _ in range(2):  # There is none after the second.
        page.keyboard.press("t")
        at(page, "4.30 s", 3)
    for selector in ("#tools .failed", ".call.failed"):
        expect(page.locator(selector)).to_contain_text("depth_estimation (failed)")
        expect(page.locator(selector)).to_contain_text(MARKUP)
    page.keyboard.press("Shift+T")
    at(page, "2.30 s", 2)
    page.click("#marks .failed")
    at(page, "4.30 s", 3)
    assert page.evaluate("window.ran") is None


def test_the_address_follows_the_time_during_play(page, run):
    page.clock.install(time=0)
    visit(page, run, "route=crossing")
    page.clock.pause_at(1000)
    page.click("#play")
    page.clock.run_for(2000)
    assert 1.5 <= float(page.evaluate("location.hash").partition("&t=")[2]) <= 2
    expect(page.locator("#play")).to_have_text("Pause")


@pytest.mark.parametrize("target", ["#forward", ".infraction", "#raw summary", "#map-card label"])
def test_space_plays_after_a_click(page, run, target):
    page.clock.install(time=0)
    visit(page, run, "route=crossing")
    page.clock.pause_at(1000)
    page.click(target)
    state = "[clock.textContent, follow.checked, raw.open]"
    before = page.evaluate(state)
    page.keyboard.press("Space")
    expect(page.locator("#play")).to_have_text("Pause")
    assert page.evaluate(state) == before


def test_space_presses_a_button_that_was_reached_with_tab(page, run):
    visit(page, run, "route=crossing&t=1")
    page.click("#tick-forward")
    page.keyboard.press("Tab")
    page.keyboard.press("Space")
    at(page, "2.30 s", 2)
    expect(page.locator("#play")).to_have_text("Play")


def test_next_decision_at_the_last_tick_stays_there(page, run):
    visit(page, run, "route=crossing&t=99")
    page.click("#forward")
    at(page, "6.75 s", 4)


def test_next_route_follows_the_tables_filter_and_order(page, run):
    shutil.copytree(run / "routes/crossing", run / "routes/never")
    visit(page, run)
    page.fill("#filter", "pedestrian")
    page.get_by_role("link", name="crossing").click()
    expect(page.locator("#next-route")).to_have_attribute("href", "#route=never")
    page.keyboard.press("Escape")
    page.fill("#filter", "")
    page.get_by_role("button", name="Driving score").click()
    page.get_by_role("link", name="crossing").click()
    expect(page.locator("#previous-route")).to_have_attribute("href", "#route=interrupted")


def test_under_latency_an_image_gives_its_age_and_the_decision_its_delay(page, run):
    visit(page, run, "route=crossing&t=4.1")
    expect(page.locator("#caption")).to_have_text("Taken at 2.00 s, 2.10 s ago.")
    expect(page.locator("#decision h2")).to_contain_text(re.compile("asked at 2.00 s.*in force from 2.30 s"))
    page.keyboard.press("Home")
    expect(page.locator("#caption")).to_have_text("Taken at 0.00 s, this moment.")
    expect(page.locator("#pedals")).to_have_text("braking: no plan")


def test_on_a_slow_connection_the_cameras_say_that_they_are_behind(page, run):
    held = []
    page.route("**/00040_*.jpg", lambda request: held.append(request))
    visit(page, run, "route=crossing")
    assert loaded(page, "#views img")
    page.click("#forward")
    expect(page.locator("#caption")).to_have_text("Taken at 0.00 s, 2.30 s ago. Loading 2.00 s…")
    expect(page.locator("#views img")).to_have_css("opacity", "0.45")
    expect(page.locator("#tools .loading")).to_be_visible()
    for request in held:
        request.continue_()
    expect(page.locator("#caption")).to_have_text("Taken at 2.00 s, 0.30 s ago.")
    expect(page.locator("#views img")).to_have_css("opacity", "1")


@pytest.mark.parametrize("is_rebuilt", [True, False])
def test_a_missing_image_says_so(browser, run, is_rebuilt):
    address = write_report(run).as_uri()
    for path in run.glob("routes/crossing/pictures/00040_*"):
        path.unlink()
    if is_rebuilt:
        write_report(run)
    with browser.new_page() as page:
        page.goto(f"{address}#route=crossing")
        assert loaded(page, "#views img")
        page.click("#forward")
        expect(page.locator("#caption")).to_have_text("The views of 2.00 s are missing.")
        expect(page.locator("#views img")).to_have_count(0)
        expect(page.locator(".tool-image.missing")).to_have_text(["The tool's image is missing."] * 2)


def test_views_with_no_decision_follow_the_rigs_tiles_and_give_their_age(page, run):
    (run / "routes/crossing/decisions.jsonl").write_text("")
    (run / "routes/crossing/mosaic.json").write_text('{"sensor_ids": ["nose", "roof_lidar"], "columns": 2}')
    visit(page, run, "route=crossing&t=3")
    expect(page.locator("#views span")).to_have_text(["nose", "roof lidar"])
    expect(page.locator("#caption")).to_have_text("Taken at 2.00 s, 1.00 s ago.")
    expect(page.locator("#tools")).to_be_hidden()


def test_the_penalty_braked_ticks_and_speed_against_traffic_are_explained(page, run):
    with edited(run / "results.json") as results:
        results["_checkpoint"]["records"][0]["scores"]["score_penalty"] = 1
    visit(page, run)
    expect(page.locator("#mean-score_penalty")).to_contain_text("1.00 is no penalty")
    expect(page.locator("#thinking")).to_contain_text("The car brakes on any tick with no plan in force")
    expect(page.locator("#kinds")).to_contain_text("as a share of the traffic's")
    page.get_by_role("link", name="crossing").click()
    expect(page.locator("#scores dd").last).to_have_text("1.00no penalty")
    page.get_by_text("Speed against traffic: 19 logged", exact=True).click()
    expect(page.locator("#infractions .hint")).to_be_visible()


def test_an_unfinished_route_with_an_invalid_plan_says_both(phone, run):
    visit(phone, run, "route=interrupted")
    expect(phone.locator("#status")).to_have_text("Unfinished")
    expect(phone.locator("#notes")).to_have_text("This route has no score. The run stopped during it.")
    expect(phone.locator("#decision .caveat")).to_contain_text("No plan, so the car brakes")
    expect(phone.locator("#pedals")).to_have_text("braking: no plan")
    assert phone.evaluate("document.documentElement.scrollWidth") <= 390


def test_a_team_on_a_phone_shows_its_episodes_the_other_ego_and_its_words(phone, run):
    as_team(run, said=MARKUP)
    visit(phone, run)
    assert phone.locator("#team .scroller").evaluate("node => node.scrollWidth <= node.clientWidth")
    phone.locator("#seeds").get_by_role("link", name="first").tap()
    expect(phone.locator("#map text.other")).to_have_text("second")
    expect(phone.locator("#dialogue q")).to_have_text(MARKUP)
    expect(phone.locator("#dialogue .hazards")).to_have_text("It reports: pedestrian, car")
    phone.tap("#dialogue .line")
    at(phone, "4.00 s", 2)
    assert phone.evaluate("[window.ran, document.documentElement.scrollWidth]") == [None, 390]


def test_a_verdict_is_shown_with_each_criterion(page, run):
    criterion = {"name": MARKUP, "status": "FAILURE", "actual": "1", "expected": "0", "time_s": 6.0}
    with edited(run / "results.json") as stored:
        stored["_checkpoint"]["records"][0]["verdict"] = {
            "result": "FAILURE",
            "ended_by": "the scenario",
            "criteria": [criterion],
        }
    visit(page, run, "route=crossing")
    expect(page.locator("#verdict h2 .pill.failed")).to_have_text("FAILURE")
    expect(page.locator("#verdict table > tr > *")).to_have_text([MARKUP, "FAILURE", "1", "0", "6.00 s"])
    expect(page.locator("#scores dt")).to_have_text(["Score by verdict"])
