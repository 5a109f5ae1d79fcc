"""What each token does, as named manoeuvres of the real controller on the embedded simulator."""

from dataclasses import dataclass, field, replace

import pytest

from driveagent_ros.core.vehicle import HALF_LENGTH_M

from support.closed_loop import LANE_M, Script, bundled, near

pytest_plugins = ["support.closed_loop"]

ACCELERATE, KEEP = "Accelerate, Straight", "Keep Speed, Straight"
DECELERATE, STOP = "Decelerate, Straight", "Stop, Straight"
LEFT, RIGHT = "Keep Speed, Left Turn", "Keep Speed, Right Turn"
SPRINT = [ACCELERATE] * 4
# Two seconds of this leave the car 4 m along, at 4 m/s.
SET_OFF = {"0 s": ACCELERATE, "2 s": KEEP}
# The avenue has two lanes each way, and this route starts in the outer one.
AVENUE = "avenue"
# One lane each way. These start 60 m before a junction.
CROSSROADS, STOP_SIGN = "signal-straight", "stop-sign"
CHANGING_LEFT, CHANGING_RIGHT = "changing lane left", "changing lane right"


def lanes_left(count):
    return {"left_m": near(count * LANE_M, 0.15), "turned_deg": near(0, 2)}


def turned(degrees):
    return {"turned_deg": near(degrees, 4)}


@dataclass
class Manoeuvre:
    title: str
    route: object
    cues: dict
    seconds: float
    at: dict = field(default_factory=dict)
    """By time: what must hold then."""
    end: dict = field(default_factory=dict)
    peak: dict = field(default_factory=dict)
    """The value furthest from zero."""
    announces: list = field(default_factory=list)
    decide_every: float = 0.5
    latency: object = "wait"


