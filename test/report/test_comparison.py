"""The page of `driveagent compare --html`, in a real browser from file://."""

import shutil

import pytest
from playwright.sync_api import expect

from driveagent_ros.core.errors import InputError
from driveagent_ros.report import write_report

from support.reports import FORMAT_1, MARKUP, edited
from support.result_files import invoked, printed, record, save

pytestmark = pytest.mark.slow
PHONE = {"width": 390, "height": 800}


@pytest.fixture
def runs(tmp_path):
    """B is the frozen run, which hits a person at 6 s. A decides at 4 s to stop, and swerves at 5 s."""
    a, b = (shutil.copytree(FORMAT_1, tmp_path / "runs" / name) for name in ("a #1 é", "b"))
    crossing = a / "routes" / "crossing"
    with edited(crossing / "decisions.jsonl") as decisions:
        decisions[2].update(plan=[["Stop", "Straight"]] * 4, text="Someone steps out.")
    with edited(crossing / "ticks.jsonl") as ticks:
        for tick in ticks[90:]:
            tick["speed_mps"] = 0.0
            tick["position_m"][0] -= 2.0 * (tick["frame"] >= 100)
    with edited(crossing / "route.json") as ending, edited(a / "results.json") as results:
        ending["incidents"] = []
        for each in (ending["record"], *results["_checkpoint"]["records"]):
            each["infractions"]["collisions_pedestrian"] = []
            each["scores"].update(score_penalty=1.0, score_composed=each["scores"]["score_route"])
    with edited(a / "run.json") as manifest:
        manifest["settings"]["temperature"] = 0.25
    return a, b


def visit(page, runs, fragment=""):
    printed("compare", *runs, "--html", path := runs[0].parent / "pages" / "compare.html")
    page.goto(f"{path.as_uri()}#{fragment}")


def width_px(page, selector):
    expect(page.locator(selector)).to_be_visible()
    return page.locator(selector).evaluate("image => image.decode().then(() => image.naturalWidth)")


def repeat(run, names):
    """Gives the run a copy of `crossing` for each route and repetition."""
    for route, repetition in names:
        folder = run / "routes" / (f"{route}+rep{repetition}" if repetition else route)
        shutil.copytree(run / "routes" / "crossing", folder, ignore=shutil.ignore_patterns("pictures"))
    save(run / "results.json", [])
    with edited(run / "run.json") as manifest:
        manifest["routes"] = list(dict.fromkeys(route for route, _ in names))
        manifest["repetitions"] = 1 + max(repetition for _, repetition in names)


def test_the_summary_has_the_regression_the_conditions_and_the_caveats(page, runs):
    visit(page, runs)
    row = page.locator("#pairs tbody tr")
    for words in ("regressed", "-50.00", "Collision with a pedestrian", "decisions at 4.00 s"):
        expect(row).to_contain_text(words)
    expect(page.locator("#regressions h2")).to_contain_text("1 route(s) regressed")
    expect(page.locator("#conditions tbody tr")).to_contain_text("--temperature0.25")
    expect(page.locator("#summary details")).to_contain_text("Both: Driven on driveagent sim")


def test_a_route_opens_where_the_drives_part_and_each_side_follows_the_cursor(page, runs):
    visit(page, runs)
    page.get_by_role("link", name="crossing").click()
    expect(page.locator("#pair-clock")).to_have_text("4.00 s")
    expect(page.locator("#divergences b")).to_have_text(
        ["The decisions part at 4.00 s", "The speeds part at 4.50 s", "The paths part at 5.00 s"]
    )
    expect(page.locator("#side-a")).to_contain_text("Someone steps out.")
    expect(page.locator("#side-b")).not_to_contain_text("Someone steps out.")
    expect(page.locator("#side-a .differs b").first).to_have_text("Stop")
    assert width_px(page, "#side-a .mosaic img") and width_px(page, "#side-b .mosaic img")
    car_a, car_b = (page.locator(f"#pair-map .side-{side} .car") for side in "ab")
    assert car_a.bounding_box() == car_b.bounding_box()
    expect(page.locator(".breach.past")).to_have_count(0)
    page.locator("#side-b .breach").click()
    expect(page.locator("#side-b .breach.past")).to_contain_text("Collision with a pedestrian, at 6.00 s")
    assert car_a.bounding_box()["x"] < car_b.bounding_box()["x"] - 5
    for _ in range(2):
        page.keyboard.press("Shift+ArrowLeft")
    expect(page.locator("#side-b .age")).to_have_text("The cameras at 2.00 s")
    assert width_px(page, "#side-b .words img")
    expect(page.locator("#pair details")).to_contain_text("Driven on driveagent sim")


