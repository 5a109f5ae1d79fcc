"""The sensors' blueprints, each with its attributes' defaults."""

from typing import Any

_CAMERA = {
    "image_size_x": 800,
    "image_size_y": 600,
    "fov": 90.0,
    "sensor_tick": 0.0,
    # CARLA has no such attribute. With it, a camera draws only the frame after a `set_transform`.
    "on_demand": False,
    # Accepted and ignored: these cameras are ideal pinholes.
    "gamma": 2.2,
    "motion_blur_intensity": 0.0,
    "enable_postprocess_effects": True,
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
# CARLA's example scripts look these up at start, whether or not they use them. Spawning one is refused.
UNSERVED_SENSORS: dict[str, dict[str, Any]] = {
    "sensor.camera.cosmos_visualization": _CAMERA,
    "sensor.camera.dvs": _CAMERA,
    "sensor.camera.instance_segmentation": _CAMERA,
    "sensor.camera.normals": _CAMERA,
    "sensor.camera.optical_flow": _CAMERA,
    "sensor.lidar.ray_cast": {"range": 10.0},
    "sensor.lidar.ray_cast_semantic": {"range": 10.0},
    "sensor.other.radar": {"horizontal_fov": 30.0, "vertical_fov": 30.0},
}