MANOEUVRES = [
    Manoeuvre(
        "Accelerate gains 2 m/s every second, up to the street's limit",
        "straight", {"0 s": ACCELERATE}, 8,
        at={1: {"speed_mps": near(2, 0.1)}, 3: {"speed_mps": near(6, 0.1)}},
        end={"speed_mps": near(30 / 3.6, 0.1)}, peak={"speed_mps": near(30 / 3.6, 0.15)},
    ),
    Manoeuvre(
        "Accelerate reaches the avenue's higher limit",
        AVENUE, {"0 s": ACCELERATE}, 9, end={"speed_mps": near(50 / 3.6, 0.1)},
    ),
    Manoeuvre(
        "Accelerate slows for a tight bend, and keeps to the lane",
        bundled("hill-bends", first=4, last=9), {"0 s": ACCELERATE}, 12,
        peak={"lateral_mps2": near(3, 0.8), "left_m": near(0, 0.35)},
    ),
    Manoeuvre(
        "A sprint gains 5 m/s every second, up to 30 km/h over the limit",
        "straight", {"0 s": SPRINT}, 7,
        at={1: {"speed_mps": near(5, 0.2)}}, end={"speed_mps": near(60 / 3.6, 0.15)},
    ),
    Manoeuvre(
        "A sprint takes a tight bend faster, and keeps to the lane",
        bundled("hill-bends", first=4, last=9), {"0 s": SPRINT}, 12,
        peak={"lateral_mps2": near(7, 1.3), "left_m": near(0, 0.6)},
    ),
    Manoeuvre(
        "Accelerate after a sprint falls back to the limit",
        "straight", {"0 s": SPRINT, "3 s": ACCELERATE}, 7, end={"speed_mps": near(30 / 3.6, 0.15)},
    ),
    Manoeuvre(
        "Keep Speed holds the speed that the car has, through many plans",
        "straight", SET_OFF, 10, at={3: {"speed_mps": near(4, 0.1)}}, end={"speed_mps": near(4, 0.1)},
    ),
    Manoeuvre("Keep Speed keeps a standing car still", "straight", {"0 s": KEEP}, 2, peak={"speed_mps": 0}),
    Manoeuvre(
        "Keep Speed gives way to a corner, and does not speed up after it",
        CROSSROADS, {"0 s": ACCELERATE, "5 s": KEEP, "34 m": RIGHT}, 14,
        at={5: {"speed_mps": near(8.3, 0.15)}}, end={"speed_mps": near(5, 0.3), **turned(-90)},
        peak={"lateral_mps2": near(-3, 0.8)}, announces=["turning right"],
    ),
    Manoeuvre(
        "Decelerate loses 2.5 m/s every second, down to a crawl",
        "straight", {"0 s": ACCELERATE, "4 s": DECELERATE}, 9,
        at={5: {"speed_mps": near(5.5, 0.15)}, 6: {"speed_mps": near(3, 0.15)}},
        end={"speed_mps": near(1.5, 0.1)},
    ),
    Manoeuvre(
        "Decelerate never speeds up a car that is slower than a crawl",
        "straight", {"0 s": ACCELERATE, "0.5 s": DECELERATE}, 4,
        end={"speed_mps": near(1, 0.1)}, peak={"speed_mps": near(1, 0.1)},
    ),
    Manoeuvre(
        "Stop above 3 m/s brakes fully, and then holds",
        "straight", {"0 s": ACCELERATE, "4 s": STOP}, 7,
        at={4: {"brake": 1, "along_m": near(16, 0.5)}, 5: {"speed_mps": 0}},
        end={"along_m": near(18.5, 0.6), "brake": 1},
    ),
    Manoeuvre(
        "Stop below 3 m/s, with no line near, is at once",
        "straight", {"0 s": ACCELERATE, "1 s": STOP}, 3, end={"along_m": near(1.1, 0.2), "speed_mps": 0},
    ),
    Manoeuvre(
        "A plan's steps run one after another, 2 s each",
        "straight", {"0 s": [ACCELERATE, KEEP, DECELERATE, STOP]}, 8, decide_every=8,
        at={2: {"speed_mps": near(4, 0.1)}, 4: {"speed_mps": near(4, 0.1)}, 6: {"speed_mps": near(1.5, 0.1)}},
        end={"speed_mps": 0, "fallback": None},
    ),
    Manoeuvre(
        "A plan that is 8 s old stops the car",
        "straight", {"0 s": ACCELERATE}, 10, decide_every=10,
        at={7.95: {"fallback": None, "speed_mps": near(8.3, 0.1)}, 8: {"fallback": "stale plan", "brake": 1}},
        end={"speed_mps": 0},
    ),
    Manoeuvre(
        "No plan stops the car, and the next plan sets it off again",
        "straight", {"0 s": ACCELERATE, "3 s": None, "5 s": ACCELERATE}, 7,
        at={3: {"fallback": "no plan", "brake": 1}, 4: {"speed_mps": 0}, 6: {"speed_mps": near(2, 0.1)}},
        end={"fallback": None},
    ),
    Manoeuvre(
        "A plan that comes a second late has a second less of its first step",
        "straight", {"0 s": [ACCELERATE, KEEP, KEEP, KEEP]}, 4, decide_every=4, latency=1.0,
        at={0.95: {"fallback": "no plan", "speed_mps": 0}}, end={"speed_mps": near(2, 0.1)},
    ),
    Manoeuvre(
        "Straight crosses a junction, though the route turns left there",
        "signal-left", {"0 s": ACCELERATE}, 14, end=turned(0), peak=turned(0),
    ),
    Manoeuvre(
        "Left Turn takes the left exit, though the route goes straight, and changes no lane after it",
        CROSSROADS, {"0 s": ACCELERATE, "31 m": "Accelerate, Left Turn"}, 15,
        end=turned(90), announces=["turning left"],
    ),
    Manoeuvre(
        "Right Turn takes the right exit",
        "signal-right", {"0 s": ACCELERATE, "31 m": "Accelerate, Right Turn"}, 15,
        end=turned(-90), announces=["turning right"],
    ),
    Manoeuvre(
        "A turn in a plan's last step selects the exit",
        "signal-left", {"0 s": [ACCELERATE, ACCELERATE, ACCELERATE, LEFT]}, 15,
        end=turned(90), peak={"left_m": near(0, 0.5)}, announces=["turning left"],
    ),
    Manoeuvre(
        "The exit is latched on entry, so Straight finishes the turn",
        "signal-left", {**SET_OFF, "31 m": LEFT, "59 m": ACCELERATE}, 22,
        end=turned(90), announces=["turning left"],
    ),
    Manoeuvre(
        "The exit is latched on entry, so the opposite token does not undo it",
        "signal-left", {**SET_OFF, "31 m": LEFT, "59 m": "Accelerate, Right Turn"}, 22,
        end=turned(90), peak={"left_m": near(0, 0.5)}, announces=["turning left"],
    ),
    Manoeuvre(
        "A turn that is taken back before the entry is not made",
        CROSSROADS, {**SET_OFF, "31 m": LEFT, "53 m": ACCELERATE}, 20, peak=turned(0),
    ),
    Manoeuvre(
        "Left Turn over 30 m before a junction changes lane",
        CROSSROADS, {**SET_OFF, "26 m": LEFT, "29 m": KEEP}, 13, end=lanes_left(1), announces=[CHANGING_LEFT],
    ),
    Manoeuvre(
        "Left Turn repeated moves one lane over, and no further",
        AVENUE, {"0 s": ACCELERATE, "3 s": LEFT}, 10,
        at={6.5: lanes_left(1)}, end=lanes_left(1), peak={"left_m": near(LANE_M, 0.25)},
        announces=[CHANGING_LEFT],
    ),
    Manoeuvre(
        "Straight finishes a lane change that is under way",
        AVENUE, {**SET_OFF, "3 s": LEFT, "3.5 s": KEEP}, 8, end=lanes_left(1), announces=[CHANGING_LEFT],
    ),
    Manoeuvre(
        "A second lane change needs a Straight in between, and may be into oncoming traffic",
        AVENUE, {**SET_OFF, "3 s": LEFT, "7.5 s": KEEP, "8 s": LEFT}, 13,
        at={7.5: lanes_left(1)}, end=lanes_left(2), announces=[CHANGING_LEFT, CHANGING_LEFT],
    ),
    Manoeuvre(
        "The opposite token aborts a lane change",
        "parking", {**SET_OFF, "3 s": LEFT, "4 s": RIGHT}, 10,
        end=lanes_left(0), peak={"left_m": near(1.4, 0.6)}, announces=[CHANGING_LEFT, CHANGING_RIGHT],
    ),
    Manoeuvre(
        "A turn in a later step changes no lane until that step runs",
        AVENUE, {"0 s": [ACCELERATE, KEEP, LEFT, KEEP]}, 8, decide_every=8,
        at={3.95: lanes_left(0)}, end={"left_m": near(LANE_M, 0.15)}, announces=[CHANGING_LEFT],
    ),
    Manoeuvre(
        "Left Turn moves into the oncoming lane, Straight follows it, and Right Turn comes back",
        "straight", {**SET_OFF, "3 s": LEFT, "4 s": KEEP, "10 s": RIGHT}, 15,
        at={7.5: lanes_left(1), 10: lanes_left(1)}, end=lanes_left(0),
        announces=[CHANGING_LEFT, CHANGING_RIGHT],
    ),
    Manoeuvre(
        "Straight keeps to the oncoming lane through a junction",
        CROSSROADS, {**SET_OFF, "3 s": LEFT, "4 s": ACCELERATE}, 17,
        end=lanes_left(1), announces=[CHANGING_LEFT],
    ),
    Manoeuvre(
        "Right Turn moves into a parking lane",
        "parking", {**SET_OFF, "3 s": RIGHT}, 8, end={"left_m": near(-3, 0.15)}, announces=[CHANGING_RIGHT],
    ),
    Manoeuvre(
        "Right Turn keeps to the edge of the lane where there is no lane on that side",
        "straight", {**SET_OFF, "3 s": RIGHT, "7 s": KEEP}, 11,
        at={7: {"left_m": near(-0.7, 0.1)}}, end=lanes_left(0),
    ),
]  # fmt: skip


