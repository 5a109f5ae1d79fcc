"""Suite files."""

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.team.suite import SUITES, read_suite

SUITE = f"""\
version: 1
route_file: {SUITES / "routes.xml"}
layouts:
  - name: only
    egos:
      - {{name: a, route: eastbound, head_start_m: [0, 10]}}
      - {{name: b, route: northbound, head_start_m: 5}}
"""


def read(folder, text, encoding="utf-8"):
    (folder / "mine.yaml").write_bytes(text.encode(encoding))
    return read_suite(str(folder / "mine.yaml"))


def head_starts_m(suite, seed):
    return {start.member.name: start.head_start_m for start in suite.variation(seed).starts}


@pytest.mark.parametrize("name", sorted(path.stem for path in SUITES.glob("*.yaml")))
def test_each_seed_gives_a_bundled_suite_its_own_variation(name):
    drawn = [tuple(head_starts_m(read_suite(name), seed).items()) for seed in (0, 1, 2, 3, 0)]
    assert len(set(drawn)) == 4 and drawn[0] == drawn[-1]


def test_tuning_learning_and_testing_share_no_town():
    def towns(*names):
        return {suite.routes[ego.route].town for suite in map(read_suite, names) for ego in suite.members}

    tuning = towns("hidden-pedestrian-tuning", "crossing", "left-turn", "roundabout", "ramp-merge")
    learning, testing = towns("hidden-pedestrian"), towns("hidden-pedestrian-test", "blind-crossing")
    assert len(tuning | learning | testing) == len(tuning) + len(learning) + len(testing)


def test_seeds_take_the_layouts_in_turn():
    layouts = [read_suite("ramp-merge").variation(seed).layout for seed in range(4)]
    assert layouts == ["one-lane", "two-lanes", "three-lanes", "one-lane"]


def test_a_variation_does_not_depend_on_the_order_of_the_egos(tmp_path):
    *head, a, b = SUITE.splitlines()
    drawn = head_starts_m(read(tmp_path, SUITE), 3)
    assert drawn == head_starts_m(read(tmp_path, "\n".join([*head, b, a])), 3)
    assert 0 < drawn["a"] < 10 and drawn["b"] == 5


@pytest.mark.parametrize("encoding", ["utf-8-sig", "utf-16"])
def test_a_file_saved_on_windows_reads_the_same(tmp_path, encoding):
    assert read(tmp_path, SUITE.replace("\n", "\r\n"), encoding) == read(tmp_path, SUITE)


@pytest.mark.parametrize(
    ("old", "new", "words"),
    [
        (SUITE, "", "is not a suite"),
        ("version: 1\n", "", "version is missing"),
        ("version: 1", "version: 2", "a suite of version '2'"),
        ("version: 1", "version: 1\nversion: 1", "line 2: 'version' is set twice"),
        ("version: 1", "version: 1\nchannel: {delay_s: 0}", "channel.delay_s cannot be '0'"),
        ("layouts:", "layouts: [", "is not valid YAML"),
        ("routes.xml", "gone.xml", "Cannot read the route file"),
        ("name: b", "name: a", "a is named twice"),
        ("name: b", "name: ../b", "layouts.0.egos.1.name cannot be '../b'"),
        (
            "head_start_m: 5",
            "headstart: 5",
            "layouts.0.egos.1.headstart is not known. Did you mean head_start_m?",
        ),
        ("route_file:", "routefile:", "routefile is not known. Did you mean route_file?"),
        (
            "version: 1",
            "version: 1\nchannel: {range: 9}",
            "channel.range is not known. Did you mean range_m?",
        ),
        ("[0, 10]", "[10, 0]", "the lower end comes first"),
        ("northbound", "nowhere", "gives b the route 'nowhere'"),
        ("northbound", "oncoming", "routes in Gridford and Meetham"),
        ("egos:\n", "egos:\n" + "".join(f"      - {{name: c{n}, route: x}}\n" for n in range(7)), "1 to 8"),
    ],
)
def test_a_bad_suite_is_refused_in_one_line(tmp_path, old, new, words):
    with pytest.raises(InputError, match=r"^[^\n]{1,400}$") as refusal:
        read(tmp_path, SUITE.replace(old, new))
    assert words in str(refusal.value)
