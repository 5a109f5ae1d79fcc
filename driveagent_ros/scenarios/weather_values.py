"""The values that `weather.*` can take."""

import difflib

from driveagent_ros.core.errors import InputError

WEATHER_RANGES = {
    **dict.fromkeys(("cloudiness", "precipitation", "precipitation_deposits", "wind_intensity"), (0, 100)),
    **dict.fromkeys(("fog_density", "wetness", "dust_storm"), (0, 100)),
    **dict.fromkeys(("fog_falloff", "scattering_intensity", "mie_scattering_scale"), (0, 100)),
    **{"rayleigh_scattering_scale": (0, 100), "fog_distance": (0, 10_000)},
    **{"sun_azimuth_angle": (0, 360), "sun_altitude_angle": (-90, 90)},
}


def weather_value(name: str, text: str) -> float:
    if name not in WEATHER_RANGES:
        hint = "".join(f" Is it {each}?" for each in difflib.get_close_matches(name, WEATHER_RANGES, 1))
        raise InputError(f"The weather has no {name!r}.{hint} It has {', '.join(WEATHER_RANGES)}.")
    low, high = WEATHER_RANGES[name]
    try:
        if low <= float(text) <= high:
            return float(text)
    except ValueError:
        pass
    raise InputError(f"weather.{name} cannot be {text!r}: it is a number from {low} to {high}.")
