"""A driver that repeats a logged drive, and asks a policy again at some of its decisions."""

import math
from collections.abc import Collection, Sequence
from typing import NamedTuple

import carla

from driveagent_ros.core import frames
from driveagent_ros.core.clock import HISTORY_S, TICKS_PER_S
from driveagent_ros.core.frames import Vec
from driveagent_ros.core.messages import Control, Decision, EpisodeInfo, Frame
from driveagent_ros.episode.callback import EpisodeCallback
from driveagent_ros.episode.direct_driver import DirectDriver
from driveagent_ros.episode.driver import Driver
from driveagent_ros.episode.hosted_agent import FullControl
from driveagent_ros.runlog.schema import TickLine
from driveagent_ros.world.truth import BODIES

CONTROL_FIELDS = {"frame", "throttle", "steer", "brake", "hand_brake", "reverse", "manoeuvre"}
SAME_PLACE_M = 0.01
# Out of every sensor's range. A scenario would fail on an actor that had been destroyed.
AWAY_M = 2000.0


class Intervention(NamedTuple):
    """Turns the light that is nearest to a place green, or takes the nearest actor away."""

    frame: int
    is_light: bool
    position_m: Vec
    """A replay numbers its actors anew, so they are found by their places."""


class AskingDriver(Driver, EpisodeCallback):
    def __init__(
        self,
        client: carla.Client,
        ticks: Sequence[TickLine],
        asked: DirectDriver,
        frames: Collection[int],
        intervention: Intervention | None = None,
    ) -> None:
        self._client, self._ticks, self._asked = client, ticks, asked
        self._frames, self._intervention = frames, intervention
        profile, self.answers = asked.profile, dict[int, Decision]()
        """By frame. There is none where the replay has left the logged drive."""
        self._is_as_logged = True
        ages_s = range(HISTORY_S + 1 if profile.needs_history else 1)
        self._seen_frames = {frame - age_s * TICKS_PER_S for frame in frames for age_s in ages_s}
        # It measures only the frames that it needs, and so asks for them as a callback.
        needs_nothing = {"needs_views": False, "needs_history": False, "needs_depth": False, "reads": ()}
        self.profile = profile.model_copy(update=needs_nothing)

    def begin(self, briefing: EpisodeInfo) -> None:
        self._asked.begin(briefing)

    def will_want_views(self) -> bool:
        return self._asked.profile.needs_views

    def wants_views(self, frame: int) -> bool:
        return self._asked.profile.needs_views and frame in self._seen_frames

    def wants_sensors(self, frame: int) -> Collection[str]:
        return self._asked.profile.sensor_ids if frame in (0, *self._frames) else ()

    def wants_truth(self, frame: int) -> bool:
        return self._asked.profile.needs_depth

    def before_tick(self, frame: int) -> None:
        if not (self._intervention and frame == self._intervention.frame):
            return
        _, is_light, position_m = self._intervention
        kinds = "traffic.traffic_light" if is_light else BODIES
        actor = min(
            (each for each in self._client.get_world().get_actors() if each.type_id.startswith(kinds)),
            key=lambda each: math.dist(frames.vector_from_carla(each.get_location()), position_m),
        )
        if is_light:
            actor.set_state(carla.TrafficLightState.Green)
        else:
            actor.set_simulate_physics(False)
            actor.set_location(actor.get_location() + carla.Location(z=AWAY_M))

    def step(self, frame: Frame) -> tuple[Control, None]:
        tick = frame.tick
        logged = self._ticks[min(tick.frame, len(self._ticks) - 1)]
        self._asked.remember(frame)
        # Taking away what the ego is touching moves the ego, so that tick is judged by the one before.
        if not (self._intervention and tick.frame == self._intervention.frame):
            self._is_as_logged = math.dist(tick.ego.position_m, logged.position_m) < SAME_PLACE_M
        if tick.frame in self._frames and self._is_as_logged:
            self.answers[tick.frame] = self._asked.ask(frame)
        return FullControl(episode=tick.episode, **logged.model_dump(include=CONTROL_FIELDS)), None
