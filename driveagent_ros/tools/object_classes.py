"""What the detector looks for: the words for each kind of object, and its usual shape."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

from driveagent_ros.tools.lifting import Shape


@dataclass(frozen=True)
class ObjectClass:
    """A class of the detector, with its text prompts and its size prior."""

    label: str
    words: tuple[str, ...]
    family: str
    """A group of classes that the detector confuses. An object is reported once in a family."""
    shape: Shape | None = None
    least_score: float = 0.15
    reported: bool = True


STANDARD = (
    ObjectClass("car", ("car",), "vehicle", Shape((4.5, 1.9, 1.55), 0.1, (0.7, 0.4)), 0.14),
    ObjectClass("van", ("van",), "vehicle", Shape((4.8, 2.0, 1.9), 0.15, (0.7, 0.8)), 0.14),
    ObjectClass("truck", ("truck",), "vehicle", Shape((5.8, 2.3, 2.4), 0.2, (0.7, 0.9)), 0.14),
    ObjectClass("bus", ("bus",), "vehicle", Shape((8.0, 2.5, 2.9), 0.25, (0.7, 1.0)), 0.14),
    ObjectClass("motorcycle", ("motorcycle",), "two-wheeler", Shape((2.1, 0.8, 1.5), 0.15, (0.7, 0.3)), 0.08),
    ObjectClass(
        "bicycle", ("bicycle", "cyclist"), "two-wheeler", Shape((1.7, 0.6, 1.65), 0.15, (0.7, 0.3)), 0.08
    ),
    ObjectClass(
        "pedestrian", ("person", "pedestrian"), "person", Shape((0.55, 0.55, 1.75), 0.12, (0.5, 0.4)), 0.08
    ),
    ObjectClass(
        "traffic sign",
        ("traffic sign",),
        "sign",
        Shape((0.55, 0.55, 0.75), 0.3, base_m=2.0, base_spread_m=0.6),
        0.3,
    ),
)
# Always looked for, so that they are not taken for something else, but reported only when asked for.
DISTRACTORS = (
    ObjectClass(
        "traffic light",
        ("traffic light",),
        "light",
        Shape((0.4, 0.4, 1.1), 0.25, base_m=3.5, base_spread_m=1.5),
        0.25,
        False,
    ),
    ObjectClass(
        "traffic cone", ("traffic cone",), "cone", Shape((0.5, 0.5, 0.75), 0.4, (1.0, 0.1)), 0.15, False
    ),
    ObjectClass("tree", ("tree",), "tree", None, 0.15, False),
)


def wanted(phrases: Sequence[str]) -> list[ObjectClass]:
    """The standard kinds and those asked for. A phrase that ends in a known word takes that word's shape."""
    known = [*STANDARD, *DISTRACTORS]
    kinds = {kind.label: kind for kind in known}
    for phrase in phrases:
        singular = phrase.removesuffix("s")
        names = {phrase, singular, f"traffic {singular}"}
        if same := next((kind for kind in known if names & set(kind.words)), None):
            kinds[same.label] = replace(same, reported=True)
            continue
        nouns = {phrase.split()[-1], singular.split()[-1]} if singular.strip() else set()
        # "light" alone says too little: a street light is no traffic light.
        like = next((k for k in known if nouns - {"light"} & {word.split()[-1] for word in k.words}), None)
        kinds[phrase] = (
            replace(like, label=phrase, words=(phrase,), reported=True)
            if like
            else ObjectClass(phrase, (phrase,), phrase)
        )
    return list(kinds.values())
