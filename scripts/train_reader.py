"""Trains the audit's text reader on the model-labelled sentences in reader_sentences/.

Usage: python scripts/train_reader.py [--steps N] [--out FILE]

reader_sentences/phrases.txt explains the labels. Each sentence is varied anew whenever it is drawn.
"""

import argparse
import random
import re
import string
import time
from collections.abc import Iterator
from pathlib import Path
from statistics import fmean
from typing import NamedTuple

import torch
from torch.nn.functional import nll_loss
from torch.nn.utils.rnn import pad_sequence

from driveagent_ros.audit.reading.lexicon import NOUNS, plural
from driveagent_ros.audit.reading.tagger import WEIGHTS, Tagger
from driveagent_ros.audit.reading.words import Word, words_of

FOLDER = Path(__file__).with_name("reader_sentences")
STEPS, BATCH_SENTENCES, BATCHES_SORTED_TOGETHER = 1900, 24, 25
LEARNING_RATE = 2.8e-3
# In the order of the tagger's classes.
KIND_CODES, SIDE_CODES, COLOUR_CODES = "LSVPCOA", "alrbxy", "RYG"
SPEED_CODES, DIRECTION_CODES = ("stop", "slow", "keep", "go"), ("left", "straight", "right")
LABEL = re.compile(r"(?<=\w)@([A-Za-z][\w]*(?:!\w*)?)")
CLAIM = re.compile(rf"([{KIND_CODES}])(!?)([{SIDE_CODES}]?)([{COLOUR_CODES}]?)(\d?)")
IGNORED = -100
SINGULARS = {code: NOUNS[kind].split() for code, kind in zip("VPCO", NOUNS, strict=True)}
PLURALS = {code: list(map(plural, nouns)) for code, nouns in SINGULARS.items()}
NOUN_FORMS = {noun: (code, forms) for forms in (PLURALS, SINGULARS) for code in forms for noun in forms[code]}
# Where a noun with no label is a part of a name, or is the ego.
NOT_A_THING = re.compile(
    r"[ -](stop|lane|park|crossing|crosswalk|length|rack|shelter|station|path|zone|door|sign|signal|box|wash|"
    r"dealer|rank|bay|depot|bridge|light|speed)s?\b"
)
NOT_A_SIDE = (
    r"right (?:now|away|of way|thing)|right-of-way|(?<!the )(?<!my )(?<!our )(?<!its )(?<!rear )(?<!front )"
    r"(?<!back )(?<!ing )(?<!-)right "
    r"(?:ahead|behind|in front|there|here|next|beside|up|at|after|before|on|down)\b"
)


class Example(NamedTuple):
    words: list[Word]
    targets: list[list[int]]
    """For each word, its class in each of the tagger's outputs."""
    is_unreadable: bool = False


def parse(line: str) -> Example:
    words = words_of(LABEL.sub("", line))
    distances = [index for index, word in enumerate(words) if word.distance_m is not None]
    targets = [[0, IGNORED, 0, 0, IGNORED, IGNORED, IGNORED] for _ in words]
    for label in LABEL.finditer(line):
        row, code = targets[len(words_of(LABEL.sub("", line[: label.start()]))) - 1], label[1]
        if code in SPEED_CODES:
            row[2] = SPEED_CODES.index(code) + 1
        elif code in DIRECTION_CODES:
            row[3] = DIRECTION_CODES.index(code) + 1
        elif (claim := CLAIM.fullmatch(code)) and int(claim[5] or 0) <= len(distances):
            kind, denied, side, colour, nth = claim.groups()
            row[:2] = KIND_CODES.index(kind) + 1, int(bool(denied) or kind == "A")
            row[4] = SIDE_CODES.index(side) + 1 if side else 0
            row[5] = COLOUR_CODES.index(colour) + 1 if colour else 0
            row[6] = distances[int(nth) - 1] + 1 if nth else 0
        else:
            raise ValueError(f"The label {code} does not fit {line!r}")
    return Example(words, targets)


def lines_of(path: Path) -> list[str]:
    return [line for line in path.read_text().splitlines() if line and not line.startswith("#")]