@pytest.mark.parametrize("manoeuvre", MANOEUVRES, ids=lambda manoeuvre: manoeuvre.title)
def test_manoeuvre(drive, manoeuvre):
    timing = {"decide_every": manoeuvre.decide_every, "latency": manoeuvre.latency}
    log = drive(manoeuvre.route, Script(manoeuvre.cues), manoeuvre.seconds, **timing)
    for time_s, expected in manoeuvre.at.items():
        assert {name: log.at(time_s)[name] for name in expected} == expected, f"at {time_s} s"
    assert {name: log.rows[-1][name] for name in manoeuvre.end} == manoeuvre.end
    assert {name: max(log.column(name), key=abs) for name in manoeuvre.peak} == manoeuvre.peak
    assert [name for name in log.changes("manoeuvre") if name != "none"] == manoeuvre.announces
    assert not [kind for kind in log.kinds if kind.startswith("collisions")]


STOP_LINES = [
    ("Stop within 10 m of a light's line rolls up to it", CROSSROADS, 1.5, 8, 0.3),
    ("Stop within 10 m of a sign's line rolls up to it", STOP_SIGN, 1.5, 8, 0.3),
    ("Stop over 10 m from the line is at once", CROSSROADS, 1.5, 10.5, 10.4),
    ("Stop above 3 m/s stays an emergency stop, even through new plans", CROSSROADS, 8, 9, 6.2),
]


