"""What the bundled driver is tested on, and so may never be trained or tuned on."""

from driveagent_ros.core.towns import town_name

TOWNS = ("Town05", "Town06", "Town10HD")


def is_kept_out(town: str) -> bool:
    return town_name(town) in TOWNS
