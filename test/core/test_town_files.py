"""Finding towns, reading gzipped ones, and installing CARLA's with the real pip."""

import gzip
import hashlib
import os
import zipfile

import pytest
from typer.testing import CliRunner

from driveagent_ros.cli.main import app
from driveagent_ros.core import town_install, towns
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.town_install import FILE_NAMES, WHEEL, is_intact, joint_digest
from driveagent_ros.core.towns import BUNDLED, CARLA_TOWNS, TOWNS_VARIABLE, read_town, town_digest, town_files

RINGWAY = BUNDLED / "towns" / "Ringway.xodr"
PACKED = gzip.compress(RINGWAY.read_bytes())


def install(*flags):
    return CliRunner().invoke(app, ["towns", "install", *map(str, flags)], catch_exceptions=False).output


@pytest.fixture
def folder(monkeypatch, tmp_path):
    """Where towns are installed, in a cache of the test's own."""
    monkeypatch.delenv(TOWNS_VARIABLE)
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path / "cache"))
    return tmp_path / "cache" / "driveagent_ros" / "carla_towns"


@pytest.fixture
def wheel(monkeypatch, tmp_path):
    """A small wheel in the real one's place, in a folder that is pip's only index."""
    (index := tmp_path / "index").mkdir()
    path, files = index / "py123d-0.7.0-py3-none-any.whl", dict.fromkeys(FILE_NAMES, PACKED)
    with zipfile.ZipFile(path, "w") as archive:
        metadata = "Metadata-Version: 2.1\nName: py123d\nVersion: 0.7.0\nRequires-Dist: not-on-the-index\n"
        archive.writestr("py123d-0.7.0.dist-info/METADATA", metadata)
        archive.writestr("py123d-0.7.0.dist-info/WHEEL", "Wheel-Version: 1.0\nTag: py3-none-any\n")
        for name, data in files.items():
            archive.writestr(f"{WHEEL.towns_folder}/{name}", data)
    digests = {"sha256": hashlib.sha256(path.read_bytes()).hexdigest(), "towns_sha256": joint_digest(files)}
    monkeypatch.setattr(town_install, "WHEEL", WHEEL._replace(**digests))
    for name, value in {"CONFIG_FILE": os.devnull, "NO_INDEX": "1", "FIND_LINKS": str(index)}.items():
        monkeypatch.setenv(f"PIP_{name}", value)
    return path


def test_pip_fetches_the_towns_from_the_users_index_once(folder, wheel):
    assert "Town12" not in town_files(None)
    assert "MIT licence" in install()
    assert sorted(path.name for path in folder.iterdir()) == ["CREDIT.txt", *FILE_NAMES]
    assert all(read_town(town_files(None)[town]) == read_town(RINGWAY) for town in CARLA_TOWNS)
    wheel.unlink()
    assert "already" in install()


def test_a_damaged_town_names_the_fix_which_mends_it(folder, wheel):
    install("--from", wheel)
    (folder / "Town12.xodr.gz").write_bytes(PACKED[:-100])
    with pytest.raises(InputError, match=r"damaged gzip file.*driveagent towns install"):
        read_town(town_files(None)["Town12"])
    install("--from", wheel)
    assert is_intact(folder)


def test_a_wheel_with_another_hash_installs_nothing(folder, wheel):
    with zipfile.ZipFile(wheel, "a") as archive:
        archive.writestr("more", "")
    with pytest.raises(InputError, match=r"not the wheel of py123d==0\.7\.0: its SHA-256"):
        install("--from", wheel)
    assert not any(folder.iterdir())


def test_an_index_without_the_wheel_gives_pips_words_and_the_other_way(folder, wheel):
    wheel.unlink()
    with pytest.raises(InputError, match=r"(?s)No matching distribution.*--from WHEEL"):
        install()


def test_having_no_pip_is_explained(folder, wheel, monkeypatch):
    monkeypatch.setattr(town_install, "find_spec", lambda name: None)
    monkeypatch.setenv("PATH", "")
    with pytest.raises(InputError, match=r"no pip.*--from WHEEL"):
        install()


def test_the_pinned_digest_is_that_of_the_public_towns(public_data):
    assert is_intact(public_data / "towns")


def test_maps_wins_over_the_installed_towns_and_a_plain_file_over_its_variants(folder, wheel, tmp_path):
    install("--from", wheel)
    for name in ("Town01.xodr", "Town01.xodr.gz", "Town01_Opt.xodr", "Town02.xodr.gz", "Town02_Opt.xodr"):
        (tmp_path / name).touch()
    found = town_files(tmp_path)
    assert [found[f"Town0{number}"] for number in (1, 2, 3)] == [
        tmp_path / "Town01.xodr",
        tmp_path / "Town02.xodr.gz",
        folder / "Town03.xodr.gz",
    ]


def test_packing_a_town_keeps_its_digest_from_the_cache_too(folder, tmp_path):
    (path := tmp_path / "Ringway.xodr.gz").write_bytes(PACKED)
    digests = {town_digest(each) for each in (RINGWAY, path, path)}
    assert digests == {hashlib.sha256(RINGWAY.read_bytes()).hexdigest()}


def test_the_size_limit_holds_on_the_unpacked_bytes(tmp_path, monkeypatch):
    monkeypatch.setattr(towns, "MAX_TOWN_BYTES", 2**20)
    (path := tmp_path / "Bomb.xodr.gz").write_bytes(gzip.compress(b" " * (2**20 + 1)))
    with pytest.raises(InputError, match="unpacks to more than the limit of 1 MiB"):
        read_town(path)


@pytest.mark.parametrize("command", ["run", "check"])
def test_a_command_that_lacks_one_of_carlas_towns_names_the_fix(command, tmp_path):
    routes = tmp_path / "routes.xml"
    routes.write_text((BUNDLED / "routes" / "demo.xml").read_text().replace("Gridford", "Town12"))
    done = CliRunner().invoke(app, [command, str(routes)])
    assert "driveagent towns install" in f"{done.output} {done.exception}"


def test_a_town_in_the_wrong_case_gets_its_spelling():
    assert towns.unknown_town("town10hd", ["Gridford"]).endswith("Did you mean Town10HD?")
