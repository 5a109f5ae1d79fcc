"""Finds the one plan in an answer, however a chat model lays it out. In doubt there is none."""

import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from driveagent_ros.agent.dialect import MODES, SECTIONS
from driveagent_ros.core.actions import STEPS, Direction, Plan, Speed, make_plan

NO_PLAN = "the answer has no <meta actions>"
BAD_STEP = "a step of the plan is not a speed and a direction"
BAD_NUMBERS = "the plan's steps are not numbered or timed in order"
HEDGED = "the plan has an alternative, a condition or a negation"
TWO_PLANS = "the answer holds different plans"

# Only words with one meaning. "Brake" may be either of two speeds, and "keep left" need not be a turn.
_SPELLINGS: dict[Speed | Direction, str] = {
    Speed.ACCELERATE: "accelerat(?:e|ing|ion)|speed~up|increase~speed",
    Speed.KEEP: "(?:keep|maintain|hold)(?:ing)?~(?:the~)?(?:current~|constant~|same~)?speed|constant~speed"
    r"|cruise|(?:keep|maintain)(?=[ *]*[\"',|])",
    Speed.DECELERATE: "decelerat(?:e|ing|ion)|slow~down|(?:reduce|decrease)~speed",
    Speed.STOP: "(?:come~to~a~)?(?:full~|complete~)?(?:stop|halt)|(?:remain|stay)~stopped",
    Direction.STRAIGHT: "(?:(?:go|going|continue|keep|drive|move|proceed)~)?(?:straight(?:~ahead)?|forward)"
    "|(?:follow|keep|stay~in)~(?:the~)?lane",
    Direction.LEFT: "left~turn|(?:turn(?:ing)?~|go~)?left",
    Direction.RIGHT: "right~turn|(?:turn(?:ing)?~|go~)?right",
}
_ACTIONS = {token.name: token for token in _SPELLINGS}
_ACTION = re.compile(
    "(?<![a-z])(?:{})(?![a-z])".format(
        "|".join(
            f"(?P<{token.name}>{words.replace('~', '[ _-]{0,3}')})" for token, words in _SPELLINGS.items()
        )
    )
)
_SECONDS = r" ?(?:seconds?|secs?|s)\b"
_NUMBER = re.compile(
    rf"(?P<span>\d(?:\.0)?(?:{_SECONDS})? ?(?:-|to) ?\d(?:\.0)?(?:{_SECONDS})?)"
    rf"|(?P<key>t|time|start|end|duration)(?:_s)?[\"':=+ ]{{1,5}}\d(?:\.0)?(?:{_SECONDS})?"
    rf"|(?P<seconds>\d(?:\.0)?{_SECONDS})|(?P<ordinal>\d+)"
)
_COUNTS = ("1234", "0123")
_TIMES = ("0246", "2468", "2222")
_NUMBERING = {"span": ("02244668",), "ordinal": _COUNTS}
# Words and marks that only lay a list out. Quotes, brackets and line ends also part its steps.
_LAYOUT = re.compile(
    r"(?:meta[ _-]?actions?|actions?|plan|steps?|speeds?|directions?|longitudinal|lateral|time|seconds|s"
    r"|and|then|json|python|yaml|text|plaintext)(?![a-z])|</?[a-z_]{1,20}>|[-=]{1,3}>|[^\w?!~<>❌✗✘]|_"
)
_PARTING = re.compile(r"[\"'\n;\[\]{}]")
_REMARK = re.compile(
    r"[ *]*\([^()\n]*\)|[ *\"',\]]*(?:#|//| -+ |: |\. )[^\n]{0,200}(?![^\n])|[ *]*\|[^|\n]*(?=\|)"
    r"|[\",\s]*\"(?:reason|reasoning|explanation|rationale|comment|note)\": *\"[^\"\n]*\""
)
_HEDGE = re.compile(
    r"\b(?:or|if|unless|not|cannot|never|either|else|otherwise|maybe|perhaps|possibly|could|might|instead"
    r"|alternativ\w+|depending|wrong|rejected)\b|n't\b|\bno\W*$|\?|~~"
)
_NOT_MEANT = re.compile(r"\b(?:avoid|example|e\.g|format|previous|last plan|draft|option|bad|unsafe)\b")
_SECOND_THOUGHT = re.compile(
    r"\W*(?:or|unless|otherwise|alternatively|actually|wait|but|however|no[,.]|(?:only )?if(?! you))(?!\w)"
)
_ALTERNATIVE = re.compile(r"\W*(?:or|unless|alternatively)\b")
_ELLIPSIS = re.compile(r"\.\.\.|…")
_NAME = r"meta[ _-]?actions?"
_OPEN = rf"[<\[] ?{_NAME} ?[>\]]"
_TAGGED = re.compile(rf"{_OPEN}((?:(?!{_OPEN}).)*?)[<\[] ?/ ?{_NAME} ?[>\]]", re.S)
_LABEL = re.compile(rf"{_NAME}(?:\W|json|python)*$")
_TAG = re.compile(r"<(?!/?(?:step|action|speed|direction|li)>)/?[a-z_ -]{1,20}>")
_BLOCKS = "|".join([*MODES, *SECTIONS])
_THOUGHTS = re.compile(rf"<({_BLOCKS})>(?:(?!<\1>).)*?</\1>", re.S)
_ITEM = re.compile(r" ?(?:[-*+•] |\W{0,5}(?:step ?)?\d\W|\|)")
_HEADING = re.compile(r"\W{0,9}(?:meta[ _-]?actions?|actions|plan)\W*")
_MARKS = str.maketrans("\u2018\u2019\u201c\u201d\u2013\u2014\uff0c\u00a0\t\r", "''\"\"--,   ")


