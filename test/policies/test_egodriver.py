"""A driver behind the `egodriver` contract, served by the real `carla-driver-interface`."""

import time
from contextlib import contextmanager

import numpy as np
import pytest
from carla_driver_interface.driver import BaseDriver, DriveResult
from carla_driver_interface.geometry import Pose, Trajectory
from carla_driver_interface.server import build_server

from driveagent_ros.core.errors import InputError, ServerError
from driveagent_ros.core.messages import RoutePoint
from driveagent_ros.core.settings import Settings
from driveagent_ros.core.vehicle import CENTRE_TO_REAR_AXLE_M
from driveagent_ros.policies.runner import PolicyRunner
from driveagent_ros.tools.client import LocalToolClient

from support import samples

NORTH_RAD = np.pi / 2


class Peer(BaseDriver):
    name = "peer"

    def __init__(self, answer):
        self.answer, self.closed = answer, 0

    def drive(self, ctx):
        self.seen = ctx
        return self.answer(ctx)

    def on_session_close(self, session):
        self.closed += 1


def turning_left(ctx):
    plan = Trajectory([ctx.time_now_us + 2_000_000], [Pose.from_xyz_yaw(10, 4, 0, NORTH_RAD)])
    return DriveResult(trajectory_in_rig=plan, debug_scalars={"doubt": 0.25})


@contextmanager
def served(peer, mode="carla", **options):
    server, port = build_server(peer, host="127.0.0.1", port=0, mode=mode)
    server.start()
    try:
        yield begun(port, **options), server
    finally:
        server.stop(0)


def begun(port, **options):
    settings = Settings(policy=f"grpc://127.0.0.1:{port}", **options)
    runner = PolicyRunner(settings, LocalToolClient(settings))
    runner.begin(briefing())
    return runner


def briefing():
    route = [RoutePoint(position_m=(100, 50 + y_m, 0), yaw_rad=NORTH_RAD, lane_id="1") for y_m in range(30)]
    return samples.briefing().model_copy(update={"route": tuple(route), "seed": 7})


def frame(number=10):
    """The car is on the route, heading north at 3 m/s."""
    shown = samples.frame(number)
    place = {"position_m": (100, 55, 0), "roll_pitch_yaw_rad": (0, 0, NORTH_RAD), "velocity_mps": (0, 3, 0)}
    return type(shown)(
        shown.tick.model_copy(update={"ego": shown.tick.ego.model_copy(update=place)}), shown.views
    )


@pytest.mark.parametrize("mode", ["carla", "alpasim"])
def test_the_driver_gets_the_rig_frame_and_its_answer_comes_back_in_ours(mode):
    peer = Peer(turning_left)
    with served(peer, mode, policy_arg=["cameras=front:camera_front, back"]) as (runner, _):
        decision = runner.decide(frame())
        runner.begin(briefing())
    session = peer.seen.session
    assert (session.seed, peer.seen.time_now_us, peer.closed) == (7, 500_000, 1)
    assert session.speed_mps() == pytest.approx(3)
    assert session.latest_pose().position == pytest.approx((100, 55 - CENTRE_TO_REAR_AXLE_M, 0), abs=1e-3)
    route_m = session.route_waypoints_in_rig
    assert route_m[0] == pytest.approx((0, 0, 0), abs=1e-3) and route_m[-1] == pytest.approx(
        (98, 0, 0), abs=1
    )
    assert list(session.cameras) == ["camera_front", "back"]
    optical = Pose.from_proto(session.cameras["camera_front"].rig_to_camera)
    assert optical.transform_points([(0, 0, 1)])[0] == pytest.approx(
        (1.8 + CENTRE_TO_REAR_AXLE_M, 0, 1.6), abs=1e-3
    )
    assert session.latest_frame("back").as_array()[450, 800] == pytest.approx(samples.VIEW_RGB["back"], abs=3)
    [waypoint] = decision.trajectory
    assert waypoint == pytest.approx((2, 10 - CENTRE_TO_REAR_AXLE_M, 4 + CENTRE_TO_REAR_AXLE_M), abs=2e-3)
    assert decision.text == {"carla": "doubt 0.25", "alpasim": ""}[mode] and not runner.profile.privileged


def test_no_trajectory_is_to_stand_and_an_ended_session_is_to_brake():
    answers = [DriveResult(Trajectory.empty()), DriveResult(Trajectory.empty(), terminate_session=True)]
    with served(Peer(lambda _: answers.pop(0))) as (runner, _):
        standing, ended = runner.decide(frame(0)), runner.decide(frame(10))
    assert {waypoint[1:] for waypoint in standing.trajectory} == {(0, 0)}
    assert not ended.has_plan and "end its session" in ended.problem


def raising(text):
    def answer(_):
        raise RuntimeError(text)

    return answer


@pytest.mark.parametrize(
    ("answer", "message", "is_fault"),
    [
        (raising("shapes do not match"), "shapes do not match", False),
        (raising("CUDA out of memory"), "out of memory", True),
        (lambda _: time.sleep(3), "No answer to drive", True),
    ],
)
def test_the_drivers_exception_is_scored_and_its_servers_trouble_is_a_fault(answer, message, is_fault):
    with served(Peer(answer), model_timeout_s=2, policy_arg=["cameras=front"]) as (runner, _):
        failure = runner.decide(frame()).failure
    assert message in failure.message and failure.is_fault == is_fault


def test_a_server_that_has_gone_is_a_fault():
    with served(Peer(turning_left)) as (runner, server):
        assert runner.decide(frame(0)).has_plan
        server.stop(0).wait()
        assert runner.decide(frame(10)).failure.is_fault
        with pytest.raises(ServerError, match="UNAVAILABLE"):
            begun(runner._policy._address.rpartition(":")[2])


def test_a_refused_session_an_unknown_view_and_a_bad_address_are_bad_input():
    peer = Peer(turning_left)
    peer.on_session_start = raising("no camera_front_wide")
    with served(peer) as (runner, _), pytest.raises(InputError, match=r"refused .* no camera_front_wide"):
        runner.decide(frame())
    with pytest.raises(InputError, match="no view 'roof'"), served(peer, policy_arg=["cameras=roof"]):
        pass
    with pytest.raises(InputError, match="grpc://HOST:PORT"):
        begun("")
