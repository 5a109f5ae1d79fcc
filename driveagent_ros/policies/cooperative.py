"""The agent, with what it remembers and is told. With messages and memory off it is the plain agent."""

import random

from driveagent_ros.agent import parser
from driveagent_ros.agent.agent import Agent
from driveagent_ros.core.messages import Briefing, Context, Frame, Profile, Thought
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.team.companion import Companion, Talker
from driveagent_ros.team.lookout import Lookout, Tracker
from driveagent_ros.tools.history import History
from driveagent_ros.tools.workshop import Workshop


class Cooperative(Talker, Agent):
    """Its answer serves three more ends at no further call: the description is its message, the
    prediction holds its neighbours' intentions, and the reasoning is what the memory keeps."""

    def __init__(self, settings: PolicySettings, workshop: Workshop) -> None:
        Agent.__init__(self, settings, workshop)
        self._workshop = workshop
        self._lookout: Lookout | None = None

    def profile(self) -> Profile:
        profile = super().profile()
        if not (self.radio or self.memory):
            return profile
        self._lookout = Lookout(self._workshop, self.settings.watch.split(","))
        offer = self._lookout.offer
        update: dict[str, object] = {"tools": tuple(dict.fromkeys([*profile.tools, offer]))}
        if offer.privileged:
            privileged = tuple(dict.fromkeys([*profile.privileged, offer.name]))
            update |= {"needs_truth": True, "needs_depth": True, "privileged": privileged}
        return profile.model_copy(update=update)

    def begin(self, briefing: Briefing) -> None:
        Agent.begin(self, briefing)
        if self._lookout:
            self._companion, self._tracker = Companion(briefing, self.radio, self.memory), Tracker()

    def decide(self, frame: Frame) -> Thought:
        if not self._lookout:
            return self.decide_with(frame, None)
        seen_ego = self._tracker.update(frame.tick, self._lookout.detect(frame))
        _, context = self._companion.before(frame.tick, seen_ego)
        thought = self.decide_with(frame, context)
        draft, guess = (parser.read_section(thought.text, name) for name in ("description", "prediction"))
        context = self._companion.after(frame.tick, context, thought.plan, draft)
        context = context.model_copy(update={"intentions": (guess,) if guess else ()})
        return thought.model_copy(update={"context": context})

    def correct(self, frame: Frame, context: Context) -> Thought:
        chance = random.Random(f"{self.settings.seed} {frame.tick.frame} {context.hindsight}")
        return self.think(frame, History(), chance, context)[0]