class Corpus:
    """Draws sentences, and varies them in ways whose effect on the labels is known."""

    def __init__(self, seed: int) -> None:
        self._random = random.Random(seed)
        self._phrases = dict(line.split(" = ", 1) for line in lines_of(FOLDER / "phrases.txt"))
        self._foreign = lines_of(FOLDER / "foreign.txt")
        self._patterns = lines_of(FOLDER / "patterns.txt")
        # A line with more choices is drawn more often.
        self._sentences = [
            line
            for path in sorted(FOLDER.glob("sentences*.txt"))
            for line in lines_of(path)
            for _ in range(round((3 + line.count("|") + 3 * line.count("$")) ** 0.6))
        ]
        self._own = lines_of(FOLDER / "sentences_drivers.txt")
        self._places = {code: self._phrases[f"${code}_side"].split("|") for code in "alrb"}

    def draw(self) -> Example:
        if self._chance(0.03):
            words = words_of(self._unreadable())
            return Example(words, [[IGNORED] * 7] * len(words), is_unreadable=True)
        line = self._line()
        if self._chance(0.2) and len(line) < 100:
            shift = sum(word.distance_m is not None for word in words_of(LABEL.sub("", line)))
            second = re.sub(r"(@[A-Z][!\w]*?)(\d)", lambda m: f"{m[1]}{int(m[2]) + shift}", self._line())
            # A second mention of a thing might be the first one again.
            if set(re.findall("@([LSA])", line)).isdisjoint(re.findall("@([LSA])", second)):
                line = line.rstrip(".!") + self._expand("$join") + " " + second
        return parse(line.replace("¦", "|"))

    def _chance(self, share: float) -> bool:
        return self._random.random() < share

    def _line(self) -> str:
        [lines] = self._random.choices([self._patterns, self._sentences, self._own], [24, 72, 4])
        line = self._expand(self._random.choice(lines))
        line = re.sub(r"\^([^^]*)\^([!\w]*)", r"\2 \1", line)
        if self._chance(0.4):
            line = self._move(line)
        if self._chance(0.5):
            line = _mirror(line)
        if self._chance(0.5):
            line = self._recolour(line)
        line = re.sub(r"\b([A-Za-z]+)\b(?:@([VPCO]))?", self._rename, line)
        if self._chance(0.06):
            line = re.sub(r"(?i)(?<!\S)(?:an?|the|is|are) ", "", line) if "@" in line else line
        return self._expand("$opening ") + line if self._chance(0.06) else line

    def _expand(self, line: str) -> str:
        def name(found: re.Match[str]) -> str:
            return self._expand(f"{{{self._phrases[found[1]]}}}")

        # The % keeps a name from running into the choice that follows it.
        line, count = re.sub(r"\$[a-z_]+", r"\g<0>%", line), 1
        while count:
            line, count = re.subn(r"\{([^{}]*)\}", lambda m: self._random.choice(m[1].split("|")), line)
        return re.sub(r"(\$[a-z_]+)%", name, line)

    def _move(self, line: str) -> str:
        """Puts the things of one side on another, if one phrase states that side."""
        old, new = self._random.choice("aaalrb"), self._random.choice("aalrb")
        phrases = "|".join(sorted(self._places[old], key=len, reverse=True))
        place = re.compile(rf"\b(?:{phrases})(?=$|[,.;)]| (?:is|are|and|at|so|has|with|about)\b)")
        claims = re.compile(rf"(@[A-Z]!?){old}")
        cues = {"a": "ahead|front|lead|oncoming", "l": "left", "r": "right", "b": "behind|rear|tail"}[old]
        rest = place.sub("", line, 1)
        if rest == line or not claims.search(line) or re.search(f"(?i){cues}", rest):
            return line
        return claims.sub(rf"\g<1>{new}", place.sub(self._random.choice(self._places[new]), line, 1))

    def _recolour(self, line: str) -> str:
        names = {"R": "red", "Y": self._random.choice(["yellow", "amber"]), "G": "green"}
        codes = dict(zip("RYG", self._random.sample("RYG", 3), strict=True))
        if "orange" in line.lower():
            return line
        line = re.sub(r"(@L!?[a-z]?)([RYG])", lambda found: found[1] + codes[found[2]], line)
        first_letters = {"r": "R", "y": "Y", "a": "Y", "g": "G"}
        return re.sub(
            r"(?i)\b(red|yellow|amber|green)\b", lambda m: names[codes[first_letters[m[1][0].lower()]]], line
        )

    def _rename(self, found: re.Match[str]) -> str:
        """Swaps a noun for another, at times of another kind or with an adjective."""
        noun, label = found[1].lower(), found[2]
        if noun not in NOUN_FORMS or not self._chance(0.55):
            return found[0]
        code, forms = NOUN_FORMS[noun]
        before, after = found.string[: found.start()].lower(), found.string[found.end() :]
        is_ego = noun in ("car", "vehicle") and re.search(r"(ego|our|my|the|host|this|ing|ous)\W$|^$", before)
        if (label and label != code) or (
            not label and (is_ego or NOT_A_THING.match(after) or after[:1] == "@")
        ):
            return found[0]
        has_article = re.search(r"\b(an?|the|no|two|some|several|any) $", before)
        if has_article and self._chance(0.35):
            code = self._random.choice("VVPPCO")
        # The first nouns of each kind are the usual ones.
        new = self._random.choice(forms[code][: 5 if self._chance(0.45) else None])
        adjective = self._expand("$adjective ") if has_article and self._chance(0.2) else ""
        return adjective + new + (f"@{code}" if label else "")

    def _unreadable(self) -> str:
        choose, count = self._random.choice, self._random.randint(3, 10)
        if self._chance(0.6):
            words = choose(self._foreign).split()
            return " ".join(words[self._random.randint(0, max(len(words) - 4, 0)) * self._chance(0.4) :])
        if self._chance(0.4):
            letters = string.ascii_lowercase + "0123456789#%&;"
            return " ".join(
                "".join(self._random.choices(letters, k=choose([1, 2, 3, 5]))) for _ in range(count)
            )
        if self._chance(0.3):
            return " ".join([self._expand("{$salad|the|of|and|a|is|to}")] * (count + 1))
        return " ".join(self._expand("{$salad|$salad|$salad|the|of|under}") for _ in range(count + 1))


