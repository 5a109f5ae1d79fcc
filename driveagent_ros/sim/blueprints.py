"""The blueprint library, with the attributes that ScenarioRunner and the Leaderboard set."""

from typing import Any

from driveagent_ros.sim.models import MODELS, Model, Tag

BOOL, INT, FLOAT, STRING, COLOUR = range(1, 6)
PAINTS = ["200,200,205", "170,25,25", "25,55,140", "30,30,34", "235,235,230", "40,105,70", "215,160,30"]
BASE_TYPES = {"van": "van", "truck": "truck", "bicycle": "bicycle", "motorcycle": "motorcycle"}

_CAMERA = {
    "image_size_x": 800,
    "image_size_y": 600,
    "fov": 90.0,
    "sensor_tick": 0.0,
    # Accepted and ignored: these cameras are ideal pinholes.
    "lens_circle_multiplier": 0.0,
    "lens_circle_falloff": 5.0,
    "chromatic_aberration_intensity": 0.0,
    "chromatic_aberration_offset": 0.0,
}
_NOISY = {"sensor_tick": 0.0, "noise_seed": 0}
SENSORS: dict[str, dict[str, Any]] = {
    "sensor.camera.rgb": _CAMERA,
    "sensor.camera.depth": _CAMERA,
    "sensor.camera.semantic_segmentation": _CAMERA,
    "sensor.other.collision": {},
    "sensor.other.lane_invasion": {},  # The client computes it.
    "sensor.other.gnss": _NOISY
    | {f"noise_{axis}_{kind}": 0.0 for axis in ("lat", "lon", "alt") for kind in ("stddev", "bias")},
    "sensor.other.imu": _NOISY
    | {
        f"noise_{kind}_{axis}": 0.0 for kind in ("accel_stddev", "gyro_stddev", "gyro_bias") for axis in "xyz"
    },
}


def definitions() -> list[list[Any]]:
    attributes = {type_id: _model_attributes(model) for type_id, model in MODELS.items()}
    for type_id, defaults in SENSORS.items():
        attributes[type_id] = [_attribute(name, value) for name, value in defaults.items()]
    return [
        [uid, type_id, type_id.replace(".", ","), [_attribute("role_name", "default"), *own]]
        for uid, (type_id, own) in enumerate(attributes.items(), start=1)
    ]


def _model_attributes(model: Model) -> list[list[Any]]:
    if model.is_walker:
        return [_attribute("is_invincible", True), _attribute("generation", 2, modifiable=False)]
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
    colour = ["color", COLOUR, PAINTS[0], PAINTS, True, False]
    return [colour, *(_attribute(name, value, modifiable=False) for name, value in fixed.items())]


def _attribute(name: str, value: Any, modifiable: bool = True) -> list[Any]:
    kind = {bool: BOOL, int: INT, float: FLOAT, str: STRING}[type(value)]
    text = str(value).lower() if kind == BOOL else str(value)
    return [name, kind, text, [text], modifiable, False]
