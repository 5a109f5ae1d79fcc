"""The blueprint library, with the attributes that ScenarioRunner and the Leaderboard set."""

import re
from typing import Any

from driveagent_ros.sim import wire
from driveagent_ros.sim.actor_catalogue import MODELS, Model, Tag
from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.sensor_catalogue import SENSORS, UNSERVED_SENSORS

BOOL, INT, FLOAT, STRING, COLOUR = range(1, 6)
PAINTS = ["200,200,205", "170,25,25", "25,55,140", "30,30,34", "235,235,230", "40,105,70", "215,160,30"]
WALKER_SPEEDS_MPS = ["0.0", "1.5", "3.5"]
"""Standing, walking and running: scripts pick one by its place."""
MAX_ATTRIBUTES = 200
MAX_ATTRIBUTE_CHARACTERS = 1000
BASE_TYPES = {"van": "van", "truck": "truck", "bicycle": "bicycle", "motorcycle": "motorcycle"}

# CARLA's example scripts look these up at start, whether or not they use them. Spawning one is refused.
LISTED_ONLY: dict[str, dict[str, Any]] = {
    "controller.ai.walker": {},
    "static.prop.mesh": {"mesh_path": "", "scale": 1.0},  # The Leaderboard's parked cars in Town12 and 13.
}


def definitions() -> list[list[Any]]:
    attributes = {type_id: _model_attributes(model) for type_id, model in MODELS.items()}
    for type_id, defaults in (SENSORS | UNSERVED_SENSORS | LISTED_ONLY).items():
        attributes[type_id] = [_attribute(name, value) for name, value in defaults.items()]
    return [
        [uid, type_id, type_id.replace(".", ","), [_attribute("role_name", "default"), *own]]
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


def _model_attributes(model: Model) -> list[list[Any]]:
    if model.is_walker:
        speed = ["speed", FLOAT, "0.0", WALKER_SPEEDS_MPS, True, False]
        return [speed, _attribute("is_invincible", True), _attribute("generation", 2, modifiable=False)]
    if not model.is_vehicle:
        return []
    fixed = {
        "base_type": BASE_TYPES.get(model.shape, "car"),
        "special_type": "emergency" if model.emergency else "",
        "generation": 2,
        "number_of_wheels": 2 if model.tag in (Tag.BICYCLE, Tag.MOTORCYCLE) else 4,
        "has_lights": model.tag != Tag.BICYCLE,
        "has_dynamic_doors": False,
    }
    paint = ["color", COLOUR, PAINTS[0], PAINTS, True, False]
    return [paint, *(_attribute(name, value, modifiable=False) for name, value in fixed.items())]


def _attribute(name: str, value: Any, modifiable: bool = True) -> list[Any]:
    kind = {bool: BOOL, int: INT, float: FLOAT, str: STRING}[type(value)]
    text = str(value).lower() if kind == BOOL else str(value)
    return [name, kind, text, [text], modifiable, False]
