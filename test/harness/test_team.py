"""Several egos in one world."""

import json
import shutil

import pytest
from runs import drives, faults, running

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.settings import Settings, TeamSettings
from driveagent_ros.harness.replay import replay_run
from driveagent_ros.team.suite import SUITES, read_suite

from support import tiny_models
from support.command import driveagent, read_json, read_log
from support.teams import run_team

# On this seed the pedestrian steps out too late to be braked for.
SURPRISE = {"policy": "line-of-sight", "seed": 1, "max_decisions": 22}
LEARNING = "--policy", "line-of-sight", "--memory", "m"


@pytest.fixture(scope="module")
def team(simulator, tmp_path_factory):
    """Drives a bundled suite, or one layout with these egos. Returns the figures and the folder."""

    def team(suite, seeds=1, messages=False, loss=0.0, **settings):
        folder = tmp_path_factory.mktemp("team")
        if not isinstance(suite, str):
            layouts = [{"name": "mine", "egos": suite}]
            text = json.dumps({"version": 1, "route_file": str(SUITES / "routes.xml"), "layouts": layouts})
            (suite := folder / "mine.yaml").write_text(text)
        given = Settings(**{"carla": simulator, "out": folder / "run", **settings})
        conditions = TeamSettings(seeds=seeds, messages=messages, loss=loss)
        return run_team(read_suite(str(suite)), given, conditions), given.out

    return team


@pytest.fixture(scope="module")
def silent(team):
    return team("hidden-pedestrian", **SURPRISE)


def said(out, seed):
    return list(map(json.loads, (out / f"episodes/seed{seed}/messages.jsonl").read_text().splitlines()))


def test_an_ego_hits_the_pedestrian_that_trucks_hide_and_the_expert_does_not(team, silent):
    result, out = silent
    egos = result["by_seed"][0]["egos"]
    assert (egos["passing"]["infractions"], egos["oncoming"]["infractions"]) == (
        {"collisions_pedestrian": 1},
        {},
    )
    assert (result["episodes"], result["collisions"], result["success_rate"], result["bytes"]) == (1, 1, 0, 0)
    assert read_json(out / "run.json")["privileged"] == ["line-of-sight"]
    assert team("hidden-pedestrian", **SURPRISE | {"policy": "expert"})[0]["collisions"] == 0


def test_an_episode_replays_and_a_changed_log_shows_where_it_differs(silent, simulator, tmp_path):
    out = shutil.copytree(silent[1], tmp_path / "run")
    assert [(each.text, each.differs) for each in replay_run(out, {}, simulator)] == [
        (f"Route {route} is the same, in all {len(read_log(out, 'ticks', route))} ticks.", False)
        for route in ("seed1.oncoming", "seed1.passing")
    ]
    log = out / "routes/seed1.passing/decisions.jsonl"
    log.write_text(log.read_text().replace("Accelerate", "Stop"))
    [finding] = replay_run(out, {}, simulator)
    assert finding.differs and finding.text.startswith("Route seed1.passing first differs")


def test_a_team_takes_a_settings_file_traffic_latency_bags_and_video(tmp_path):
    config, out = tmp_path / "team.yaml", tmp_path / "run"
    config.write_text("policy: blind\nseeds: 1\nlatency: 0.2\ntraffic: true\nmax-decisions: 9\n")
    flags = "--max-decisions", 3, "--transport", "ros", "--bag", "--video", "--small-views"
    done = driveagent("team", "left-turn", "--config", config, *flags, "--out", out)
    assert done.returncode == 0, done.stderr
    folders = list(out.glob("routes/*"))
    assert len(folders) > 1 and read_json(out / "run.json")["settings"]["traffic"]
    for folder in folders:
        # The first plan comes into force four ticks late.
        assert [tick["plan_frame"] for tick in read_log(out, "ticks", folder.name)[:5]] == [None] * 4 + [0]
        assert len(read_log(out, "decisions", folder.name)) == 3
        assert any(folder.rglob("*.mcap")) and any(folder.glob("*.mp4"))
    assert driveagent("replay", out).returncode == 0


def test_two_workers_survive_a_killed_simulator_with_the_results_of_an_undisturbed_run(team, tmp_path):
    expected, undisturbed = team("hidden-pedestrian", seeds=4, messages=True, **SURPRISE)
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in SURPRISE.items()]
    flags += ["--seeds=4", "--messages", "--workers=2"]
    with running(tmp_path / "run", "hidden-pedestrian", *flags, command="team") as run:
        # A worker takes its next episode as soon as it has finished one.
        run.wait_until(lambda: any(run.out.glob("episodes/*/episode.json")))
        for simulator in run.processes("driveagent_ros.sim"):
            simulator.kill()
        run.finish()
    spoilt = [fault for fault in faults(run.out) if fault.get("route")]
    assert spoilt and all(fault["cause"] == "The simulator was killed by signal 9" for fault in spoilt)
    assert drives(run.out) == drives(undisturbed)
    found = read_json(run.out / "team.json") | {"folder": str(undisturbed)}
    assert "Driven again from the start after a fault" in found["notes"].pop() and found == expected
    assert all(said(run.out, seed) == said(undisturbed, seed) for seed in range(1, 5))


