"""Measures the audit's text reader on labelled sentences.

Usage: python benchmarks/claim_reader.py FILE.jsonl [--judge URL] [--judge-model NAME] [--misses]

Each line is {"style", "sentence", "claims", "speed", "direction"}, with defaults left out.
docs/reference/claims.md defines the metrics.
"""

import argparse
import sys
import time
from collections import defaultdict
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from operator import eq
from pathlib import Path
from typing import Any

import numpy as np
from pydantic import ValidationError
from scipy.optimize import linear_sum_assignment

from driveagent_ros.audit.claims import Claim, Reading
from driveagent_ros.audit.reader import load_reader
from driveagent_ros.core.errors import InputError, RunError
from driveagent_ros.core.files import read_limited
from driveagent_ros.core.record import explain

DISTANCE_TOLERANCE = 0.05


class Labelled(Reading):
    """A line of the file."""

    style: str = "unnamed"


@dataclass
class Counts:
    """How many things were labelled, were read, and were both."""

    labelled: int = 0
    read: int = 0
    right: int = 0

    def add(self, labelled: Sequence[Any], read: Sequence[Any], match: Callable[[Any, Any], bool]) -> bool:
        """Pairs the two one to one, and returns whether none was left over."""
        matches = np.array([[match(a, b) for b in read] for a in labelled]).reshape(len(labelled), len(read))
        right = int(matches[linear_sum_assignment(matches, maximize=True)].sum())
        self.labelled += len(labelled)
        self.read += len(read)
        self.right += right
        return right == len(labelled) == len(read)

    def row(self, name: str) -> str:
        shares = (f"{self.right / total:.3f}" if total else "-" for total in (self.read, self.labelled))
        return f"| {name} | {self.labelled} | {self.read} | {' | '.join(shares)} |"


def is_same(labelled: Claim, read: Claim) -> bool:
    if labelled.distance_m is None or read.distance_m is None:
        return labelled == read
    is_near = abs(read.distance_m - labelled.distance_m) <= DISTANCE_TOLERANCE * labelled.distance_m
    return is_near and labelled.model_copy(update={"distance_m": read.distance_m}) == read


def load(path: Path) -> list[Labelled]:
    lines = []
    for number, line in enumerate(read_limited(path, "file of sentences").splitlines(), 1):
        try:
            lines += [Labelled.model_validate_json(line)] if line.strip() else []
        except ValidationError as error:
            raise InputError(f"{path}, line {number}: {explain(error)}.") from error
    if not lines:
        raise InputError(f"{path} holds no sentence.")
    return lines


def report(lines: Sequence[Labelled], texts: Sequence[Sequence[Reading]], lists_misses: bool = False) -> str:
    overall, by_style = Counts(), defaultdict[str, Counts](Counts)
    intents, misses = {"speed": Counts(), "direction": Counts()}, []
    for line, readings in zip(lines, texts, strict=True):
        claims = list(dict.fromkeys(claim for reading in readings for claim in reading.claims))
        by_style[line.style].add(line.claims, claims, is_same)
        if not overall.add(line.claims, claims, is_same):
            misses.append(f"- {line.sentence!r}: labelled {_shown(line.claims)}; read {_shown(claims)}")
        for name, counts in intents.items():
            labelled = [intent] if (intent := getattr(line, name)) else []
            read = list(dict.fromkeys(filter(None, (getattr(reading, name) for reading in readings))))
            if not counts.add(labelled, read, eq):
                misses.append(f"- {line.sentence!r}: {name} labelled {labelled}; read {read}")
    unread = [reading.sentence for readings in texts for reading in readings if not reading.is_read]
    misses += [f"- {sentence!r}: unread" for sentence in unread]
    rows = [
        "| | Labelled | Read | Precision | Recall |",
        "|---|---|---|---|---|",
        overall.row("Claims"),
        *(counts.row(f"Claims, {style}") for style, counts in sorted(by_style.items())),
        *(counts.row(f"{name.capitalize()} intents") for name, counts in intents.items()),
        "",
        f"Unread: {len(unread)} of {sum(map(len, texts))} sentences, in {len(lines)} texts.",
    ]
    return "\n".join([*rows, "", *misses] if lists_misses else rows)


def _shown(claims: Sequence[Claim]) -> str:
    def words(claim: Claim) -> str:
        distance = claim.distance_m is not None and f"{claim.distance_m:g} m"
        return " ".join(
            filter(None, ["no" * (not claim.present), claim.colour, claim.kind, claim.side, distance])
        )

    return f"[{', '.join(map(words, claims))}]"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawTextHelpFormatter)
    parser.add_argument("file", type=Path)
    parser.add_argument(
        "--judge", metavar="URL", help="an OpenAI-compatible server, in place of the local model"
    )
    parser.add_argument("--judge-model", metavar="NAME")
    parser.add_argument("--misses", action="store_true", help="list the sentences that were read wrongly")
    arguments = parser.parse_args()
    try:
        lines = load(arguments.file)
        started_s = time.process_time()
        reader = load_reader(arguments.judge, arguments.judge_model)
        loaded_s = time.process_time()
        texts = reader.read([line.sentence for line in lines])
        each_ms = 1000 * (time.process_time() - loaded_s) / len(lines)
    except (InputError, RunError) as error:
        sys.exit(f"Error: {error}")
    print(report(lines, texts, arguments.misses))
    print(
        f"\nRead by {reader.name}. CPU time: {loaded_s - started_s:.1f} s to load, {each_ms:.1f} ms a text."
    )


if __name__ == "__main__":
    main()
