"""Reasoning traces that a teacher model writes, filtered by rules."""

import re
import unicodedata
from collections.abc import Mapping

from driveagent_ros.agent.backend import ModelError, Part, Request, Turn
from driveagent_ros.agent.backends.chat_client import ContentFiltered
from driveagent_ros.agent.backends.remote_model import connect
from driveagent_ros.agent.dialect import SECTIONS
from driveagent_ros.agent.grammar import MAX_WORDS, WORD
from driveagent_ros.core import pictures
from driveagent_ros.core.errors import RunError
from driveagent_ros.core.messages import Tick
from driveagent_ros.core.rig import RgbImage
from driveagent_ros.learning.data.samples import Answer, ReasoningTrace

MAX_SENTENCES = 3
SENTENCE = re.compile(rf"{WORD}( {WORD}){{2,{MAX_WORDS - 1}}}\.")
# A model is never told these things, so it must not learn to speak of them.
LEAK = re.compile(r"\b(ground[ -]truth|labels?|expert|notes?|(given|provided|correct) (plan|answer))\b", re.I)
COLOUR = re.compile(r"\b(red|yellow|green) (?:traffic )?light|light is (red|yellow|green)", re.I)
TASK = """Navigation: {navigation}. Speed: {speed_kmh:.0f} km/h.
Notes on the scene, which are true: {notes}
The car's next four steps, of 2 s each: {plan}.
Write what its driver thinks before deciding so, as if from the pictures alone. Use one to three short
sentences in each section, and do not speak of the notes or the steps.
<description>...</description>
<reasoning>...</reasoning>
<prediction>...</prediction>"""


class ModelTraceWriter:
    """Has a teacher model reword the rule-based reasoning traces."""

    def __init__(self, url: str, model: str | None) -> None:
        self._server = connect("teacher", url, model)
        self.name = f"the model {self._server.details['served_model']}"

    def rewrite(
        self, tick: Tick, views: Mapping[str, RgbImage], answer: Answer, seed: int
    ) -> ReasoningTrace | None:
        """Returns the teacher's trace, or None if its words fail a rule or its server withholds them."""
        parts: list[Part] = []
        for name, image in views.items():
            size_px = self._server.fit(pictures.size_px(image), name == "front")
            parts += [f"{name}:", pictures.resize(image, size_px)]
        task = TASK.format(
            navigation=tick.navigation.text,
            speed_kmh=answer.speed_mps * 3.6,
            notes=f"{answer.trace.description} {answer.trace.reasoning}",
            plan="; ".join(map(str, answer.plan)),
        )
        try:
            return clean(self._server.reply(Request([Turn("user", [*parts, task])], "", seed)), answer.trace)
        except ContentFiltered:  # It would be withheld again, so the command could never go on.
            return None
        except ModelError as error:
            raise RunError(f"The teacher failed: {error}. The same command goes on from here.") from error


def clean(reply: str, facts: ReasoningTrace) -> ReasoningTrace | None:
    """Keeps the sentences that the answer's grammar allows, and that neither leak the label nor get a light's
    colour wrong.
    """
    reply = unicodedata.normalize("NFKC", reply).replace("\u2019", "'")
    colours = _colours(facts.description)
    sections = {}
    for name in SECTIONS:
        found = re.search(f"<{name}>(.*?)</{name}>", reply, re.S | re.I)
        text = " ".join(re.sub(r"[*_`#]", "", found[1] if found else "").split())
        kept = [
            each for each in re.split(r"(?<=\.) ", text) if SENTENCE.fullmatch(each) and not LEAK.search(each)
        ]
        sections[name] = " ".join(kept[:MAX_SENTENCES])
    is_wrong = colours and _colours(sections["description"]) - colours
    return ReasoningTrace(**sections) if all(sections.values()) and not is_wrong else None


def _colours(text: str) -> set[str]:
    return {"".join(groups).lower() for groups in COLOUR.findall(text)}
