"""3D detection from one picture: an open-vocabulary detector's boxes, lifted."""

import cv2

from driveagent_ros.core.messages import ToolResult
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools import detection, lifting
from driveagent_ros.tools.checkpoints import read_config
from driveagent_ros.tools.tool import Job

SHAPES = {
    "car": lifting.Shape((4.5, 1.9, 1.55), 0.1),
    "truck": lifting.Shape((6.0, 2.4, 2.6), 0.25),
    "bus": lifting.Shape((10.0, 2.6, 3.2), 0.2),
    "motorcycle": lifting.Shape((2.1, 0.8, 1.4), 0.15),
    "bicycle": lifting.Shape((1.7, 0.6, 1.4), 0.2),
    "pedestrian": lifting.Shape((0.5, 0.5, 1.75), 0.12),
    "traffic sign": lifting.Shape((0.5, 0.5, 0.75), 0.3, 2.0, 0.8),
}


class LiftedDetection(detection.DetectionTool):
    def __init__(self, settings: ToolSettings) -> None:
        super().__init__(settings)
        read_config("detector", settings.detector, "owlvit")
        # Only now, since importing torch takes seconds.
        from driveagent_ros.tools.owl import Owl

        self._owl = Owl(settings.detector, settings.device)
        self.provider = settings.detector

    def run(self, job: Job) -> ToolResult:
        view, labels = detection.camera_of(job), [*SHAPES, *detection.phrases(job)]
        boxes, scores = self._owl.look(job.picture, [f"a photo of a {label}" for label in labels])
        found = []
        for index in cv2.dnn.NMSBoxes(
            [(*box[:2], *(box[2:] - box[:2])) for box in boxes], scores.max(axis=1).tolist(), 0.1, 0.4
        ):
            label = labels[scores[index].argmax()]
            aspect = job.picture.shape[1] / job.picture.shape[0]
            found.append(
                lifting.lift(label, boxes[index], SHAPES.get(label, lifting.UNKNOWN), view, aspect)[0]
            )
        return detection.result(job, found)
