"""DriveAgent-R1's rewards, and a group's advantages. docs/reference/training.md gives the formulas."""

import math
import re
from collections import Counter
from collections.abc import Sequence
from statistics import fmean, pstdev
from typing import Literal

from driveagent_ros.agent import parser
from driveagent_ros.agent.dialect import MODES, SECTIONS
from driveagent_ros.core.actions import Plan
from driveagent_ros.core.messages import Thought, ToolCall

SPEED_WEIGHT, DIRECTION_WEIGHT, FORMAT_WEIGHT = 0.7, 0.3, 0.2
GAP_COST = 0.6
TOOL_LIMIT, CALL_COST = 0.2, 0.125
DEVIATION_FLOOR = 1e-4
BLOCK = re.compile(rf"<({'|'.join(MODES)})>(.*?)</\1>\s*<meta actions>.*?</meta actions>", re.S)
ToolReward = Literal["contrast", "window"]


def similarity(predicted: Sequence[object], true: Sequence[object]) -> float:
    """Returns 1 minus the edit distance per true token. Gaps at the start cost 1, as the authors' do."""
    row = [float(column) for column in range(len(true) + 1)]
    for number, token in enumerate(predicted, start=1):
        above, row = row, [float(number)]
        for column, wanted in enumerate(true):
            row.append(
                min(above[column] + (token != wanted), above[column + 1] + GAP_COST, row[-1] + GAP_COST)
            )
    return 1 - row[-1] / len(true)


def accuracy(plan: Plan | None, label: Plan) -> float:
    if plan is None:
        return 0.0
    speeds, directions = (similarity([s[part] for s in plan], [s[part] for s in label]) for part in (0, 1))
    return SPEED_WEIGHT * speeds + DIRECTION_WEIGHT * directions


def format_reward(text: str) -> float:
    if not (block := BLOCK.search(text)):
        return 0.0
    return 0.4 + 0.2 * sum(bool(re.search(f"<{name}>.*?</{name}>", block[2], re.S)) for name in SECTIONS)


def tool_terms(
    group: Sequence[Thought],
    accuracies: Sequence[float],
    kind: ToolReward | None,
    progress: float = 1.0,
    call_cost: float = CALL_COST,
) -> list[float]:
    """Returns each rollout's tool reward.

    `kind` is None where the mode was forced. `progress` runs from 0 to 1 over the stage.
    """
    call_free = [score for thought, score in zip(group, accuracies, strict=True) if not thought.tool_calls]
    terms = []
    for thought, score in zip(group, accuracies, strict=True):
        mode, calls = parser.read_mode(thought.text), thought.tool_calls
        if (mode and (mode == "tool") != bool(calls)) or (kind and not mode):
            terms.append(-TOOL_LIMIT)
        elif not (kind and calls):
            terms.append(0.0)
        elif kind == "window":
            gain = score - fmean(call_free) if call_free else 0.0
            terms.append(min(max(gain, TOOL_LIMIT * (1 - 2 * progress)), TOOL_LIMIT))
        else:
            gain = score - fmean(call_free) - call_cost * len(calls) if call_free else 0.0
            gain *= fmean(map(call_quality, calls)) if gain > 0 else 1
            terms.append(min(max(gain, -TOOL_LIMIT), TOOL_LIMIT))
    return terms


def call_quality(call: ToolCall) -> float:
    """Scores a tool call.

    The grammar lets through only calls that parse, with a known name and known arguments.
    """
    return 0.6 if call.failed else 1.0


def rarities(plans: Sequence[Plan | None]) -> list[float]:
    """Returns each plan's mean surprisal, by the frequency of its tokens in all these plans."""
    tokens = [[(n, token) for n, step in enumerate(plan or ()) for token in step] for plan in plans]
    counts, total = Counter(token for each in tokens for token in each), sum(map(bool, tokens))
    return [fmean(-math.log(counts[token] / total) for token in each) if each else 0.0 for each in tokens]


def rewards(
    groups: Sequence[Sequence[Thought]],
    labels: Sequence[Plan],
    kind: ToolReward | None,
    progress: float,
    rarity_weight: float,
    call_cost: float = CALL_COST,
) -> list[list[float]]:
    rarity = iter(rarities([thought.plan for group in groups for thought in group]))
    found = []
    for group, label in zip(groups, labels, strict=True):
        scores = [accuracy(thought.plan, label) for thought in group]
        parts = zip(group, scores, tool_terms(group, scores, kind, progress, call_cost), strict=True)
        found.append(
            [
                score
                + FORMAT_WEIGHT * format_reward(thought.text)
                + term
                + rarity_weight * score * next(rarity)
                for thought, score, term in parts
            ]
        )
    return found


def advantages(group: Sequence[float], scales: bool = True) -> list[float]:
    """Compares the rewards over the whole group, so that its two modes compete.

    Scaling makes the cost of a needless call count for as much as a plan that a call has saved.
    """
    mean, scale = fmean(group), pstdev(group) + DEVIATION_FLOOR if scales else 1.0
    return [(reward - mean) / scale for reward in group]
