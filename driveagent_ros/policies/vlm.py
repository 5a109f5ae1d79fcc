"""The `vlm` policy: the agent, with V2V messages and the shared memory.

With both off it is the plain agent.
"""

import random

from driveagent_ros.agent import parser
from driveagent_ros.agent.agent import Agent
from driveagent_ros.core.messages import EpisodeInfo, Frame, PolicyInfo, Thought
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.team_context import Context
from driveagent_ros.team.companion import Talker
from driveagent_ros.team.context_builder import ContextBuilder
from driveagent_ros.team.perception import EgoPerception, watched_cameras
from driveagent_ros.team.tracker import Tracker
from driveagent_ros.tools.client import ToolClient
from driveagent_ros.tools.history import History


class VlmPolicy(Talker, Agent):
    """The agent in a team.

    Its answer serves three more ends at no further call: the description is its message, the prediction holds
    its neighbours' intentions, and the reasoning is what the memory keeps.
    """

    def __init__(self, settings: PolicySettings, tool_client: ToolClient) -> None:
        Agent.__init__(self, settings, tool_client)
        self._tool_client = tool_client
        self._watched = watched_cameras(self.rig, settings.watch)
        self._perception: EgoPerception | None = None

    def profile(self) -> PolicyInfo:
        profile = super().profile()
        if not (self.radio or self.memory):
            return profile
        self._perception = EgoPerception(self._tool_client, self._watched)
        offer = self._perception.offer
        update: dict[str, object] = {"tools": tuple(dict.fromkeys([*profile.tools, offer]))}
        if offer.privileged:
            privileged = tuple(dict.fromkeys([*profile.privileged, offer.name]))
            update |= {"needs_truth": True, "needs_depth": True, "privileged": privileged}
        return profile.model_copy(update=update)

    def begin(self, briefing: EpisodeInfo) -> None:
        Agent.begin(self, briefing)
        if self._perception:
            self._context_builder, self._tracker = (
                ContextBuilder(briefing, self.radio, self.memory),
                Tracker(),
            )

    def decide(self, frame: Frame) -> Thought:
        if not self._perception:
            return self.decide_with(frame, None)
        seen_ego = self._tracker.update(frame.tick, self._perception.detect(frame))
        _, context = self._context_builder.before(frame.tick, seen_ego)
        thought = self.decide_with(frame, context)
        draft, guess = (parser.read_section(thought.text, name) for name in ("description", "prediction"))
        context = self._context_builder.after(frame.tick, context, thought.plan, draft)
        context = context.model_copy(update={"intentions": (guess,) if guess else ()})
        return thought.model_copy(update={"context": context})

    def correct(self, frame: Frame, context: Context) -> Thought:
        rng = random.Random(f"{self.settings.seed} {frame.tick.frame} {context.hindsight}")
        return self._for_controller(self.think(frame, History(), rng, context)[0])
