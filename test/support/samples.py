"""Messages and images for tests that need no simulator."""

import numpy as np

from driveagent_ros.core import rig
from driveagent_ros.core.clock import TICK_NS, TICK_S
from driveagent_ros.core.messages import EgoState, EpisodeInfo, Frame, Navigation, Tick

ZERO = (0.0, 0.0, 0.0)
VIEW_RGB = dict(
    zip(
        rig.VIEWS,
        [(200, 0, 0), (0, 200, 0), (0, 0, 200), (200, 200, 0), (0, 200, 200), (200, 0, 200)],
        strict=True,
    )
)


def tick(frame=0, navigation="turn left in 30 m", speed_mps=0.0, episode="test"):
    ego = EgoState(
        position_m=ZERO,
        roll_pitch_yaw_rad=ZERO,
        velocity_mps=(speed_mps, 0.0, 0.0),
        angular_velocity_rps=ZERO,
        speed_limit_mps=30 / 3.6,
    )
    return Tick(
        episode=episode,
        frame=frame,
        time_s=frame * TICK_S,
        stamp_ns=frame * TICK_NS,
        ego=ego,
        navigation=Navigation(text=navigation),
        decision_due=True,
    )


def plain(rgb):
    return np.full((rig.HEIGHT_PX, rig.WIDTH_PX, 3), rgb, np.uint8)


def frame(number=0, **fields):
    """Each view is one colour, so that an image tells which view it came from."""
    return Frame(tick(number, **fields), {view: plain(rgb) for view, rgb in VIEW_RGB.items()})


def briefing():
    nothing = {"lanes": (), "stop_lines": (), "route": ()}
    return EpisodeInfo(episode="test", route_id="test", town="", decide_every_s=0.5, **nothing)