def _mirror(line: str) -> str:
    if re.search(r"(?i)\b([fbr]?[lr]|[lr]hs|clock|driver's|passenger)\b", line):
        return line
    if re.search(r"(?i)\b(has|have|already|room|space|time|just) left\b|all right|most\b", line):
        return line
    swap = {"left": "right", "right": "left", "l": "r", "r": "l"}
    line = re.sub(rf"(?i)(?<![a-z])(?!{NOT_A_SIDE})(left|right)(?![a-z])", lambda m: swap[m[1].lower()], line)
    return re.sub(r"(@[A-Z]!?)([lr])", lambda found: found[1] + swap[found[2]], line)


def batches(corpus: Corpus) -> Iterator[list[Example]]:
    """Batches of sentences of about one length, so that little time goes on padding."""
    while True:
        drawn = (corpus.draw() for _ in range(BATCH_SENTENCES * BATCHES_SORTED_TOGETHER))
        pool = sorted((each for each in drawn if each.words), key=lambda each: len(each.words))
        for index in torch.randperm(BATCHES_SORTED_TOGETHER).tolist():
            yield pool[index * BATCH_SENTENCES : (index + 1) * BATCH_SENTENCES]


def loss_of(tagger: Tagger, examples: list[Example]) -> torch.Tensor:
    batch = tagger.batch([example.words for example in examples])
    # Hiding some classes and pieces teaches it to read words that it does not know.
    is_told = torch.rand(len(examples), 1) > 0.08
    is_masked = (torch.rand(batch.pieces.shape) < 0.04) & (batch.piece_classes == 0) & (batch.pieces > 999)
    batch = batch._replace(
        pieces=batch.pieces.masked_fill(is_masked, tagger.tokenizer.mask_token_id),
        piece_classes=batch.piece_classes * is_told,
        classes=batch.classes * is_told,
    )
    with torch.autocast("cpu", torch.bfloat16):
        *tags, unreadable = tagger(batch)
    targets = pad_sequence([torch.tensor(each.targets) for each in examples], True, IGNORED).flatten(0, 1)
    loss = nll_loss(unreadable, torch.tensor([int(each.is_unreadable) for each in examples]), reduction="sum")
    for index, output in enumerate(tags):
        losses = nll_loss(output.flatten(0, 1), targets[:, index], reduction="none")
        # A side that no word of the lexicon can state cannot be learnt.
        loss = loss + losses[losses < 1000].sum()
    return loss / len(examples)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--steps", type=int, default=STEPS)
    parser.add_argument("--out", type=Path, default=WEIGHTS)
    arguments = parser.parse_args()
    torch.set_num_threads(1)
    torch.manual_seed(0)
    torch.set_flush_denormal(True)
    tagger = Tagger()
    for layer in tagger.encoder.modules():
        if isinstance(layer, torch.nn.Linear):
            layer.bfloat16()  # Or each step would convert the frozen weights again.
    weights = list(tagger.trained().values())
    optimizer = torch.optim.AdamW(weights, LEARNING_RATE, betas=(0.9, 0.98), weight_decay=0.03, fused=True)
    steps, losses = arguments.steps, []
    schedule = torch.optim.lr_scheduler.LambdaLR(
        optimizer, lambda n: min((n + 1) / 30, 1, 1.2 * (1 - n / steps))
    )
    for step, examples in zip(range(1, steps + 1), batches(Corpus(seed=0)), strict=False):
        loss = loss_of(tagger, examples)
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(weights, 2.0)
        optimizer.step()
        schedule.step()
        losses.append(loss.item())
        if step % 100 == 0 or step == steps:
            print(f"step {step}: loss {fmean(losses[-100:]):.3f}, {time.process_time():.0f} s", flush=True)
            tagger.save(arguments.out)


if __name__ == "__main__":
    main()