class NoPlan(Exception):
    """Says what is wrong with the answer, in one of a few fixed phrases."""


class _Action(NamedTuple):
    token: Speed | Direction
    group: int
    """Actions with no quote, bracket or line end between them share a group."""


class _Candidate(NamedTuple):
    start: int
    reading: Plan | str
    """The plan, or why it is none."""
    is_labelled: bool


def find_plan(answer: str, is_cut_off: bool = False) -> Plan:
    """Returns the plan, or raises NoPlan.

    `answer` is without a reasoning model's thinking. One that was cut off needs a closed plan.
    """
    text = answer.lower().translate(_MARKS).replace("&lt;", "<").replace("&gt;", ">")
    text = text.replace("\\n", "\n").replace("\\", "")
    text = re.sub(" +", " ", text)
    # A list inside the sections is a draft. Only the plan's own tags count there, and only as a last resort.
    found = _candidates(_THOUGHTS.sub("\n", text))
    found = found or [each for each in _candidates(text) if each.is_labelled]
    if labelled := [each for each in found if each.is_labelled]:
        later = [each for each in found if each.start > labelled[0].start]
        found = [
            labelled[0],
            *(each for each in later if each.is_labelled or not isinstance(each.reading, str)),
        ]
    elif is_cut_off or not found:
        raise NoPlan(NO_PLAN)
    readings = [each.reading for each in found]
    if len({reading for reading in readings if not isinstance(reading, str)}) > 1:
        raise NoPlan(TWO_PLANS)
    if isinstance(last := readings[-1], str):
        raise NoPlan(last)
    if HEDGED in readings:
        raise NoPlan(HEDGED)
    return last


def _candidates(text: str) -> list[_Candidate]:
    found = []
    for tagged in _TAGGED.finditer(text):
        body = tagged[1]
        is_skeleton = _ELLIPSIS.search(body) or "speed, direction" in body or not re.search(r"\w", body)
        if isinstance(reading := _read_body(body), str) and is_skeleton:
            continue
        if _ALTERNATIVE.match(text[tagged.end() : tagged.end() + 200]):
            reading = HEDGED
        found.append(_Candidate(tagged.start(), reading, True))
    rest = _TAGGED.sub(lambda tagged: "\0" * len(tagged[0]), text)
    for start, end in _lists(rest):
        before = rest[max(start - 200, 0) : start]
        is_labelled = bool(_LABEL.search(before)) and rest[start] + rest[end - 1] == "[]"
        lead = re.split(r"[.!\n\0]\s|\n|\",", before.rstrip(" \n`").removesuffix("```json").rstrip())[-1]
        is_hedged = (_ALTERNATIVE if is_labelled else _SECOND_THOUGHT).match(rest[end : end + 200]) or (
            not lead.endswith((".", ">")) and (_HEDGE.search(lead) or _NOT_MEANT.search(lead))
        )
        reading = _read(rest[start:end])
        found.append(
            _Candidate(start, HEDGED if is_hedged and not isinstance(reading, str) else reading, is_labelled)
        )
    return sorted(found, key=lambda each: each.start)


def _read_body(body: str) -> Plan | str:
    """Reads the text between the plan's tags. Words may surround the list, if they add nothing to it."""
    reading = _read(body)
    if reading == BAD_STEP and len(lists := _lists(body)) == 1:
        start, end = lists[0]
        if not _ACTION.search(body[:start] + " " + body[end:]):
            return _read(body[start:end])
    return reading


