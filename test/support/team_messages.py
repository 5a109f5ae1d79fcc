"""Ticks, bodies and communicators for tests of a team's messages."""

from driveagent_ros.core.actions import Direction, Speed, make_plan
from driveagent_ros.core.clock import ticks
from driveagent_ros.core.messages import EgoState, Navigation, Tick
from driveagent_ros.team.channel import Channel, ChannelConfig
from driveagent_ros.team.communicator import Communicator
from driveagent_ros.team.message import MovingBox, PeerMessage

GO, HALT = (make_plan([speed] * 4, [Direction.STRAIGHT] * 4) for speed in (Speed.KEEP, Speed.STOP))


def at(time_s, x_m=0.0, y_m=0.0, yaw_rad=0.0):
    ego = EgoState(
        position_m=(x_m, y_m, 0),
        roll_pitch_yaw_rad=(0, 0, yaw_rad),
        velocity_mps=(0, 0, 0),
        angular_velocity_rps=(0, 0, 0),
        speed_limit_mps=10,
    )
    clock = {"frame": ticks(time_s), "time_s": time_s, "stamp_ns": 0}
    return Tick(episode="e", **clock, ego=ego, navigation=Navigation(text=""), decision_due=True)


def body(x_m, y_m=0.0, label="pedestrian", velocity_mps=(0, 0)):
    size = {"yaw_rad": 0, "half_extent_m": (0.2, 0.2, 0.9)}
    return MovingBox(label=label, centre_m=(x_m, y_m, 0.9), velocity_mps=velocity_mps, **size)


def message(**fields):
    return PeerMessage(version=1, state=body(0, label="car"), plan=GO, **fields)


def communicators(*names, **reach):
    channel = Channel(ChannelConfig(**reach))
    return [Communicator(channel.radio(name), 0.5) for name in names]


def turn(communicator, tick, seen_ego=(), plan=GO, **saying):
    return communicator.perceive(tick, seen_ego), communicator.speak(tick, plan, **saying)
