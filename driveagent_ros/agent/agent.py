"""DriveAgent-R1's reasoning loop: it prompts the model, runs the tools that it calls, and reads its plan."""

import random
from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from driveagent_ros.agent import parser
from driveagent_ros.agent.backend import Backend, Request, Turn, Usage
from driveagent_ros.agent.backends import load_backend
from driveagent_ros.agent.boxes import ThousandthsToolClient
from driveagent_ros.agent.dialect import SECTIONS, TAGS
from driveagent_ros.agent.grammar import Grammar, TurnGrammar
from driveagent_ros.agent.prompt import Prompt, as_text
from driveagent_ros.agent.state_features import state_features_of
from driveagent_ros.agent.templates import BUNDLED, template_digests
from driveagent_ros.core import pictures
from driveagent_ros.core.actions import Plan, Speed, make_plan, without_sprint
from driveagent_ros.core.errors import InputError
from driveagent_ros.core.image_source import ImageSource, with_source
from driveagent_ros.core.messages import EpisodeInfo, Frame, Mode, PolicyInfo, Thought
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.rig import DEFAULT_CAMERAS, RgbImage
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.stopwatch import Stopwatch
from driveagent_ros.core.team_context import Context
from driveagent_ros.tools.client import ToolClient
from driveagent_ros.tools.history import History
from driveagent_ros.tools.roi import RoI, RoIInThousandths
from driveagent_ros.tools.tool import for_rig
from driveagent_ros.tools.toolbox import Toolbox, ToolSession

MAX_TURN_CHARACTERS = 20_000
MAX_REASONING_CHARACTERS = 100_000
GREY = 128
OTHER_CAMERAS = "The adapter was trained on the six default cameras, and this rig has others."


