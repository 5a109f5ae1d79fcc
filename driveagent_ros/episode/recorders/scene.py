"""Writes the scene around a drive to its folder."""

from pathlib import Path

from driveagent_ros.core.clock import TICKS_PER_S
from driveagent_ros.core.messages import EpisodeInfo
from driveagent_ros.episode.callback import EpisodeCallback, EpisodeResult, StepRecord
from driveagent_ros.runlog.paths import ACTORS, SCENE
from driveagent_ros.runlog.scene import SceneTick, pack
from driveagent_ros.runlog.writer import append


class SceneRecorder(EpisodeCallback):
    """It writes the actors once a simulated second, so a kill loses no more than that."""

    wants_scene = True

    def set_folder(self, route_folder: Path) -> None:
        self._dir = route_folder

    def begin(self, briefing: EpisodeInfo) -> None:
        self._ticks: list[tuple[int, SceneTick]] = []

    def observe(self, record: StepRecord) -> None:
        assert record.scene
        if record.scene.news:
            append(self._dir / SCENE, record.scene.news)
        self._ticks.append((record.frame.tick.frame, record.scene))
        if len(self._ticks) == TICKS_PER_S:
            self._write()

    def end(self, outcome: EpisodeResult) -> None:
        if self._ticks:
            self._write()

    def _write(self) -> None:
        with (self._dir / ACTORS).open("ab") as file:
            file.write(pack(self._ticks))
        self._ticks = []
