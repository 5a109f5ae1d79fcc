"""The lower baseline: a policy that follows navigation at the speed limit and looks at nothing."""

from driveagent_ros.core.actions import STEP_S, STEPS, Speed, make_plan, without_sprint
from driveagent_ros.core.lanes import LaneMap
from driveagent_ros.core.messages import EpisodeInfo, Frame, Thought
from driveagent_ros.core.policy import Policy
from driveagent_ros.policies.directions import directions, lane_change


class Blind(Policy):
    def begin(self, briefing: EpisodeInfo) -> None:
        self._lanes = LaneMap(briefing.lanes)

    def decide(self, frame: Frame) -> Thought:
        tick = frame.tick
        travelled_m = [tick.ego.speed_mps * STEP_S * step for step in range(STEPS)]
        ways = directions(tick, self._lanes, travelled_m, lane_change(tick, self._lanes))
        plan = make_plan(without_sprint([Speed.ACCELERATE] * STEPS), ways)
        return Thought(plan=plan, text=f"Navigation says: {tick.navigation.text}.")