@pytest.mark.parametrize("latency", ["wait", 2])
def test_the_time_limit_is_in_seconds_however_late_the_plans_are(simulator, tmp_path, latency):
    layouts = [
        {"name": "mine", "egos": [{"name": "a", "route": "eastbound"}, {"name": "b", "route": "northbound"}]}
    ]
    suite = {"version": 1, "route_file": str(SUITES / "routes.xml"), "time_limit_s": 3, "layouts": layouts}
    (tmp_path / "s.yaml").write_text(json.dumps(suite))
    settings = Settings(policy="expert", latency=latency, carla=simulator, out=tmp_path / "run")
    result = run_team(read_suite(str(tmp_path / "s.yaml")), settings, TeamSettings(seeds=1))
    assert result["duration_s"] == 3 and len(read_log(settings.out, "ticks", "seed0.a")) == 60
    assert "Ended by the suite's time limit of 3 s" in " ".join(result["notes"])


def test_no_messages_wins_over_a_loss_in_the_settings_file(tmp_path):
    (tmp_path / "c.yaml").write_text("loss: 0.5\nseeds: 1\npolicy: line-of-sight\nmax_decisions: 1\n")
    done = driveagent("team", "crossing", "--config", "c.yaml", "--no-messages", "--json", cwd=tmp_path)
    result = json.loads(done.stdout)
    assert (result["with_messages"], result["loss"], result["messages"]) == (False, 0, 0)


def test_the_command_lets_the_oncoming_ego_warn_it(tmp_path):
    flags = "--policy", "line-of-sight", "--seed", 1, "--seeds", 1, "--messages", "--json", "--out", tmp_path
    done = driveagent("team", "hidden-pedestrian", *flags)
    assert done.returncode == 0, done.stderr
    assert done.stderr.count("Policy: line-of-sight") == 1
    result, lines = json.loads(done.stdout), said(tmp_path, 1)
    assert (result["episodes"], result["collisions"], result["success_rate"]) == (1, 0, 100)
    assert result == read_json(tmp_path / "team.json") | {"folder": str(tmp_path)}
    assert result["bytes"] == sum(line["bytes"] for line in lines) > 0
    warning = next(line for line in lines if "pedestrian" in line["message"]["text"])
    assert (warning["sender"], warning["fates"]) == ("oncoming", {"passing": "delivered"})
    heeded = next(d for d in read_log(tmp_path, "decisions", "seed1.passing") if "may cross" in d["text"])
    assert heeded["time_s"] == warning["time_s"] + 0.5
    assert "Told by oncoming of a pedestrian" in heeded["text"]
    assert "seed1.passing" in (tmp_path / "report.html").read_text()


def test_egos_that_collide_at_a_blind_crossing_settle_who_goes_first_if_they_can_talk(team):
    flags = {"policy": "line-of-sight", "seed": 100, "max_decisions": 40}
    assert team("blind-crossing", **flags)[0]["collisions"] == 1
    result, out = team("blind-crossing", messages=True, **flags)
    texts = " ".join(line["message"]["text"] for line in said(out, 100))
    assert result["success_rate"] == 100 and texts.count("I give way to") == texts.count("I go before") == 1


@pytest.mark.parametrize(("suite", "seed"), [("crossing", 15), ("left-turn", 22)])
def test_egos_that_arrive_together_neither_block_nor_hit_each_other(team, suite, seed):
    result, _ = team(suite, messages=True, policy="line-of-sight", seed=seed, max_decisions=45)
    assert result["success_rate"] == 100


def test_when_every_message_is_lost_the_drive_is_the_one_without_messages(team, silent):
    result, out = team("hidden-pedestrian", messages=True, loss=1.0, **SURPRISE)
    assert result["collisions"] == 1 and result["fates"]["lost"] and "delivered" not in result["fates"]
    for route in ("seed1.passing", "seed1.oncoming"):
        assert read_log(out, "ticks", route) == read_log(silent[1], "ticks", route)


def test_the_result_is_the_same_with_the_egos_in_another_order(team):
    """They are stepped in the order of their names, so the names change places too."""
    routes, drives = ["eastbound", "northbound", "southbound"], []
    for order in (routes, routes[::-1]):
        names = dict(zip(order, "abc", strict=True))
        egos = [{"name": name, "route": route, "head_start_m": 20} for route, name in names.items()]
        result, out = team(egos, messages=True, policy="line-of-sight", max_decisions=18)
        ticks = {route: read_log(out, "ticks", f"seed0.{name}") for route, name in names.items()}
        drives.append((ticks, result["bytes"], result["fates"], result["worst_score"]))
    assert drives[0] == drives[1]
    assert "Told by" in (out / "routes/seed0.c/decisions.jsonl").read_text()
    assert any(tick["brake"] for log in ticks.values() for tick in log), "No ego gave way."


