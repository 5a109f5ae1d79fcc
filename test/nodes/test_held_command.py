"""How commands that name no frame are matched to ticks, and what an Ackermann command does to the car."""

import math

import pytest

from driveagent_ros.core import vehicle
from driveagent_ros.core.clock import TICK_S
from driveagent_ros.core.messages import EgoState, Navigation, Tick
from driveagent_ros.nodes.held_command import PATIENCE_S, Ackermann, HeldCommand, Pedals


def tick(forward_mps=0.0):
    ego = EgoState(
        position_m=(0, 0, 0),
        roll_pitch_yaw_rad=(0, 0, math.pi / 2),
        velocity_mps=(0, forward_mps, 0),
        angular_velocity_rps=(0, 0, 0),
        speed_limit_mps=9,
    )
    return Tick(
        episode="e",
        frame=0,
        time_s=0,
        stamp_ns=1,
        ego=ego,
        navigation=Navigation(text=""),
        decision_due=False,
    )


def holding(command):
    held = HeldCommand()
    held.receive(command, 0)
    return held


def speeds_mps(command, start_mps, count, slope_mps2=0.0):
    held, found = holding(command), [start_mps]
    for _ in range(count):
        control, now_mps = held.control(tick(found[-1])), found[-1]
        push_mps2 = vehicle.drive_mps2(control.throttle) * (-1 if control.reverse else 1) - slope_mps2
        loss_mps = (vehicle.brake_mps2(now_mps, control.brake) + vehicle.drag_mps2(now_mps, 0)) * TICK_S
        now_mps += push_mps2 * TICK_S
        found.append(math.copysign(max(abs(now_mps) - loss_mps, 0), now_mps))
    return found


@pytest.mark.parametrize(
    ("answers", "sensor_frames", "long_waits"),
    [
        (range(9), (), list(range(9))),  # It answers odometry, or has a timer on the wall clock.
        ((0, 4, 8), (0, 4, 8), [0, 1, 4, 8]),  # It answers a camera.
        ((1, 3, 5, 7), (), [0, 2, 5, 7]),  # It has a timer on the simulated clock.
        ((), (), [0]),
    ],
)
def test_the_world_waits_long_only_where_a_command_is_expected(answers, sensor_frames, long_waits):
    held, waits_s = HeldCommand(), []
    for frame in range(9):
        waits_s.append(held.wait_s(frame, frame in sensor_frames))
        if frame in answers:
            held.receive(Pedals(), frame)
    assert waits_s == [PATIENCE_S if frame in long_waits else TICK_S for frame in range(9)]


def test_a_command_holds_is_clamped_and_survives_a_bad_one():
    assert HeldCommand().control(tick()) is None
    held = holding(Pedals(throttle=1.5, steer=-2, hand_brake=True, reverse=True))
    with pytest.raises(ValueError, match="steer is nan"):
        held.receive(Pedals(steer=math.nan), 1)
    control = held.control(tick())
    assert (control.throttle, control.steer, control.hand_brake, control.reverse) == (1, -1, True, True)
    assert holding(Pedals(throttle=1, manual_gear_shift=True, gear=-1)).control(tick()).reverse
    assert holding(Pedals(throttle=1, manual_gear_shift=True)).control(tick()).throttle == 0


def test_an_ackermann_command_reaches_its_speed_in_either_direction_within_its_limit():
    assert speeds_mps(Ackermann(speed=8), 0, 200, slope_mps2=0.8)[-1] == pytest.approx(8, abs=0.05)
    assert speeds_mps(Ackermann(speed=-2), 5, 120)[-1] == pytest.approx(-2, abs=0.05)
    assert speeds_mps(Ackermann(), 8, 60)[-1] == 0
    assert speeds_mps(Ackermann(speed=8, acceleration=1), 0, 40)[-1] == pytest.approx(2, abs=0.05)


def test_a_positive_angle_steers_left_at_the_rate_given():
    steer = holding(Ackermann(steering_angle=0.2)).control(tick()).steer
    assert math.atan(2 * math.tan(-steer * vehicle.SLIP_RAD_PER_STEER)) == pytest.approx(0.2)
    slow = holding(Ackermann(steering_angle=0.2, steering_angle_velocity=1))
    assert [slow.control(tick()).steer / steer for _ in range(5)] == pytest.approx(
        [0.25, 0.5, 0.75, 1, 1], abs=0.01
    )
