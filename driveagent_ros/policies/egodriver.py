"""`--policy grpc://HOST:PORT`: a driver in another process, behind AlpaSim's `egodriver` contract.

The contract's rig frame is on the ground below the rear axle. Its local frame is our map frame here.
"""

import math
import uuid
from collections.abc import Iterator
from contextlib import contextmanager, suppress

import grpc
import numpy as np
from carla_driver_interface import contract, protocol
from carla_driver_interface.geometry import Pose, body_to_optical, waypoints_to_proto
from carla_driver_interface.geometry import Trajectory as Poses

from driveagent_ros.core import frames, pictures
from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame, PolicyInfo, Thought, Tick
from driveagent_ros.core.policy import Policy
from driveagent_ros.core.rig import Camera
from driveagent_ros.core.rig_file import read_rig
from driveagent_ros.core.settings import PolicySettings
from driveagent_ros.core.trajectory import STAND_STILL
from driveagent_ros.core.vehicle import CENTRE_TO_REAR_AXLE_M

SCHEME = "grpc://"
CONNECT_TIMEOUT_S = 10.0
# The route has a point every metre.
ROUTE_AHEAD_POINTS, ROUTE_STEP_POINTS, SEARCH_POINTS = 100, 2, 60
JPEG_QUALITY = 90
CENTRE_IN_RIG = Pose.from_xyz_yaw(CENTRE_TO_REAR_AXLE_M, 0.0, 0.0, 0.0)
MAX_DETAIL_CHARACTERS = 500


class DriverError(Exception):
    """An exception in the driver's own code, on the server."""


