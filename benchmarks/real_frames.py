"""Measures the detection tool, and an adapter's object encoder, on frames from CARLA's own renderer.

The frames are the test part of DanielHfnr's Carla-Object-Detection-Dataset (MIT), all of Town05.
"""

import argparse
from collections.abc import Callable
from pathlib import Path

import numpy as np
import torch
from lxml import etree
from scipy.optimize import linear_sum_assignment

from driveagent_ros.agent.backends.fast.image_tokens import family_of
from driveagent_ros.agent.backends.objects.detector import CLASSES, OBJECT
from driveagent_ros.agent.backends.weights import load_weights
from driveagent_ros.core import pictures
from driveagent_ros.core.image_source import ImageSource, with_source
from driveagent_ros.core.rig import DEFAULT_CAMERAS, RgbImage
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.learning.eval.metrics import estimate
from driveagent_ros.tools.lifted_boxes import LiftedDetection

ROAD_USERS = ("vehicle", "bike", "motobike")
LEAST_HEIGHT_PX, LEAST_OVERLAP, LEAST_CONFIDENCE = 12, 0.3, 0.3
# The dataset states no calibration. This is CARLA's default field of view.
CAMERA = DEFAULT_CAMERAS["front"].model_copy(
    update={"width_px": 640, "height_px": 380, "horizontal_fov_deg": 90}
)
Finder = Callable[[RgbImage], list[list[float]]]
"""Gives the boxes of vehicles and two-wheelers, as shares of the image."""


def tool_finder(settings: PolicySettings) -> Finder:
    tool = LiftedDetection(settings)

    def find(image: RgbImage) -> list[list[float]]:
        found = tool.find(image, [])
        wanted = ("vehicle", "two-wheeler")
        return [
            list(box) for kind, box, score, _ in found if kind.family in wanted and score >= kind.least_score
        ]

    return find


def encoder_finder(settings: PolicySettings) -> Finder:
    weights = load_weights(settings)
    if not weights.layout.object_encoder:
        raise SystemExit(f"{settings.adapter} has no object encoder.")
    family = family_of(weights)

    def find(image: RgbImage) -> list[list[float]]:
        fitted = pictures.resize(image, family.fit(pictures.size_px(image), False))
        rows = family.encode([with_source(fitted, ImageSource(CAMERA))])[0][1:].cpu()
        is_wanted = rows[:, OBJECT["classes"]].argmax(1) <= CLASSES.index("cyclist")
        return rows[is_wanted & (rows[:, 0] >= LEAST_CONFIDENCE), OBJECT["box"]].tolist()

    return find


def labelled_px(path: Path) -> np.ndarray:
    things = (each for each in etree.parse(path).iter("object") if each.findtext("name") in ROAD_USERS)
    names = "xmin", "ymin", "xmax", "ymax"
    return np.reshape(
        [[float(each.findtext(f"bndbox/{name}")) for name in names] for each in things], (-1, 4)
    )


def hits(true_px: np.ndarray, found_px: np.ndarray) -> tuple[list[bool], list[bool]]:
    """For each true box and each found one that is high enough, whether it has a partner of any height."""
    corners = (
        np.maximum(true_px[:, None, :2], found_px[:, :2]),
        np.minimum(true_px[:, None, 2:], found_px[:, 2:]),
    )
    shared = (corners[1] - corners[0]).clip(0).prod(2)
    true_area, found_area = ((boxes[:, 2:] - boxes[:, :2]).prod(1) for boxes in (true_px, found_px))
    fits = shared / (true_area[:, None] + found_area - shared) >= LEAST_OVERLAP
    pairs = [pair for pair in zip(*linear_sum_assignment(fits, maximize=True), strict=True) if fits[pair]]
    recalled, right = (
        [
            any(pair[side] == n for pair in pairs)
            for n, box in enumerate(boxes)
            if box[3] - box[1] >= LEAST_HEIGHT_PX
        ]
        for side, boxes in enumerate((true_px, found_px))
    )
    return recalled, right


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("checkout", type=Path, help="of github.com/DanielHfnr/Carla-Object-Detection-Dataset")
    parser.add_argument("--adapter", help="measure its object encoder, and not the detection tool")
    parser.add_argument("--every", type=int, default=1, help="take one frame in this many")
    arguments = parser.parse_args()
    files = sorted(arguments.checkout.glob("images/test/*.png"))[:: arguments.every]
    if not files:
        raise SystemExit(f"{arguments.checkout} has no images/test/*.png.")
    find = (encoder_finder if arguments.adapter else tool_finder)(PolicySettings(adapter=arguments.adapter))
    outcomes: dict[str, list[tuple[bool, str]]] = {"Recall": [], "Precision": []}
    for file in files:
        image = pictures.decode(file.read_bytes())
        with torch.inference_mode():
            found_px = np.reshape(find(image), (-1, 4)) * (pictures.size_px(image) * 2)
        true_px = labelled_px(arguments.checkout / "labels" / "test" / f"{file.stem}.xml")
        for collected, new in zip(outcomes.values(), hits(true_px, found_px), strict=True):
            collected += [(each, file.stem) for each in new]
    print(f"{len(files)} frames")
    for name, pairs in outcomes.items():
        if pairs:
            print(
                "{}: {:.2f} ({:.2f} to {:.2f}) of {} boxes".format(name, *estimate(*zip(*pairs, strict=True)))
            )


if __name__ == "__main__":
    main()