class Agent(Policy):
    """The policy that drives with a vision-language model."""

    needs_views = True

    def __init__(
        self, settings: PolicySettings, tool_client: ToolClient, backend: Backend | None = None
    ) -> None:
        super().__init__(settings)
        self.rig = read_rig(settings.rig)
        if not (front_view := self.rig.front_view):
            raise InputError(f"The vlm policy needs an RGB camera, and {settings.rig} has none.")
        self._backend = backend or load_backend(settings)
        self._box_unit = self._backend.box_unit if settings.roi_boxes == "auto" else settings.roi_boxes
        if self._box_unit == "thousandths":
            tool_client = ThousandthsToolClient(tool_client)
        self._toolbox = None if settings.mode == "text" else Toolbox(settings, tool_client, self.rig)
        self._history = History()
        self._route_id, self._seed, self._last_answer = "", settings.seed, ""
        tools = list(self._toolbox.tools.values()) if self._toolbox else []
        if self._box_unit == "thousandths":
            tools = [for_rig(RoIInThousandths, self.rig) if issubclass(tool, RoI) else tool for tool in tools]
        modes: list[Mode] = ["text", "tool"] if settings.mode == "adaptive" else [settings.mode]
        tags = TAGS[settings.dialect]
        sentences, has_trajectory = (
            settings.max_sentences or self._backend.max_sentences,
            settings.output == "trajectory",
        )
        if has_trajectory and self._backend.prompt and not settings.prompt:
            raise InputError(
                "This model, like the bundled driver, was trained on a prompt that asks for meta-actions. "
                "For --output trajectory, give another --model, or a --prompt."
            )
        self._grammar = Grammar(tags, modes, tools, sentences, has_trajectory=has_trajectory)
        self._high_res_views = settings.dialect == "repository"
        sizes_px = {
            view: self._backend.fit(camera.size_px, self._high_res_views)
            for view, camera in self.rig.cameras.items()
        }
        constants = {
            "tools": tools,
            "modes": modes,
            "tags": tags,
            "output": settings.output,
            "box_unit": self._box_unit,
            "max_tool_calls": settings.max_tool_calls,
            "view_size": sizes_px[front_view],
            "view_sizes": sizes_px,
        }
        template = settings.prompt or self._backend.prompt or BUNDLED / f"{settings.dialect}.jinja"
        self.prompt = Prompt(template, constants, self.rig)
        self._prompt_digests = template_digests(template)
        turns, first = self.prompt.dry_run(self._grey_view), TurnGrammar(self._grammar)
        self._backend.start(Request(turns, first.lark(), settings.seed, turn_grammar=first))

    def _grey_view(self, view: str, high_res: bool) -> RgbImage:
        width_px, height_px = self._backend.fit(self.rig.cameras[view].size_px, high_res)
        return np.full((height_px, width_px, 3), GREY, np.uint8)

    def profile(self) -> PolicyInfo:
        offers = self._toolbox.offers if self._toolbox else ()
        privileged = tuple(offer.name for offer in offers if offer.privileged)
        details = self._backend.details | {"max_sentences": str(self._grammar.max_sentences)}
        if self._toolbox:
            details["roi_boxes"] = self._box_unit
        is_untrained = self._backend.prompt and self.rig.cameras != DEFAULT_CAMERAS
        return PolicyInfo(
            policy=self.settings.policy,
            details=details,
            needs_views=True,
            needs_history=bool(self._toolbox),
            needs_truth=bool(privileged),
            needs_depth=bool(privileged),
            privileged=privileged,
            tools=offers,
            caveats=(*self._backend.caveats, *([OTHER_CAMERAS] if is_untrained else [])),
            sha256=self._prompt_digests,
        )

    def begin(self, briefing: EpisodeInfo) -> None:
        self._route_id, self._seed = briefing.route_id, briefing.seed
        self._last_answer = ""

    def remember(self, stamp_ns: int, view: str, image: RgbImage) -> None:
        if self._toolbox:
            self._history.add(stamp_ns, view, image)

    def decide(self, frame: Frame) -> Thought:
        return self.decide_with(frame, None)

    def decide_with(self, frame: Frame, context: Context | None) -> Thought:
        rng = random.Random(f"{self._seed} {self._route_id} {frame.tick.frame}")
        thought, _ = self.think(frame, self._history.frozen(), rng, context, self._last_answer)
        self._last_answer = thought.text
        return self._for_controller(thought)

    def _for_controller(self, thought: Thought) -> Thought:
        """The thought with no sprint in its plan, if the model cannot have meant one."""
        if self._backend.knows_sprints or not thought.plan:
            return thought
        speeds = without_sprint([step.speed for step in thought.plan])
        plan = make_plan(speeds, [step.direction for step in thought.plan])
        return thought.model_copy(update={"plan": plan})

    def think(
        self,
        frame: Frame,
        history: History,
        rng: random.Random,
        context: Context | None = None,
        draft_answer: str = "",
        session: ToolSession | None = None,
    ) -> tuple[Thought, list[Turn]]:
        """Makes one decision, and returns it with the whole conversation.

        It changes nothing in the agent, so threads may share one. `draft_answer` speeds up decoding. A
        `session` takes the place of the usual one, on this frame and history.
        """
        stopwatch, usage = Stopwatch(), Usage()
        session = session or self.tool_session(frame, history)

        def show(view: str, high_res: bool) -> RgbImage:
            size_px = self._backend.fit(pictures.size_px(frame.views[view]), high_res)
            if session:
                session.seen_px[view] = size_px
            return with_source(
                pictures.resize(frame.views[view], size_px), ImageSource(self.rig.cameras[view])
            )

        with stopwatch.part("prompt"):
            turns = self.prompt.opening(frame.tick, show, context)
        said: list[str] = []
        plan: Plan | None = None
        trajectory = problem = None
        try:
            request = partial(
                Request,
                stopwatch=stopwatch,
                usage=usage,
                state_features=state_features_of(frame.tick),
                likely=draft_answer,
            )
            last = self._converse(turns, said, session, self._grammar_for(context), rng, request)
            if self._grammar.has_trajectory:
                trajectory = parser.read_trajectory(last, usage.is_cut_off)
            else:
                plan = parser.read_plan(last, usage.is_cut_off)
        except parser.NoPlan as error:
            problem = str(error)
        text = " ".join(said)
        calls = tuple(session.calls) if session else ()
        thought = Thought(
            plan=plan,
            trajectory=trajectory,
            mode="tool" if calls else parser.read_mode(text) or "text",
            text=text,
            tool_calls=calls,
            problem=problem,
            time_by_part_s={part: round(seconds, 4) for part, seconds in stopwatch.seconds.items()},
            reasoning=_for_log("\n\n".join(usage.reasoning), MAX_REASONING_CHARACTERS),
            prompt=as_text(turns).encode(errors="replace").decode(),
            tokens=dict(usage.tokens),
            retries=usage.retries,
            retry_s=round(usage.retry_s, 4),
        )
        return thought, turns

    def tool_session(self, frame: Frame, history: History) -> ToolSession | None:
        """None in text mode."""
        return ToolSession(self._toolbox, frame, history, self._fit) if self._toolbox else None

    def _grammar_for(self, context: Context | None) -> Grammar:
        """Forbids the first speeds that have failed, since a small model would give the same plan again,
        whatever it is told.
        """
        if not (context and context.hindsight):
            return self._grammar
        tried = {plan[0].speed for plan in context.hindsight.failed}
        return replace(self._grammar, first_speeds=[speed for speed in Speed if speed not in tried])

    def _fit(self, size_px: tuple[int, int], high_res: bool) -> tuple[int, int]:
        return self._backend.fit(size_px, high_res or self._high_res_views)

    def _converse(
        self,
        turns: list[Turn],
        said: list[str],
        session: ToolSession | None,
        rules: Grammar,
        rng: random.Random,
        make_request: Callable[..., Request],
    ) -> str:
        """Alternates the model's turns and tool calls, and returns the last reply in full."""
        grammar, limit = TurnGrammar(rules), self.settings.max_tool_calls
        while True:
            request = make_request(tuple(turns), grammar.lark(), rng.getrandbits(31), turn_grammar=grammar)
            reply = self._backend.reply(request)
            said.append(_for_log(reply, MAX_TURN_CHARACTERS))
            turns.append(Turn("assistant", [said[-1]]))
            if (call := parser.read_call(reply)) is None:
                return reply
            if session is None:
                raise parser.NoPlan("the model called a tool in text mode")
            if len(session.calls) == limit:
                raise parser.NoPlan(f"the model called more than {limit} tools")
            with request.stopwatch.part("tools"):
                result = self.prompt.tool_result(len(session.calls) + 1, *session.call(*call))
            turns.append(result)
            section = parser.last_section(" ".join(said)) or SECTIONS[0]
            grammar = TurnGrammar(rules, section, len(session.calls) < limit)


def _for_log(text: str, max_characters: int) -> str:
    """Shortens a text for the log. A long text loses its middle, since its end holds the plan."""
    if len(text) > max_characters:
        text = f"{text[: max_characters // 2]} [...] {text[-max_characters // 2 :]}"
    # A server can send half of a surrogate pair, which no log could hold.
    return text.encode(errors="replace").decode().strip()
