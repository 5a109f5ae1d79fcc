"""The base install does the main job, and a missing extra is named with its install command."""

import json
import sys

import pytest

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.extras import MODULES, require_extra

from support.base_install import without_extras
from support.command import TOUR, drive, driveagent, read_json

SHORT = TOUR, "--routes", "hard-brake", "--policy", "expert", "--transport", "direct", "--max-decisions", 1


@pytest.fixture(scope="module")
def base(tmp_path_factory):
    return without_extras(tmp_path_factory.mktemp("base"))


@pytest.mark.parametrize("name", MODULES)
def test_an_extra_is_accepted_only_when_it_is_whole(name, monkeypatch):
    require_extra(name, "This")
    monkeypatch.setitem(sys.modules, MODULES[name][-1], None)
    with pytest.raises(InputError, match=rf"^This needs the extra `{name}`.*`pip install .*\[{name}\]"):
        require_extra(name, "This")


def test_a_folder_with_a_packages_name_is_not_that_package(tmp_path, monkeypatch):
    (tmp_path / "av").mkdir()
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.delitem(sys.modules, "av", raising=False)
    with pytest.raises(InputError, match="`video`"):
        require_extra("video", "--video")


@pytest.mark.parametrize(
    ("source", "advice"),
    [
        (None, "Run `pip install '.[ray]'` in a clone of driveagent_ros."),
        (
            {"url": "file:///a.whl", "archive_info": {}},
            "Run `pip install '.[ray]'` in a clone of driveagent_ros.",
        ),
        (
            {"url": "file:///my%20clone", "dir_info": {"editable": True}},
            "Run `pip install -e '.[ray]'` in /my clone.",
        ),
        (
            {"url": "https://example.invalid/d.git", "vcs_info": {"vcs": "git", "commit_id": "abc"}},
            "Run `pip install 'driveagent_ros[ray] @ git+https://example.invalid/d.git@abc'`.",
        ),
    ],
)
def test_the_command_fits_the_way_the_package_was_installed(source, advice, tmp_path, monkeypatch):
    (metadata := tmp_path / "driveagent_ros-0.1.0.dist-info").mkdir()
    if source:
        (metadata / "direct_url.json").write_text(json.dumps(source))
    monkeypatch.setattr(sys, "path", [str(tmp_path)])
    monkeypatch.setitem(sys.modules, "ray", None)
    with pytest.raises(InputError) as raised:
        require_extra("ray", "--ray")
    assert str(raised.value).endswith(advice)


def test_the_base_drives_scores_to_csv_and_reports(base, tmp_path):
    out, table = tmp_path / "run", tmp_path / "routes.csv"
    drive(out, *SHORT, env=base)
    assert read_json(out / "results.json")["_checkpoint"]["progress"] == [1, 1]
    assert (out / "report.html").is_file()
    done = driveagent("score", out, "--table", table, env=base)
    assert done.returncode == 0, done.stderr
    assert "hard-brake" in table.read_text("utf-8-sig")


@pytest.mark.slow
@pytest.mark.parametrize(
    ("extra", "arguments"),
    [
        ("ray", ("run", *SHORT, "--repetitions", 2, "--workers", 2, "--out", "out")),
        ("video", ("run", *SHORT, "--video", "--out", "out")),
        ("memory", ("run", TOUR, "--memory", "memory", "--out", "out")),
        ("memory", ("team", "crossing", "--memory", "memory", "--out", "out")),
        ("memory", ("memory", "memory")),
        ("xlsx", ("score", "run", "--table", "routes.xlsx")),
        ("xlsx", ("compare", "a", "b", "--table", "routes.xlsx")),
        ("train", ("dataset", "run", "--out", "out")),
        ("train", ("train", "dataset", "--out", "out")),
        ("train", ("evaluate", "dataset", "--out", "out")),
    ],
    ids=lambda value: value if isinstance(value, str) else value[0],
)
def test_a_command_names_its_missing_extra_before_any_work(extra, arguments, base, tmp_path):
    done = driveagent(*arguments, cwd=tmp_path, env=base)
    [message] = done.stderr.splitlines()
    assert done.returncode == 2 and "pip install" in message and f"[{extra}]" in message
    assert list(tmp_path.iterdir()) == []