class EgodriverPolicy(Policy):
    """Sends the cameras, the ego's motion and the route at each decision, and asks for a trajectory."""

    def __init__(self, settings: PolicySettings, cameras: str = "") -> None:
        """`cameras` lists the views to send, if not all. Each is `VIEW`, or `VIEW:ID` to rename it."""
        super().__init__(settings)
        self._address = settings.policy.removeprefix(SCHEME).rstrip("/")
        host, _, port = self._address.rpartition(":")
        if not (host and port.isdecimal() and int(port) < 2**16) or set("/@") & set(host):
            raise InputError(f"--policy takes {SCHEME}HOST:PORT, such as {SCHEME}localhost:50051.")
        views = list(read_rig(settings.rig).cameras)
        pairs = (name.strip().partition(":") for name in (cameras.split(",") if cameras else views))
        self._camera_ids = {view: logical_id or view for view, _, logical_id in pairs}
        if unknown := self._camera_ids.keys() - set(views):
            raise InputError(f"There is no view {min(unknown)!r}. The views are {', '.join(views)}.")
        self.needs_views = tuple(self._camera_ids)
        options = [*protocol.channel_options(), ("grpc.enable_http_proxy", 0)]
        self._stub = protocol.EgodriverServiceStub(grpc.insecure_channel(self._address, options))
        self._session: str | None = None
        with self._calling("get_version"):
            version, revision = contract.negotiate(self._stub, timeout=CONNECT_TIMEOUT_S)
        self._version = str(version.version_id)
        # AlpaSim's own drivers declare no revision, and take cameras as the newest does.
        self._knows_carla = "carla-driver-interface" in self._version
        self._revision = revision if self._knows_carla else contract.CONTRACT_REVISION

    def profile(self) -> PolicyInfo:
        return (
            super().profile().model_copy(update={"policy": "egodriver", "details": {"driver": self._version}})
        )

    def begin(self, briefing: EpisodeInfo) -> None:
        if self._session:
            with suppress(grpc.RpcError):  # A server that has started again does not know it.
                closing = protocol.DriveSessionCloseRequest(session_uuid=self._session)
                self._stub.close_session(closing, timeout=CONNECT_TIMEOUT_S)
        self._session = None
        self._briefing, self._route_index = briefing, 0
        self._route_m = np.array([point.position_m for point in briefing.route])

    def decide(self, frame: Frame) -> Thought:
        tick, timeout_s = frame.tick, self.settings.model_timeout_s
        session, now_us = self._session or self._start_session(frame), round(tick.time_s * 1e6)
        centre = Pose.from_rotation(tick.ego.position_m, frames.rotation(tick.ego.roll_pitch_yaw_rad))
        rig_pose = centre @ CENTRE_IN_RIG.inverse()
        with self._calling("an observation"):
            for view, logical_id in self._camera_ids.items():
                image = protocol.RolloutCameraImage.CameraImage(
                    logical_id=logical_id,
                    frame_start_us=now_us,
                    frame_end_us=now_us,
                    image_bytes=pictures.encode(frame.views[view], ".jpg", JPEG_QUALITY),
                )
                request = protocol.RolloutCameraImage(session_uuid=session, camera_image=image)
                self._stub.submit_image_observation(request, timeout=timeout_s)
            motion = protocol.RolloutEgoTrajectory(
                session_uuid=session,
                trajectory=Poses([now_us], [rig_pose]).to_proto(),
                dynamic_states=[_dynamic_state(tick.ego)],
            )
            self._stub.submit_egomotion_observation(motion, timeout=timeout_s)
            ahead_m = rig_pose.inverse().transform_points(self._route_ahead_m(rig_pose))
            route = protocol.Route(timestamp_us=now_us, waypoints=waypoints_to_proto(ahead_m))
            self._stub.submit_route(
                protocol.RouteRequest(session_uuid=session, route=route), timeout=timeout_s
            )
        with self._calling("drive"):
            question = protocol.DriveRequest(
                session_uuid=session,
                time_now_us=now_us,
                time_query_us=now_us + round(self._briefing.decide_every_s * 1e6),
                renderer_data=self._speed_limit(tick),
            )
            response = self._stub.drive(question, timeout=timeout_s)
        return _thought(response, centre, now_us)

    def _start_session(self, frame: Frame) -> str:
        """It waits for the first images, since their size is known only from them."""
        request = protocol.DriveSessionRequest(
            session_uuid=str(uuid.uuid4()), random_seed=self._briefing.seed
        )
        request.debug_info.scene_id = f"{self._briefing.town}/{self._briefing.route_id}"
        for view, logical_id in self._camera_ids.items():
            camera = _camera(
                logical_id, self._briefing.rig.cameras[view], pictures.size_px(frame.views[view])
            )
            request.rollout_spec.vehicle.available_cameras.append(
                contract.camera_to_revision(camera, contract.CONTRACT_REVISION, self._revision)
            )
        with self._calling("start_session"):
            metadata = contract.contract_metadata(self._revision)
            self._stub.start_session(request, timeout=self.settings.model_timeout_s, metadata=metadata)
        self._session = str(request.session_uuid)
        return self._session

    def _route_ahead_m(self, rig_pose: Pose) -> np.ndarray:
        window_m = self._route_m[self._route_index : self._route_index + SEARCH_POINTS]
        self._route_index += int(np.linalg.norm(window_m - rig_pose.position, axis=1).argmin())
        ahead_m = self._route_m[self._route_index : self._route_index + ROUTE_AHEAD_POINTS]
        if self._route_index + ROUTE_AHEAD_POINTS > len(self._route_m):
            # A driver would brake for the end of its route, and the drive counts only once it is there.
            yaw_rad = self._briefing.route[-1].yaw_rad
            beyond_m = np.outer(np.arange(1, ROUTE_AHEAD_POINTS), (math.cos(yaw_rad), math.sin(yaw_rad), 0))
            ahead_m = np.vstack([ahead_m, ahead_m[-1] + beyond_m])[:ROUTE_AHEAD_POINTS]
        # It starts abreast of the rig, or a driver that samples it by distance would lurch at each point.
        along = ahead_m[1] - ahead_m[0]
        start_m = ahead_m[0] + along * np.dot(rig_pose.position - ahead_m[0], along) / max(
            along @ along, 1e-6
        )
        return np.vstack([start_m, ahead_m[ROUTE_STEP_POINTS::ROUTE_STEP_POINTS]])

    def _speed_limit(self, tick: Tick) -> bytes:
        """CARLA's extension of the request. Its lights and actors would be privileged, and are left out."""
        data = protocol.CarlaRendererData(
            speed_limit_mps=tick.ego.speed_limit_mps, ego_traffic_light_distance_m=-1
        )
        return bytes(protocol.pack_renderer_data(data)) if self._knows_carla else b""

    @contextmanager
    def _calling(self, what: str) -> Iterator[None]:
        """Tells the driver's own exception, which is scored, from a fault of its server."""
        try:
            yield
        except contract.ContractError as error:
            raise InputError(f"The driver at {self._address} cannot be used: {error}.") from error
        except grpc.RpcError as error:
            code, details = error.code(), " ".join((error.details() or "").split())[:MAX_DETAIL_CHARACTERS]
            where = f"the driver at {self._address}"
            if code == grpc.StatusCode.FAILED_PRECONDITION and what == "start_session":
                raise InputError(f"The session was refused by {where}: {details}") from error
            if code == grpc.StatusCode.UNKNOWN and self._session and "out of memory" not in details.lower():
                raise DriverError(details) from None
            if code == grpc.StatusCode.DEADLINE_EXCEEDED:
                raise ServerError(f"No answer to {what} came from {where} (--model-timeout-s)") from error
            raise ServerError(f"The call for {what} to {where} failed with {code.name}: {details}") from error