def _lists(text: str) -> list[tuple[int, int]]:
    """Where lists of steps start and end: those in brackets, and runs of lines."""
    spans = [(start, end) for start, end in _brackets(text) if _count(text[start:end]) > STEPS]
    for start, end in spans:
        text = text[:start] + "\0" * (end - start) + text[end:]
    text = _TAG.sub(lambda tag: "\n" + "\0" * (len(tag[0]) - 2) + "\n", text)
    run: list[tuple[int, int]] = []
    for line in re.finditer(r"[^\n]+|\Z", text):
        words, start = line[0], line.start()
        if not run and not _is_plain(words) and _count(tail := words.partition(":")[2]) and _is_plain(tail):
            words, start = tail, line.end() - len(tail)
        # A spoilt item still belongs to its list, or four steps of five would pass for a plan.
        is_item = _ITEM.match(words) and (_count(words) or (run and start == run[-1][1] + 1))
        if (_is_plain(words) and _count(words)) or is_item:
            run.append((start, line.end()))
        elif not (words and _is_plain(words)) or "```" in words or _HEADING.fullmatch(words):
            if sum(_count(text[a:b]) for a, b in run if _is_plain(text[a:b])) > STEPS:
                spans.append((run[0][0], run[-1][1]))
            run = []
    return spans


def _brackets(text: str) -> Iterator[tuple[int, int]]:
    """Yields the outermost pairs of square brackets."""
    opened: list[int] = []
    pairs: list[tuple[int, int]] = []
    for mark in re.finditer(r"[\[\]]", text):
        if mark[0] == "[":
            opened.append(mark.start())
        elif opened:
            start = opened.pop()
            while pairs and pairs[-1][0] > start:
                pairs.pop()
            pairs.append((start, mark.end()))
    yield from pairs


def _count(text: str) -> int:
    return sum(1 for _ in _ACTION.finditer(text))


def _is_plain(text: str) -> bool:
    try:
        _scan(text)
    except NoPlan:
        return False
    return True


def _read(text: str) -> Plan | str:
    try:
        actions, numbers = _scan(text)
    except NoPlan:
        return HEDGED if _HEDGE.search(text) else BAD_STEP
    speeds = [each.token for each in actions if isinstance(each.token, Speed)]
    directions = [each.token for each in actions if isinstance(each.token, Direction)]
    order = "".join("s" if isinstance(each.token, Speed) else "d" for each in actions)
    sizes = set(Counter(each.group for each in actions).values())
    in_pairs = re.fullmatch("(sd)+|(ds)+", order) and sizes in ({1}, {2}, {len(actions)})
    in_columns = order == "s" * STEPS + "d" * STEPS and "speed" in text and "direction" in text
    if not (in_pairs or in_columns) or _ELLIPSIS.search(text):
        return BAD_STEP
    if len(speeds) != STEPS:
        return f"the plan has {len(speeds) if len(speeds) <= STEPS + 1 else 'too many'} steps, not {STEPS}"
    if any(digits not in _NUMBERING.get(kind, _TIMES + _COUNTS[:1]) for kind, digits in numbers.items()):
        return BAD_NUMBERS
    return make_plan(speeds, directions)


def _scan(text: str) -> tuple[list[_Action], dict[str, str]]:
    """The speeds and directions, and the digits of each kind of number. Any other word raises."""
    actions: list[_Action] = []
    numbers: dict[str, str] = defaultdict(str)
    place = group = 0
    while place < len(text):
        if found := _ACTION.match(text, place):
            actions.append(_Action(_ACTIONS[str(found.lastgroup)], group))
            remark = None if len(actions) % 2 else _REMARK.match(text, found.end())
            if remark and _only_explains(remark[0]):
                found = remark
        elif found := _NUMBER.match(text, place):
            numbers[found["key"] or str(found.lastgroup)] += re.sub(r"\.0|\D", "", found[0])
        elif (found := _LAYOUT.match(text, place)) and found[0] != "\0":
            group += bool(_PARTING.match(found[0]))
        else:
            raise NoPlan(BAD_STEP)
        place = found.end()
    return actions, numbers


def _only_explains(remark: str) -> bool:
    """Whether the words after a step give its reason, and neither another step nor a doubt."""
    found = list(_ACTION.finditer(remark))
    has_step = any(
        re.fullmatch(r"\W*(?:and )?", remark[first.end() : second.start()])
        for first, second in itertools.pairwise(found)
    )
    words = re.findall("[a-z]{2,}", _ACTION.sub(" ", remark))
    changes_step = re.search(r"\b(?:then|twice|times|repeat\w*|seconds?)\b|\d ?s\b", remark)
    return len(words) > bool(found) and not (has_step or changes_step or _HEDGE.search(remark))
