"""A vehicle's open doors, which are drawn and can be hit."""

import math
from dataclasses import dataclass, replace

from driveagent_ros.sim.actor_catalogue import CAR_DOOR, MODELS, VEHICLES, Model
from driveagent_ros.sim.actors import Actor, RpcError, Vehicle
from driveagent_ros.sim.pose import Pose

# By CARLA's number for each door: its hinge as a share of the half length, and its side.
HINGES = {0: (0.4, -1), 1: (0.4, 1), 2: (-0.05, -1), 3: (-0.05, 1)}
ALL_DOORS = 6
OPEN_DEG = 65.0


@dataclass(eq=False, kw_only=True)
class Door(Actor):
    """An open door, where it is now. Clients know it only as its vehicle."""

    vehicle: Vehicle
    model: Model


def doors_meant(vehicle: Vehicle, number: int) -> set[int]:
    if not VEHICLES[vehicle.type_id].has_dynamic_doors:
        raise RpcError(f"the doors of {vehicle.type_id} do not open")
    if number not in (*HINGES, ALL_DOORS):
        raise RpcError("only the four side doors open")
    return set(HINGES) if number == ALL_DOORS else {number}


def open_doors(vehicle: Vehicle) -> list[Door]:
    model = replace(MODELS[CAR_DOOR], tag=vehicle.tag)
    (length_m, width_m, _), half_m = vehicle.half_extent_m, model.half_extent_m
    back_m, out_m = (half_m[0] * part(math.radians(OPEN_DEG)) for part in (math.cos, math.sin))
    return [
        Door(
            id=vehicle.id,
            type_id=vehicle.type_id,
            pose=vehicle.pose.compose(
                Pose(along * length_m - back_m, side * (0.9 * width_m + out_m), yaw_deg=-side * OPEN_DEG)
            ),
            box_centre_m=(0.0, 0.0, model.centre_z_m),
            half_extent_m=half_m,
            vehicle=vehicle,
            model=model,
        )
        for along, side in (HINGES[number] for number in sorted(vehicle.open_doors))
    ]