def test_each_ego_has_its_own_policy_and_one_that_has_arrived_makes_room(team):
    lead = {"name": "lead", "route": "oncoming", "head_start_m": 95, "policy": "blind", "silent": True}
    result, out = team(
        [lead, {"name": "last", "route": "oncoming", "head_start_m": 70}],
        messages=True,
        policy="line-of-sight",
    )
    assert (result["policy"], result["success_rate"]) == ("blind, line-of-sight", 100)
    assert read_log(out, "decisions", "seed0.lead")[0]["text"].startswith("Navigation says")
    assert len(read_log(out, "ticks", "seed0.lead")) < len(read_log(out, "ticks", "seed0.last"))
    assert {line["sender"] for line in said(out, 0)} == {"last"}


def test_egos_that_hit_each_other_are_both_charged_in_one_collision(team):
    result, _ = team("left-turn", policy="blind", max_decisions=20)
    charged = {name for name, ego in result["by_seed"][0]["egos"].items() if ego["infractions"]}
    assert (result["collisions"], charged) == (1, {"inner", "turning"})


@pytest.mark.parametrize(("suite", "seed"), [("ramp-merge", 1), ("roundabout", 1)])
def test_a_ramp_and_a_roundabout_can_be_driven(team, suite, seed):
    assert team(suite, policy="line-of-sight", seed=seed)[0]["success_rate"] == 100


def test_an_ego_keeps_to_its_route_when_an_oncoming_car_turns_across_it_at_a_junction(team):
    assert team("left-turn", policy="line-of-sight", seed=19)[0]["success_rate"] == 100


def test_each_ego_of_a_vlm_team_looks_through_its_own_cameras(team, tmp_path):
    model = tiny_models.llava(tmp_path / "model")
    _, out = team("hidden-pedestrian", model=model, mode="text", max_decisions=1, small_views=True)
    views = set()
    for route in ("seed0.passing", "seed0.oncoming"):
        [decision] = read_log(out, "decisions", route)
        assert len(decision["plan"]) == 4
        views.add((out / "routes" / route / decision["views"]).read_bytes())
    assert len(views) == 2


def test_a_run_goes_on_where_it_stopped_and_is_never_mixed_with_another(team):
    settings = {"policy": "blind", "max_decisions": 2, "seeds": 2}
    whole, out = team("crossing", **settings)
    kept = (out / "routes/seed0.eastbound/route.json").read_bytes()
    shutil.rmtree(out / "episodes/seed1")
    assert team("crossing", out=out, **settings)[0] == whole
    assert (out / "routes/seed0.eastbound/route.json").read_bytes() == kept
    with pytest.raises(InputError, match="holds a run with another suite: see the suite's layouts"):
        team("left-turn", out=out, **settings)
    (out / "episodes/seed0/episode.json").write_text('{"format_version": 1}')
    with pytest.raises(InputError, match=r"episode\.json.*Delete it to drive that episode again"):
        team("crossing", out=out, **settings)


@pytest.mark.parametrize(
    ("head_start_m", "words"), [(2, "no room for both cars"), (500, "leaves nothing of it")]
)
def test_a_start_that_cannot_be_made_is_bad_input_and_leaves_no_folder(team, tmp_path, head_start_m, words):
    egos = [
        {"name": "a", "route": "eastbound"},
        {"name": "b", "route": "eastbound", "head_start_m": head_start_m},
    ]
    with pytest.raises(InputError, match=words):
        team(egos, policy="blind", out=tmp_path / "run")
    assert not (tmp_path / "run").exists()


def test_a_head_start_past_the_only_trigger_is_named(team):
    with pytest.raises(InputError, match="head start of 40 m lies past the trigger of HiddenPedestrian_1"):
        team([{"name": "a", "route": "past-the-trucks", "head_start_m": 40}], policy="blind")


@pytest.mark.parametrize(
    ("arguments", "words"),
    [
        (
            ["merge"],
            "There is no suite merge. Give a file, or one of blind-crossing, crossing,",
        ),
        (["crossing", "--policy", "blind", "--loss", "0.5"], "The blind policy cannot use messages"),
        (["crossing", "--no-messages", "--loss", "0.5"], "--loss needs messages"),
        (["crossing", "--frozen"], "--frozen needs --memory"),
        (["crossing", "--policy", "blind", "--memory", "m"], "No ego's policy can use --memory"),
        (["crossing", *LEARNING, "--workers", "2"], "a memory learns on one local worker"),
        (["crossing", *LEARNING, "--latency", "measured"], "only with --latency wait or a number"),
        (["crossing", "--loss", "2"], "--loss cannot be 2.0"),
    ],
)
def test_bad_arguments_exit_2_with_one_line(tmp_path, arguments, words):
    done = driveagent("team", *arguments, cwd=tmp_path)
    assert (done.returncode, len(done.stderr.splitlines())) == (2, 1)
    assert words in done.stderr and not list(tmp_path.iterdir())
