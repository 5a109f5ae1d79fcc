"""The sensors' blueprints, each with CARLA's attributes and their defaults."""

from typing import Any

Defaults = dict[str, Any]

_TIMED: Defaults = {"sensor_tick": 0.0}
_NOISY = _TIMED | {"noise_seed": 0}
# CARLA has no `on_demand`. With it, a sensor measures only the frame after a `set_transform`.
_COSTLY = _TIMED | {"on_demand": False}

# The lens and the film have no effect: these cameras are ideal pinholes.
_LENS: Defaults = {
    "lens_circle_falloff": 5.0,
    "lens_circle_multiplier": 0.0,
    "lens_k": -1.0,
    "lens_kcube": 0.0,
    "lens_x_size": 0.08,
    "lens_y_size": 0.08,
}
_FILM: Defaults = {
    "enable_postprocess_effects": True,
    "gamma": 2.2,
    "exposure_mode": "histogram",
    "exposure_compensation": 0.0,
    "exposure_min_bright": 10.0,
    "exposure_max_bright": 12.0,
    "exposure_speed_up": 3.0,
    "exposure_speed_down": 1.0,
    "calibration_constant": 16.0,
    "shutter_speed": 200.0,
    "iso": 100.0,
    "fstop": 1.4,
    "min_fstop": 1.2,
    "blade_count": 5,
    "focal_distance": 1000.0,
    "blur_amount": 1.0,
    "blur_radius": 0.0,
    "motion_blur_intensity": 0.45,
    "motion_blur_max_distortion": 0.35,
    "motion_blur_min_object_screen_size": 0.1,
    "lens_flare_intensity": 0.1,
    "bloom_intensity": 0.675,
    "slope": 0.88,
    "toe": 0.55,
    "shoulder": 0.26,
    "black_clip": 0.0,
    "white_clip": 0.04,
    "temp": 6500.0,
    "tint": 0.0,
    "chromatic_aberration_intensity": 0.0,
    "chromatic_aberration_offset": 0.0,
}
_CAMERA = _COSTLY | {"image_size_x": 800, "image_size_y": 600, "fov": 90.0} | _LENS
_EVENTS: Defaults = {
    "positive_threshold": 0.3,
    "negative_threshold": 0.3,
    "sigma_positive_threshold": 0.0,
    "sigma_negative_threshold": 0.0,
    "refractory_period_ns": 0,
    "use_log": True,
    "log_eps": 0.001,
}
_SWEEP = _COSTLY | {
    "channels": 32,
    "range": 10.0,
    "points_per_second": 56000,
    "rotation_frequency": 10.0,
    "upper_fov": 10.0,
    "lower_fov": -30.0,
    "horizontal_fov": 360.0,
}
_LOSSES: Defaults = {
    "atmosphere_attenuation_rate": 0.004,
    "dropoff_general_rate": 0.45,
    "dropoff_intensity_limit": 0.8,
    "dropoff_zero_intensity": 0.4,
    "noise_stddev": 0.0,
    "noise_seed": 0,
}
_FIX: Defaults = {
    f"noise_{axis}_{kind}": 0.0 for axis in ("lat", "lon", "alt") for kind in ("stddev", "bias")
}
_RADIO = _NOISY | {
    "channel_id": "Default",
    "frequency_ghz": 5.9,
    "transmit_power": 21.5,
    "receiver_sensitivity": -99.0,
    "combined_antenna_gain": 10.0,
    "scenario": "highway",
    "path_loss_model": "winner",
    "path_loss_exponent": 2.7,
    "d_ref": 1.0,
    "filter_distance": 500.0,
    "use_etsi_fading": True,
    "custom_fading_stddev": 0.0,
}
_AWARENESS: Defaults = {
    "gen_cam_min": 0.1,
    "gen_cam_max": 1.0,
    "fixed_rate": False,
    "noise_vel_stddev_x": 0.0,
    **{f"noise_{name}_{kind}": 0.0 for name in ("head", "yawrate") for kind in ("stddev", "bias")},
    **{f"noise_accel_stddev_{axis}": 0.0 for axis in "xyz"},
}

SENSORS: dict[str, Defaults] = {
    "sensor.camera.rgb": _CAMERA | _FILM,
    "sensor.camera.depth": _CAMERA,
    "sensor.camera.semantic_segmentation": _CAMERA,
    "sensor.camera.dvs": _CAMERA | _FILM | _EVENTS,
    "sensor.camera.instance_segmentation": _CAMERA,
    "sensor.camera.normals": _CAMERA,
    "sensor.camera.optical_flow": _CAMERA,
    "sensor.lidar.ray_cast": _SWEEP | _LOSSES,
    "sensor.lidar.ray_cast_semantic": _SWEEP,
    "sensor.other.radar": _COSTLY
    | _NOISY
    | {"horizontal_fov": 30.0, "vertical_fov": 30.0, "range": 100.0, "points_per_second": 1500},
    "sensor.other.obstacle": _TIMED
    | {"distance": 5.0, "hit_radius": 0.5, "only_dynamics": False, "debug_linetrace": False},
    "sensor.other.collision": {},
    "sensor.other.lane_invasion": {},  # The client computes it.
    "sensor.other.gnss": _NOISY | _FIX,
    "sensor.other.imu": _NOISY
    | {
        f"noise_{kind}_{axis}": 0.0 for kind in ("accel_stddev", "gyro_stddev", "gyro_bias") for axis in "xyz"
    },
}
# CARLA's example scripts look these up at start, whether or not they use them. Spawning one is refused.
UNSERVED_SENSORS: dict[str, Defaults] = {
    "sensor.camera.cosmos_visualization": _CAMERA,
    "sensor.other.rss": {},
    "sensor.other.v2x": _RADIO | _FIX | _AWARENESS,
    "sensor.other.v2x_custom": _RADIO,
}
