"""Splits a sentence into words, of which a stated distance is one."""

import re
import unicodedata
from typing import NamedTuple

SMALL = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen sixteen"
    " seventeen eighteen nineteen"
)
TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
NUMBERS = {word: value for value, word in enumerate(SMALL.split())} | {
    word: 20 + 10 * index for index, word in enumerate(TENS.split())
}
FACTORS = {"dozen": 12, "hundred": 100, "thousand": 1000}
UNITS_M = {
    r"m|met(?:er|re)s?|mtrs?": 1.0,
    r"ft|feet|foot": 0.3048,
    r"yds?|yards?": 0.9144,
    r"km|kilomet(?:er|re)s?": 1000.0,
    r"cm|centimet(?:er|re)s?": 0.01,
}
_UNIT = "|".join(UNITS_M)
_DIGITS = r"(?:\d{1,3},\d{3}|\d{1,5}(?:\.\d{1,9})?)"
_BELOW_100 = (
    rf"(?:(?:{'|'.join(TENS.split())})(?:[ -](?:{'|'.join(SMALL.split()[1:10])}))?|{'|'.join(NUMBERS)})\b"
)
_SPELT = rf"(?:(?:half )?(?:a|{_BELOW_100}) )?(?:{'|'.join(FACTORS)})(?:(?: and)? {_BELOW_100})?|{_BELOW_100}"
_NUMBER = rf"(?:{_DIGITS}|{_SPELT})(?: and a half)?"
DISTANCE = re.compile(
    rf"(?<![\w.])(?<!few )(?<!several )(?<!couple )(?<!couple of )"
    rf"(?:between (?P<least>{_NUMBER})(?: ?(?:{_UNIT}))? and "
    rf"|(?!{_BELOW_100}[ -](?:{_UNIT})\b)(?P<low>{_NUMBER})(?: ?(?:{_UNIT}))?(?: ?- ?| to | or ))?"
    rf"(?P<number>{_NUMBER}|half a |a )(?:[ -]?(?:odd|ish|or so|\+))?[ -]?(?P<unit>{_UNIT})\b"
    r"(?P<half> and a half)?(?! ?/ ?[sh]| per | an hour| a second)"
    # A key can hold the unit, or leave it out.
    rf"|\b(?:distance|dist|range)(?: \(?m\)?)? ?[:=] ?(?P<bare>{_DIGITS})"
    rf"(?![.,]?\d| ?(?:-|to |or |car|s\b|sec|(?:{_UNIT})\b))"
)
WORD = re.compile(r"[^\W\d]+|\d+(?:\.\d+)?|->|[^\w\s\"'\[\]{}~*`#]")
SPELLINGS = {
    r"\bcan(?:'t|not)\b": "can not",
    r"\bwon't\b": "will not",
    r"n't\b": " not",
    r"\bi'm\b": "i am",
    r"'ll\b": " will",
    r"'re\b": " are",
    r"'ve\b": " have",
    r"\b(it|there|that|here)'s\b": r"\1 is",
    r"\bno[ -]one\b": "nobody",
    r"\bw/": "with ",
    r"→|=>|⇒": " -> ",
    r"(?<=\d)\u2013|\u2013(?=\d)": "-",
    r"\u2013|\u2014|--": " ; ",
    r"_": " ",
    r"[\"≈]": " ",
}


class Word(NamedTuple):
    """A word in lower case, or a punctuation mark."""

    text: str
    distance_m: float | None = None


def words_of(sentence: str) -> list[Word]:
    text = re.sub(r"(?<=[a-z])(?=[A-Z][a-z])", " ", unicodedata.normalize("NFKC", sentence))
    text = text.lower().replace("\u2019", "'")
    for pattern, spelling in SPELLINGS.items():
        text = re.sub(pattern, spelling, text)
    text = " ".join(text.split()).rstrip(".!")
    words, start = [], 0
    for match in DISTANCE.finditer(text):
        words += [*map(Word, WORD.findall(text[start : match.start()])), Word("metres", _distance_m(match))]
        start = match.end()
    return [*words, *map(Word, WORD.findall(text[start:]))]


def _distance_m(match: re.Match[str]) -> float:
    if match["bare"]:
        return _value(match["bare"])
    unit_m = next(unit_m for pattern, unit_m in UNITS_M.items() if re.fullmatch(pattern, match["unit"]))
    high = _value(match["number"]) + 0.5 * bool(match["half"])
    low = _value(written) if (written := match["least"] or match["low"]) else high
    return round((min(low, high) + high) / 2 * unit_m, 2)


def _value(number: str) -> float:
    value = 0.0
    for word in re.split("[ -]", number.replace(",", "")):
        if word in FACTORS:
            value = (value or 1) * FACTORS[word]
        elif word == "half":
            value += 0.5
        elif word in NUMBERS or word[:1].isdigit():
            value += NUMBERS[word] if word in NUMBERS else float(word)
    return 1.0 if number == "a " else value
