"""The lane map that is kept in the user's cache."""

import carla

from driveagent_ros.core.towns import BUNDLED, read_town
from driveagent_ros.world import lanes


def test_a_town_is_sampled_once_until_its_file_changes(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    xodr = read_town(BUNDLED / "towns/Hillcrest.xodr")
    roads, wider = (carla.Map("Hillcrest", text) for text in (xodr, xodr.replace(' a="3.5', ' a="3.6')))
    sampled, sampled_wider = lanes.read_lanes(roads), lanes.read_lanes(wider)
    assert lanes.cached_lanes(roads) == sampled != sampled_wider == lanes.cached_lanes(wider)
    monkeypatch.delattr(lanes, "read_lanes")
    assert lanes.cached_lanes(roads) == sampled
