"""The blueprint library, with CARLA's attributes."""

import bisect
import math
import re
from typing import Any

from driveagent_ros.core.blueprint_sizes import KINDS
from driveagent_ros.sim import wire
from driveagent_ros.sim.actor_catalogue import CHILD_BELOW_M, MESH, MODELS, VEHICLES, Model, Tag
from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.sensor_catalogue import SENSORS, UNSERVED_SENSORS

BOOL, INT, FLOAT, STRING, COLOUR = range(1, 6)
PAINTS = ["200,200,205", "170,25,25", "25,55,140", "30,30,34", "235,235,230", "40,105,70", "215,160,30"]
WALKER_SPEEDS_MPS = ["0.0", "1.5", "3.5"]
"""Standing, walking and running: scripts pick one by its place."""
MAX_ATTRIBUTES = 200
MAX_ATTRIBUTE_CHARACTERS = 1000
ROLE_NAMES = {"vehicle": "autopilot", "walker": "pedestrian"}
# The first walker of each of CARLA's generations.
WALKER_GENERATIONS = (1, 15, 50)
PROP_SIZES = {0.3: "tiny", 1.0: "small", 2.5: "medium", 5.0: "big", math.inf: "huge"}
"""By the longest side, in metres."""

FRICTION_TRIGGER = "static.trigger.friction"
# The blueprints that are neither a sensor nor of one model.
OTHERS: dict[str, dict[str, Any]] = {
    "controller.ai.walker": {},
    MESH: {"mesh_path": "", "mass": 0.0, "scale": 1.0},
    FRICTION_TRIGGER: {"friction": 3.5, "extent_x": 1.0, "extent_y": 1.0, "extent_z": 1.0},
    "util.actor.empty": {},
}


def definitions() -> list[list[Any]]:
    attributes = {type_id: _model_attributes(model) for type_id, model in MODELS.items()}
    for type_id, defaults in (SENSORS | UNSERVED_SENSORS | OTHERS).items():
        attributes[type_id] = [_attribute(name, value) for name, value in defaults.items()]
    return [
        [uid, type_id, type_id.replace(".", ","), [*_names(type_id), *own]]
        for uid, (type_id, own) in enumerate(attributes.items(), start=1)
    ]


def check_attributes(attributes: list[list[Any]]) -> None:
    """Refuses malformed attributes. The client lets any text pass as a number, and other clients read it."""
    if len(attributes) > MAX_ATTRIBUTES:
        raise RpcError(f"an actor has more attributes than the limit of {MAX_ATTRIBUTES}")
    for name, kind, text in attributes:
        if not ((type(name), type(kind), type(text)) == (str, int, str) and BOOL <= kind <= COLOUR):
            raise RpcError(f"the attribute {name!r} is malformed")
        if len(name) + len(text) > MAX_ATTRIBUTE_CHARACTERS:
            raise RpcError(
                f"an attribute is longer than the limit of {MAX_ATTRIBUTE_CHARACTERS:,} characters"
            )
        if kind == COLOUR:
            colour(text)
        elif kind in (INT, FLOAT):
            number(name, text)


def number(name: str, text: str) -> float:
    try:
        return wire.number(float(text))
    except (RpcError, ValueError):
        raise RpcError(f"the attribute {name} must be a number, not {text!r}") from None


def colour(text: str) -> tuple[int, int, int]:
    if not (parts := re.fullmatch(r" *(\d{1,3}), *(\d{1,3}), *(\d{1,3}) *", text)):
        raise RpcError(f"a colour is written like 255,128,0, not {text!r}")
    red, green, blue = (min(int(part), 255) for part in parts.groups())
    return red, green, blue


def _names(type_id: str) -> list[list[Any]]:
    role_name = ROLE_NAMES.get(type_id.partition(".")[0], "prop" if type_id in MODELS else "default")
    return [_attribute("role_name", role_name), _attribute("ros_name", type_id)]


def _model_attributes(model: Model) -> list[list[Any]]:
    fixed: dict[str, Any]
    if model.is_vehicle:
        spec = VEHICLES[model.type_id]
        paint = ["color", COLOUR, PAINTS[0], PAINTS, True, False]
        settable = [paint, _attribute("sticky_control", True), _attribute("terramechanics", False)]
        fixed = {
            "object_type": "",
            "base_type": KINDS[model.type_id],
            "special_type": spec.special_type,
            "generation": spec.generation,
            "number_of_wheels": 2 if model.tag in (Tag.BICYCLE, Tag.MOTORCYCLE) else 4,
            "has_lights": spec.has_lights,
            "has_dynamic_doors": spec.has_dynamic_doors,
        }
    elif model.is_walker:
        serial = int(model.type_id.rpartition(".")[2])
        speed = ["speed", FLOAT, "0.0", WALKER_SPEEDS_MPS, True, False]
        settable = [speed, _attribute("is_invincible", True), _attribute("use_wheelchair", False)]
        fixed = {
            "generation": bisect.bisect(WALKER_GENERATIONS, serial),
            "age": "child" if 2 * model.half_extent_m[2] < CHILD_BELOW_M else "adult",
            "gender": "female" if serial % 2 else "male",
            "can_use_wheelchair": False,
        }
    else:
        longest_m, settable = 2 * max(model.half_extent_m), []
        fixed = {"size": next(size for below_m, size in PROP_SIZES.items() if longest_m < below_m)}
    return [*settable, *(_attribute(name, value, modifiable=False) for name, value in fixed.items())]


def _attribute(name: str, value: Any, modifiable: bool = True) -> list[Any]:
    kind = {bool: BOOL, int: INT, float: FLOAT, str: STRING}[type(value)]
    text = str(value).lower() if kind == BOOL else str(value)
    return [name, kind, text, [text], modifiable, False]
