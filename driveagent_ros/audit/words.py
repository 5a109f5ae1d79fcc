"""What each of a drive's decisions said, set against the scene and against its plan."""

import re
from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from typing import NamedTuple

from driveagent_ros.audit import consistency, truth_check
from driveagent_ros.audit.claims import Claim, Reading
from driveagent_ros.audit.reading.lexicon import CLASSES
from driveagent_ros.audit.reading.words import words_of
from driveagent_ros.audit.surroundings import MIN_HAZARD_M, Surroundings, Thing

# A hazard that was in view for one decision alone is not held against the driver.
MIN_SIGHTINGS = 2
IN_WAY = re.compile(r"\b(in|blocking|blocks) (my|our|the ego'?s?) (lane|path|way)\b", re.IGNORECASE)
OWN_CAR = re.compile(r"\b(ego|my|our|the)[ -](vehicle|car)\b", re.IGNORECASE)
ROAD_USERS = "vehicle", "pedestrian", "cyclist"


class FalseClaim(NamedTuple):
    claim: Claim
    sentence: str
    refutation: str

    @property
    def in_words(self) -> str:
        return f'It said: "{self.sentence}" {self.refutation}'


class Said(NamedTuple):
    """The judgement of one decision's text."""

    claims: int
    false_claims: list[FalseClaim]
    named_ids: set[int]
    contradiction: str | None
    intents: list[str]
    """The sentences that say what the car is to do."""
    reason: str | None
    """A sentence that puts something ahead to stop for, and does not say that it is far off."""
    unread: list[str]
    unjudged_claims: int

    @property
    def is_readable(self) -> bool:
        """Whether its silence on something shows that the driver left it out."""
        return not self.unread

    @property
    def invented(self) -> FalseClaim | None:
        return next((each for each in self.false_claims if truth_check.is_of_hazard(each.claim)), None)


def judge(around: Surroundings, readings: Mapping[int, Sequence[Reading]]) -> dict[int, Said]:
    """Both mappings are by the decision's frame, and leave out the decisions that have no text."""
    return {frame: _judge(around, frame, each) for frame, each in readings.items()}


def hazards_in_view(around: Surroundings, said: Mapping[int, Said]) -> Iterator[tuple[int, Thing, bool]]:
    """Each hazard that was in view at enough decisions: the first of them, and whether any named it."""
    sightings: dict[int, list[tuple[int, Thing]]] = defaultdict(list)
    for frame in said:
        for thing in around.hazards(frame):
            if around.can_see(frame, thing.id):
                sightings[thing.id].append((frame, thing))
    for thing_id, seen in sightings.items():
        is_named = any(thing_id in said[frame].named_ids for frame, _ in seen)
        if len(seen) >= MIN_SIGHTINGS and (is_named or all(said[frame].is_readable for frame, _ in seen)):
            yield *seen[0], is_named


def _hedged_kinds(reading: Reading) -> set[str]:
    """The road users that a sentence speaks of without a claim. "A car may pull out" still names the car."""
    spoken = {word.text for word in words_of(OWN_CAR.sub("", reading.sentence))}
    claimed = {claim.kind for claim in reading.claims}
    return {kind for kind in ROAD_USERS if kind not in claimed and spoken & set(CLASSES[kind].split())}


def _judge(around: Surroundings, frame: int, readings: Sequence[Reading]) -> Said:
    sentences = {claim: reading.sentence for reading in reversed(readings) for claim in reading.claims}
    judged = [claim for claim in sentences if truth_check.can_judge(claim)]
    in_way = {r.claims[0] for r in readings if len(r.claims) == 1 and IN_WAY.search(r.sentence)}
    in_way = {claim for claim in in_way if claim.side in (None, "ahead")}
    refuted = [(claim, truth_check.refutation(claim, around, frame, claim in in_way)) for claim in judged]
    reasons = (claim for claim in judged if truth_check.is_of_hazard(claim) and claim.side in (None, "ahead"))
    named_ids = {thing.id for claim in judged for thing in truth_check.referents(claim, around, frame)}
    hedged = {kind for reading in readings for kind in _hedged_kinds(reading)}
    named_ids.update(thing.id for thing in around.things(frame).values() if thing.kind in hedged)
    return Said(
        claims=len(judged),
        false_claims=[FalseClaim(claim, sentences[claim], how) for claim, how in refuted if how],
        named_ids=named_ids,
        contradiction=consistency.contradiction(around.drive.decisions[frame], readings),
        intents=[each.sentence for each in readings if each.speed or each.direction],
        reason=next((sentences[each] for each in reasons if (each.distance_m or 0) < MIN_HAZARD_M), None),
        unread=[each.sentence for each in readings if not each.is_read],
        unjudged_claims=len(sentences) - len(judged),
    )