def test_playing_moves_the_address_and_stops_at_the_end(page, runs):
    visit(page, runs, "route=crossing&t=6.3")
    page.get_by_role("button", name="Next tick").click()
    page.keyboard.press(" ")
    page.wait_for_url("**#route=crossing&repetition=0&t=6.75")
    expect(page.locator("#pair-play")).to_have_text("Play")
    page.get_by_role("button", name="Next decision").click()
    expect(page.locator("#pair-clock")).to_have_text("6.75 s")


def test_a_moved_page_links_to_the_same_moment_in_a_runs_own_report(page, runs, tmp_path):
    write_report(runs[0])
    visit(page, runs)
    moved = (tmp_path / "runs").rename(tmp_path / "moved")
    page.goto(f"{(moved / 'pages' / 'compare.html').as_uri()}#route=crossing&t=4.5")
    assert width_px(page, "#side-a .mosaic img")
    expect(page.get_by_role("link", name="Open in B's report")).to_have_count(0)
    page.get_by_role("link", name="Open in A's report").click()
    expect(page.locator("#clock")).to_have_text("4.50 s")
    expect(page.locator("#decision")).to_contain_text("Someone steps out.")


def test_a_phone_shows_all_of_it_and_keeps_the_controls_in_view(page, runs):
    page.set_viewport_size(PHONE)
    with edited(runs[1] / "routes/crossing/decisions.jsonl") as decisions:
        decisions[2]["text"] = "long" * 200
    visit(page, runs)
    assert page.evaluate("document.documentElement.scrollWidth") <= PHONE["width"]
    page.get_by_text("Collision with a pedestrian").scroll_into_view_if_needed()
    expect(page.get_by_text("Collision with a pedestrian")).to_be_in_viewport(ratio=1)
    page.get_by_role("link", name="crossing").click()
    page.locator("#side-b .breach").scroll_into_view_if_needed()
    assert page.evaluate("scrollY > 400 && document.documentElement.scrollWidth <= innerWidth")
    expect(page.locator("#pair-timeline")).to_be_in_viewport(ratio=1)
    expect(page.locator("#brief-a")).to_contain_text("Stop, Straight")
    box = page.locator("#pair-scrubber").bounding_box()
    page.mouse.click(box["x"] + box["width"] * 3 / 6.75, box["y"] + 30)
    expect(page.locator("#pair-clock")).to_have_text("3.00 s")


def test_text_from_models_and_files_stays_text(page, runs):
    for run in runs:
        with edited(run / "routes/crossing/decisions.jsonl") as decisions:
            call = {"name": MARKUP, "params": {}, "text": MARKUP, "failed": True}
            decisions[0].update(text=MARKUP, reasoning=MARKUP, plan=None, problem=MARKUP, tool_calls=[call])
        with edited(run / "run.json") as manifest:
            manifest["policy"]["name"] = MARKUP + run.name
    visit(page, runs)
    expect(page.locator("#conditions")).to_contain_text(MARKUP)
    page.goto(f"{page.url}route=crossing&t=0")
    expect(page.locator("#side-a .words p")).to_have_text([MARKUP] * 3)
    expect(page.locator("#side-a .failed h3")).to_have_text(f"{MARKUP} (failed)")
    expect(page.locator("#side-b .caveat")).to_have_text(f"No plan: {MARKUP}")
    assert page.evaluate("!window.ran && !document.querySelector('img[src=x]')")


