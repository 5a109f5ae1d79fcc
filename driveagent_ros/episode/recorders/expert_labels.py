"""`--lessons`: stores what the cameras saw, with what the expert would have done."""

import math
import random
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from driveagent_ros.core import pictures
from driveagent_ros.core.clock import ticks
from driveagent_ros.core.messages import Detection, EpisodeInfo, Frame, Tick
from driveagent_ros.core.rig import DEFAULT_CAMERAS
from driveagent_ros.core.settings import Settings
from driveagent_ros.episode.callback import EpisodeCallback, StepRecord
from driveagent_ros.policies.expert.labeller import ExpertLabeller
from driveagent_ros.policies.expert.prediction import speed_of
from driveagent_ros.runlog.lessons import LESSONS, Lesson, Sighting
from driveagent_ros.tools import depth, detection
from driveagent_ros.tools.ground_truth_detection import SEEN_PX, box_of, pixels_seen

# A car that stands would store one image again and again.
NEW_PLACE_M, NEW_TIME_S = 1.5, 1.0
LONG_WAIT_S, LONG_WAIT_PERIOD_S = 12.0, 4.0
QUALITY = 90


class LessonRecorder(EpisodeCallback):
    def __init__(self, settings: Settings) -> None:
        self._settings = settings
        self._period = ticks(settings.decide_every)

    def set_folder(self, route_folder: Path) -> None:
        self._dir = route_folder

    def begin(self, briefing: EpisodeInfo) -> None:
        self._teacher = ExpertLabeller(self._settings)
        self._teacher.begin(briefing)
        self._rng = random.Random(f"{briefing.seed} {briefing.route_id}")
        self._stored: Tick | None = None
        self._moved_s = 0.0
        self._is_new = True
        (self._dir / "lessons").mkdir(parents=True)
        (self._dir / LESSONS).touch()

    def wants_truth(self, frame: int) -> bool:
        return True

    def will_want_views(self) -> bool:
        return True

    def wants_views(self, frame: int) -> bool:
        return self._is_new and frame % self._period == 0

    def observe(self, record: StepRecord) -> None:
        frame, tick = record.frame, record.frame.tick
        if frame.truth and frame.views and frame.depths and self._is_new:
            self._store(record)
        elif frame.truth:
            self._teacher.advise(frame)
        if tick.ego.speed_mps > 1:
            self._moved_s = tick.time_s
        if last := self._stored:
            period_s = NEW_TIME_S if tick.time_s - self._moved_s < LONG_WAIT_S else LONG_WAIT_PERIOD_S
            has_moved = math.dist(last.ego.position_m, tick.ego.position_m) > NEW_PLACE_M
            self._is_new = has_moved or tick.time_s - last.time_s > period_s - 0.1

    def _store(self, record: StepRecord) -> None:
        frame, tick = record.frame, record.frame.tick
        files = {view: f"lessons/{tick.frame:05d}_{view}.jpg" for view in frame.views}
        for view, picture in frame.views.items():
            (self._dir / files[view]).write_bytes(pictures.encode(picture, ".jpg", QUALITY))
        depth_file, nearness = f"lessons/{tick.frame:05d}_depth.jpg", depth.inverse(frame.depths["front"])
        (self._dir / depth_file).write_bytes(pictures.encode(depth.colour(nearness), ".jpg", QUALITY))
        decision = record.decision if record.decision and record.decision.frame == tick.frame else None
        lesson = Lesson(
            tick=tick,
            views=files,
            sightings=tuple(sightings(frame)),
            advice=tuple(self._teacher.advise(frame, self._other_speeds_mps(tick))),
            driven=decision.plan if decision else None,
            context=decision.context if decision else None,
            lane=self._teacher.own_lane(tick),
            front_depth=depth_file,
        )
        with (self._dir / LESSONS).open("a", encoding="utf-8") as log:
            log.write(lesson.model_dump_json() + "\n")
        self._stored = tick

    def _other_speeds_mps(self, tick: Tick) -> list[float]:
        """The speeds at which the expert is asked too: standing, slow, medium and fast."""
        limit_mps, between = tick.ego.speed_limit_mps, self._rng.uniform
        fast_mps = min(between(0.55, 1.15), 1.0) * limit_mps
        return [0.0, between(0.1, 3.5), between(3.0, max(0.6 * limit_mps, 4.0)), fast_mps]


def sightings(frame: Frame) -> Iterator[Sighting]:
    """The actors and signals that each view shows, found from its depth image."""
    truth = frame.truth
    assert truth is not None
    for actor in (*truth.actors, *truth.signals):
        box = box_of(actor, truth.ego)
        corners_ego_m = detection.corners_ego_m(box)
        label = f"{truth.lights[actor.id]} light" if actor.label == "traffic light" else actor.label
        for view, depth_m in frame.depths.items():
            camera = DEFAULT_CAMERAS[view]
            corners_m = camera.to_optical(corners_ego_m)
            if corners_m[:, 2].max() < detection.NEAR_M:
                continue
            corners_m[:, 2] = np.maximum(corners_m[:, 2], detection.NEAR_M)
            size_px = depth_m.shape[1], depth_m.shape[0]
            shares = (detection.to_pixels(corners_m, camera, size_px) / size_px).clip(0, 1)
            low, high = shares.min(axis=0), shares.max(axis=0)
            if (high > low).all() and pixels_seen(box, camera, depth_m, (*low, *high)) >= SEEN_PX:
                yield Sighting(
                    id=actor.id,
                    label=label,
                    view=view,
                    box=np.r_[low, high].round(4).tolist(),
                    distance_m=round(math.hypot(*box.centre_ego_m[:2]), 1),
                    speed_mps=round(speed_of(actor), 1),
                    body=_rounded(box),
                    beacons=actor.beacons,
                )


def _rounded(box: Detection) -> Detection:
    numbers = box.model_dump(exclude={"label"})
    return Detection(label=box.label, **{name: np.round(each, 2).tolist() for name, each in numbers.items()})
