"""Monocular 3D detection: an open-vocabulary detector's 2D boxes, lifted to 3D."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Detection, ToolResult
from driveagent_ros.core.rig import Camera, Depth, RgbImage
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools import depth, detection, lifting, object_classes
from driveagent_ros.tools.checkpoints import read_config
from driveagent_ros.tools.nms import ScoredBox, suppress_duplicates
from driveagent_ros.tools.tool import Job

if TYPE_CHECKING:
    from driveagent_ros.tools.depth_anything import DepthAnything

# Each unit of residual costs this share of the score: a "car" of a size or place that no car has is dropped.
RESIDUAL_PENALTY = 0.03
APPEARANCE_WEIGHT = 4.0
# Beyond this, a pixel is metres of range.
MAX_RANGE_M = 80.0
OWN_HALF_EXTENT_M = (3.0, 1.1)
log = logging.getLogger(__name__)


class LiftedDetection(detection.DetectionTool):
    def __init__(self, settings: ToolSettings) -> None:
        super().__init__(settings)
        read_config("detector", settings.detector, "owlvit")
        # Only now, since importing torch takes seconds.
        from driveagent_ros.tools.owl import Owl

        self._owl = Owl(settings.detector, settings.device)
        self._depth = _metric_model(settings)
        self.provider = (
            f"{settings.detector} with {settings.depth_model}" if self._depth else settings.detector
        )

    def find(self, image: RgbImage, phrases: Sequence[str]) -> list[ScoredBox]:
        """The 2D boxes, before they are lifted."""
        sought = object_classes.wanted(phrases)
        boxes, scores = self._owl.detect(image, [f"a {word}" for kind in sought for word in kind.words])
        firsts = np.cumsum([0, *(len(kind.words) for kind in sought[:-1])])
        return suppress_duplicates(boxes, np.maximum.reduceat(scores, firsts, axis=1), sought)

    def run(self, job: Job) -> ToolResult:
        camera, scored_boxes = detection.camera_of(job), self.find(job.picture, detection.phrases(job))
        depth_m = self._depth.estimate(job.picture) if self._depth and scored_boxes else None
        return detection.result(
            job, place(scored_boxes, camera, job.picture.shape[1] / job.picture.shape[0], depth_m)
        )


def place(
    scored_boxes: Sequence[ScoredBox], camera: Camera, aspect: float, depth_m: Depth | None
) -> list[Detection]:
    placed = []
    for kind, outline, score, alternatives in scored_boxes:
        fits = []
        for alternative, alternative_score in ((kind, score), *alternatives):
            shape = alternative.shape or lifting.UNKNOWN
            box, residual = lifting.lift(alternative.label, outline, shape, camera, aspect, depth_m)
            # The detector mixes up cars, vans and buses, and their sizes help to tell them apart.
            # This is -2 log likelihood, in which a loose shape pays for fitting anything.
            fits.append(
                (
                    residual + 6 * np.log(shape.spread) - APPEARANCE_WEIGHT * np.log(alternative_score),
                    residual,
                    box,
                )
            )
        _, residual, box = min(fits, key=lambda fit: fit[0])
        score *= np.exp(-RESIDUAL_PENALTY * residual) if kind.shape else 1.0
        # The ego's own bonnet, boot and shadow.
        own = (np.abs(box.centre_ego_m[:2]) < OWN_HALF_EXTENT_M).all()
        if score >= kind.least_score and not own and np.hypot(*box.centre_ego_m[:2]) < MAX_RANGE_M:
            placed.append(box.model_copy(update={"score": float(score)}))
    return placed


def _metric_model(settings: ToolSettings) -> "DepthAnything | None":
    """Loads the depth model, if it is metric.

    Detection works without it, and `provider` says whether it has it.
    """
    try:
        return depth.ModelDepth(settings).model if depth.is_metric(settings.depth_model) else None
    except InputError as error:
        log.info("Detection goes by the ground plane alone. %s", error)
        return None
