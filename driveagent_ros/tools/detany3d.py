"""3D detection by a DetAny3D server, the one that DriveAgent-R1 was trained with."""

import asyncio
import base64
import math
from typing import Annotated, Any

import httpx2
import numpy as np
from pydantic import BaseModel, ConfigDict, Field

from driveagent_ros.core import pictures
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.messages import Detection, ToolResult
from driveagent_ros.core.rig import Camera
from driveagent_ros.core.settings import ToolSettings
from driveagent_ros.tools import detection
from driveagent_ros.tools.tool import Job

CLASSES = ("car", "truck", "bus", "motorcycle", "bicycle", "person", "pedestrian", "traffic sign")
EMPTY_SCENE = "No objects detected"
HEALTH_WAIT_S = 10.0
# The server shrinks an image to this long side, and then crops it to whole patches about its centre.
LONG_SIDE_PX = 896
PATCH_PX = 14

Row = tuple[float, float, float]
Positive = Annotated[float, Field(gt=0)]


class DetAny3DReply(BaseModel):
    model_config = ConfigDict(allow_inf_nan=False)

    bboxes_3d: list[tuple[float, float, float, float, float, float, float]]
    """The centre in the optical frame; width, height and length; and yaw about the downward axis."""
    labels: list[str]
    camera_matrix: tuple[tuple[tuple[Positive, float, float], tuple[float, Positive, float], Row]]


class DetAny3D(detection.DetectionTool):
    def __init__(self, settings: ToolSettings) -> None:
        super().__init__(settings)
        try:
            url = httpx2.URL(settings.detector)
        except httpx2.InvalidURL:
            # Its message quotes the part that it could not read, which may be a password.
            raise InputError("The detector's URL is malformed.") from None
        if not url.host or not 0 <= (url.port or 0) < 2**16:
            raise InputError("The detector's URL is malformed: it needs a host and a valid port.")
        if b"@" in url.raw_path or "@" in url.fragment:
            raise InputError("The detector's URL is malformed: percent-encode its name and password.")
        # Kept out of the URL, which the HTTP library logs.
        self._login = (url.username, url.password) if url.userinfo else None
        self._url = url.copy_with(userinfo=b"", fragment=None)
        self._address = str(self._url.copy_with(query=None)).rstrip("/")
        self.provider = f"DetAny3D at {self._address}"
        health = self._ask("GET", "health", min(settings.tool_timeout_s, HEALTH_WAIT_S))
        if health.get("model_loaded") is not True:
            raise ServerError(f"{self.provider} has no model loaded.")

    def run(self, job: Job) -> ToolResult:
        camera = detection.camera_of(job)
        request = {
            "image": base64.b64encode(pictures.encode(job.picture, ".jpg")).decode(),
            "text_prompt": " . ".join(dict.fromkeys([*CLASSES, *detection.phrases(job)])),
        }
        answer = self._ask("POST", "detect", self.settings.tool_timeout_s, request)
        if answer.get("error") == EMPTY_SCENE:
            return detection.result(job, [])
        try:
            boxes = _calibrated(DetAny3DReply.model_validate(answer), camera, pictures.size_px(job.picture))
        except ValueError as error:
            raise ServerError(f"{self.provider} sent a reply that is not a list of boxes.") from error
        return detection.result(job, boxes)

    def _ask(self, method: str, route: str, wait_s: float, body: object = None) -> dict[str, Any]:
        url = self._url.copy_with(path=f"{self._url.path.rstrip('/')}/{route}")

        async def request() -> httpx2.Response:
            async with httpx2.AsyncClient(auth=self._login, timeout=None) as client:
                return await client.request(method, url, json=body)

        try:
            # The library's own time-outs start again with every byte.
            response = asyncio.run(asyncio.wait_for(request(), wait_s))
        except asyncio.TimeoutError:
            raise ServerError(
                f"{self.provider} did not answer within {wait_s:g} s (--tool-timeout-s)."
            ) from None
        except httpx2.HTTPError as error:
            raise ServerError(f"{self.provider} cannot be reached ({type(error).__name__}).") from None
        try:
            answer = dict(response.json())
        except (TypeError, ValueError):
            answer = {}
        if not response.is_success and answer.get("error") != EMPTY_SCENE:
            reason = " ".join(str(answer.get("error", response.reason_phrase)).split())[:200].rstrip(".")
            raise ServerError(f"{self.provider} answered HTTP {response.status_code}: {reason}.")
        return answer


def _calibrated(reply: DetAny3DReply, camera: Camera, size_px: tuple[int, int]) -> list[Detection]:
    """Corrects the boxes for the camera intrinsics, which the server only guesses.

    Each box keeps its pixel and its size in the image.
    """
    scale = LONG_SIDE_PX / max(size_px)
    width_px, height_px = (int(side_px * scale + 0.5) for side_px in size_px)
    true_intrinsics = camera.intrinsics(width_px, height_px)
    true_intrinsics[:2, 2] -= [side // 2 - side // PATCH_PX * PATCH_PX // 2 for side in (width_px, height_px)]
    guessed_intrinsics = np.array(reply.camera_matrix[0])
    correction = (
        np.linalg.solve(true_intrinsics, guessed_intrinsics)
        * true_intrinsics[1, 1]
        / guessed_intrinsics[1, 1]
    )
    return [
        Detection(
            label=label.strip()[: detection.MAX_PHRASE_CHARACTERS] or "object",
            centre_ego_m=camera.to_ego(correction @ centre_m).tolist(),
            size_m=(length_m, width_m, height_m),
            yaw_ego_rad=math.remainder(camera.yaw_ego_rad - yaw_rad, math.tau),
        )
        for (*centre_m, width_m, height_m, length_m, yaw_rad), label in zip(
            reply.bboxes_3d, reply.labels, strict=True
        )
    ]