def test_bare_result_files_get_the_table_alone(page, tmp_path):
    a = save(tmp_path / "a.json", [record(route, rep=n) for route in (MARKUP, 1) for n in (0, 1)])
    b = save(
        tmp_path / "b.json",
        [record(MARKUP), record(MARKUP, 0.7, rep=1, red_light=1), record(1), record(1, rep=1)],
    )
    visit(page, (a, b))
    expect(page.locator("#no-logs")).to_contain_text("A and B have results but no logs")
    expect(page.locator("#conclusion")).to_contain_text(f"Flaky in B: {MARKUP}")
    expect(page.locator("#conclusion")).to_contain_text("more route(s) like these")
    expect(page.locator("#pairs a, img")).to_have_count(0)
    page.get_by_label("Only changed or flaky").check()
    expect(page.locator("#pairs tbody tr:visible")).to_contain_text([f"{MARKUP} within the noise flaky in B"])


def test_an_unfinished_drive_a_lost_picture_and_a_damaged_log_are_each_named(page, runs):
    a, b = runs
    for run in runs:
        repeat(run, [("cut", 0), ("absent", 0), ("damaged", 0)])
    (b / "routes/cut/route.json").unlink()
    with edited(b / "routes/cut/ticks.jsonl") as ticks:
        del ticks[41:]
    shutil.rmtree(b / "routes/absent")
    (a / "routes/damaged/ticks.jsonl").write_text("{\n")
    visit(page, runs)
    expect(page.locator("#pairs tr", has_text="is damaged").get_by_role("link")).to_have_count(0)
    expect(page.locator("#pairs")).to_contain_text("ticks.jsonl, line 1, is damaged")
    page.get_by_role("link", name="cut").click()
    expect(page.locator("#divergences")).to_have_text("The drives do not part before B ends, at 2.00 s.")
    page.keyboard.press("Shift+ArrowRight")
    page.keyboard.press("ArrowRight")
    expect(page.locator("#side-b .result")).to_contain_text("No scoreEnded at 2.00 s")
    expect(page.locator("#side-a .age")).to_contain_text("The views of 2.00 s are missing.")
    page.keyboard.press("n")
    expect(page.locator("#side-b .speed")).to_have_text("Not driven")


def test_a_route_opens_on_the_repetition_that_differs(page, runs):
    a, b = runs
    for run in runs:
        repeat(run, [("r", 0), ("r", 1)])
    shutil.copytree(b / "routes/r", a / "routes/r", dirs_exist_ok=True)
    visit(page, runs, "route=r")
    expect(page.get_by_label("Repetition")).to_have_value("1")
    expect(page.locator("#divergences button")).to_have_count(3)
    page.get_by_label("Repetition").select_option("0")
    expect(page.locator("#divergences")).to_have_text("The drives do not part.")


def test_among_220_routes_the_next_one_follows_the_filter(page, runs):
    for run in runs:
        with edited(run / "routes/crossing/ticks.jsonl") as ticks:
            del ticks[5:]
        repeat(run, [(f"r{n:03}", 0) for n in range(220)])
    visit(page, runs)
    expect(page.locator("#pairs tbody a")).to_have_count(220)
    page.get_by_label("Filter").fill("r21")
    page.get_by_role("link", name="r218").click()
    expect(page.locator("#pair-name")).to_have_text("r218")  # The page opens it a moment after the click.
    page.keyboard.press("n")
    expect(page.locator("#pair-name")).to_have_text("r219")
    page.keyboard.press("Escape")
    page.get_by_role("link", name="r210").click()
    expect(page.locator("#pair-name")).to_have_text("r210")
    assert page.locator("#route-before").get_attribute("href") is None


def test_the_page_replaces_its_own_kind_and_never_a_runs_report(runs, tmp_path):
    for _ in range(2):
        printed("compare", *runs, "--html", tmp_path / "compare.html")
    with pytest.raises(InputError, match="never overwritten"):
        invoked("compare", *runs, "--html", write_report(runs[0]))
