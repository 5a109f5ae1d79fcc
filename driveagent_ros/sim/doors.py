"""A vehicle's open doors, which are drawn and can be hit."""

import math
from dataclasses import dataclass, replace

from driveagent_ros.sim.actor_catalogue import CAR_DOOR, MODELS, VEHICLES
from driveagent_ros.sim.actors import Actor, Body, RpcError, Vehicle
from driveagent_ros.sim.pose import Pose

# By CARLA's number for each door: its hinge as a share of the half length, and its side.
HINGES = {0: (0.4, -1), 1: (0.4, 1), 2: (-0.05, -1), 3: (-0.05, 1)}
ALL_DOORS = 6
OPEN_DEG = 65.0
DOOR = MODELS[CAR_DOOR]


@dataclass(eq=False, kw_only=True)
class Door(Actor):
    """The box of an open door. Clients know it only as its vehicle."""

    vehicle: Body


def swing_door(vehicle: Vehicle, number: int, opens: bool) -> None:
    if not VEHICLES[vehicle.type_id].has_dynamic_doors:
        raise RpcError(f"the doors of {vehicle.type_id} do not open")
    if number not in (*HINGES, ALL_DOORS):
        raise RpcError("only the four side doors open")
    length_m, width_m, _ = vehicle.half_extent_m
    back_m, out_m = (DOOR.half_extent_m[0] * part(math.radians(OPEN_DEG)) for part in (math.cos, math.sin))
    meant = {
        Pose(along * length_m - back_m, side * (0.9 * width_m + out_m), yaw_deg=-side * OPEN_DEG)
        for each, (along, side) in HINGES.items()
        if number in (each, ALL_DOORS)
    }
    were_open = set(vehicle.model.open_doors)
    now_open = were_open | meant if opens else were_open - meant
    vehicle.model = replace(vehicle.model, open_doors=tuple(sorted(now_open)))


def door_boxes(vehicle: Body) -> list[Door]:
    return [
        Door(
            id=vehicle.id,
            type_id=vehicle.type_id,
            pose=vehicle.pose.compose(mount),
            box_centre_m=(0.0, 0.0, DOOR.centre_z_m),
            half_extent_m=DOOR.half_extent_m,
            vehicle=vehicle,
        )
        for mount in vehicle.model.open_doors
    ]
