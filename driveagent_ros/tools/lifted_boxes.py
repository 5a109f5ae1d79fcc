"""3D detection from one picture: an open-vocabulary detector's boxes, lifted."""

import logging
from collections.abc import Sequence
from typing import TYPE_CHECKING

import numpy as np

from driveagent_ros.core.errors import InputError
from driveagent_ros.core.messages import Detection, ToolResult
from driveagent_ros.core.rig import Depth
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools import depth, detection, lifting, object_classes
from driveagent_ros.tools.checkpoints import read_config
from driveagent_ros.tools.nms import Sighting, sift
from driveagent_ros.tools.tool import Job

if TYPE_CHECKING:
    from driveagent_ros.tools.depth_anything import DepthAnything

# Each unit of misfit takes this share off the score: a "car" of a shape or place that no car has is dropped.
DOUBT = 0.03
LOOKS_WEIGHT = 4.0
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

    def run(self, job: Job) -> ToolResult:
        view, sought = detection.camera_of(job), object_classes.wanted(detection.phrases(job))
        boxes, scores = self._owl.look(job.picture, [f"a {word}" for kind in sought for word in kind.words])
        firsts = np.cumsum([0, *(len(kind.words) for kind in sought[:-1])])
        sightings = sift(boxes, np.maximum.reduceat(scores, firsts, axis=1), sought)
        depth_m = self._depth.estimate(job.picture) if self._depth and sightings else None
        return detection.result(
            job, place(sightings, view, job.picture.shape[1] / job.picture.shape[0], depth_m)
        )


def place(sightings: Sequence[Sighting], view: str, aspect: float, depth_m: Depth | None) -> list[Detection]:
    placed = []
    for kind, outline, score, rivals in sightings:
        fits = []
        for rival, rival_score in ((kind, score), *rivals):
            shape = rival.shape or lifting.UNKNOWN
            box, misfit = lifting.lift(rival.label, outline, shape, view, aspect, depth_m)
            # The detector mixes up cars, vans and buses, and their sizes help to tell them apart.
            # This is -2 log likelihood, in which a loose shape pays for fitting anything.
            fits.append((misfit + 6 * np.log(shape.spread) - LOOKS_WEIGHT * np.log(rival_score), misfit, box))
        _, misfit, box = min(fits, key=lambda fit: fit[0])
        score *= np.exp(-DOUBT * misfit) if kind.shape else 1.0
        # The ego's own bonnet, boot and shadow.
        own = (np.abs(box.centre_ego_m[:2]) < OWN_HALF_EXTENT_M).all()
        if score >= kind.least_score and not own and np.hypot(*box.centre_ego_m[:2]) < MAX_RANGE_M:
            placed.append(box.model_copy(update={"score": float(score)}))
    return placed


def _metric_model(settings: ToolSettings) -> "DepthAnything | None":
    """Detection works without it, and `provider` says whether it has it."""
    try:
        return depth.ModelDepth(settings).model if depth.is_metric(settings.depth_model) else None
    except InputError as error:
        log.info("Detection goes by the ground plane alone. %s", error)
        return None