@pytest.mark.parametrize(
    ("route", "speed_mps", "from_m", "gap_m"), [pytest.param(*case, id=title) for title, *case in STOP_LINES]
)
def test_stop_line(drive, route, speed_mps, from_m, gap_m):
    """Distances run from the front bumper to the line."""

    def prepare(log):
        script.cue(f"{log.line_m() - HALF_LENGTH_M - from_m} m", STOP)

    slow_down = {"1 s": DECELERATE} if speed_mps < 3 else {}
    script = Script({"0 s": ACCELERATE, **slow_down})
    route = bundled(route, first=3 if slow_down else 2)
    log = drive(route, script, 10.5 if slow_down else 5.5, prepare=prepare, decide_every=0.05)
    assert log.rows[-1]["speed_mps"] == 0
    assert log.line_m() - HALF_LENGTH_M - log.rows[-1]["along_m"] == near(gap_m, 0.5 if gap_m > 1 else 0.2)


def test_stop_and_then_keep_speed_halts_a_crawling_car_short_of_a_line(drive):
    def prepare(log):
        script.cue(f"{log.line_m() - HALF_LENGTH_M - 8} m", [STOP, KEEP, KEEP, KEEP])

    script = Script({"0 s": ACCELERATE, "1 s": DECELERATE})
    log = drive(bundled(CROSSROADS, first=3), script, 10.5, prepare=prepare, decide_every=0.05)
    assert log.line_m() - HALF_LENGTH_M - log.rows[-1]["along_m"] == near(7.9, 0.3)


def test_straight_takes_one_arm_of_a_t_and_stays_on_the_road(drive):
    log = drive("t-junction", Script({"0 s": ACCELERATE}), 14, prepare=lambda log: log.set_lights("Green"))
    assert abs(log.rows[-1]["turned_deg"]) == near(90, 4)
    assert log.kinds == []


def test_left_turn_near_a_junction_changes_lane_if_only_the_next_lane_has_that_exit(drive):
    script = Script({"0 s": ACCELERATE, "5 s": KEEP, "110 m": LEFT})
    log = drive("lane-change", script, 22)
    assert log.changes("manoeuvre") == ["none", CHANGING_LEFT, "turning left", "none"]
    assert log.rows[-1]["turned_deg"] == near(90, 4)


def test_a_parking_lane_that_ends_leads_back_into_the_driving_lane_whatever_the_token(drive):
    to_the_corner = bundled("parking", first=-2).keypoints_m
    x_m, y_m, z_m = to_the_corner[-1]
    route = replace(bundled("parking"), keypoints_m=(*to_the_corner, (x_m, y_m - 100, z_m)))
    log = drive(route, Script({"0 s": ACCELERATE, "2 s": "Accelerate, Right Turn"}), 9)
    assert min(log.column("left_m")) == near(-3, 0.2)
    assert log.rows[-1]["left_m"] == near(0, 0.15)
    assert log.kinds == []
    assert [name for name in log.changes("manoeuvre") if name != "none"] == [CHANGING_RIGHT, CHANGING_LEFT]