def _camera(logical_id: str, mount: Camera, size_px: tuple[int, int]) -> protocol.AvailableCamera:
    (focal_px, _, middle_x_px), (_, _, middle_y_px), _ = mount.intrinsics(*size_px).tolist()
    pinhole = protocol.OpenCVPinholeCameraParam(
        principal_point_x=middle_x_px,
        principal_point_y=middle_y_px,
        focal_length_x=focal_px,
        focal_length_y=focal_px,
    )
    body = CENTRE_IN_RIG @ Pose.from_rotation(mount.position_ego_m, frames.rotation(mount.roll_pitch_yaw_rad))
    return protocol.AvailableCamera(
        logical_id=logical_id,
        rig_to_camera=body_to_optical(body).to_proto(),
        intrinsics=protocol.CameraSpec(
            opencv_pinhole_param=pinhole,
            logical_id=logical_id,
            resolution_w=size_px[0],
            resolution_h=size_px[1],
            shutter_type=protocol.ShutterType.GLOBAL,
        ),
    )


def _dynamic_state(ego: EgoState) -> protocol.DynamicState:
    """The rear axle's velocities, in the rig frame."""
    linear_mps, angular_rps = frames.to_body(
        [ego.velocity_mps, ego.angular_velocity_rps], (0.0, 0.0, 0.0), ego.roll_pitch_yaw_rad
    )
    linear_mps = linear_mps - np.cross(angular_rps, CENTRE_IN_RIG.position)
    linear, angular = waypoints_to_proto(np.array([linear_mps, angular_rps]))
    return protocol.DynamicState(linear_velocity=linear, angular_velocity=angular)


def _thought(response: protocol.DriveResponse, centre: Pose, now_us: int) -> Thought:
    # AlpaSim's drivers pickle their debug data, which is never read here.
    debug = protocol.unpack_debug_info(response.debug_info.unstructured_debug_info)
    text = ", ".join(f"{name} {value:.4g}" for name, value in sorted(debug.scalars.items())) if debug else ""
    if response.terminate_session:
        return Thought(plan=None, text=text, problem="the driver asked to end its session")
    to_ego, rows = centre.inverse(), []
    try:
        for timed in response.trajectory.poses:
            if timed.timestamp_us > now_us:
                x_m, y_m, _ = (
                    (to_ego @ Pose.from_proto(timed.pose) @ CENTRE_IN_RIG).position.round(3).tolist()
                )
                rows.append(((timed.timestamp_us - now_us) / 1e6, x_m, y_m))
    except ValueError:
        return Thought(plan=None, text=text, problem="the trajectory holds a pose with no valid rotation")
    # In the contract, no trajectory means to hold still.
    return Thought(trajectory=rows or STAND_STILL, text=text)
