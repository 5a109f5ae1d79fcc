"""What scenarios ask of the background traffic, and the speeds at which its cars keep around the ego.

The constants are ScenarioRunner's.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field

import carla

from driveagent_ros.world.lane_paths import LanePath

SPACING_M = 15.0
CARS_AHEAD = CARS_BEHIND = 2
# Cars ahead wait for the ego once they are this much farther off than their place, for each m/s that it has.
LEAD_GAP_S = 1.7
TOP_SPEED_KMH = 90.0
ONCOMING_SPACING_M = 40.0
BEHIND_M = 0.17


@dataclass(eq=False)
class TrafficOrders:
    """What one scenario asks of the traffic while it plays. Of several, the strictest holds."""

    top_speed_kmh: float = TOP_SPEED_KMH
    extra_space_m: float = 0.0
    """Cars ahead keep this much farther off."""
    spacing_m: float = SPACING_M
    oncoming_spacing_m: float = ONCOMING_SPACING_M
    """Infinite for no more oncoming cars."""
    kept_clear: list[LanePath] = field(default_factory=list)
    hold_followers: bool = False
    no_more_followers: bool = False

    @classmethod
    def strictest(cls, several: Sequence["TrafficOrders"]) -> "TrafficOrders":
        if len(several) < 2:
            return several[0] if several else cls()
        return cls(
            top_speed_kmh=min(orders.top_speed_kmh for orders in several),
            extra_space_m=max(orders.extra_space_m for orders in several),
            spacing_m=max(orders.spacing_m for orders in several),
            oncoming_spacing_m=max(orders.oncoming_spacing_m for orders in several),
            kept_clear=[path for orders in several for path in orders.kept_clear],
            hold_followers=any(orders.hold_followers for orders in several),
            no_more_followers=any(orders.no_more_followers for orders in several),
        )


@dataclass(frozen=True)
class Situation:
    """The ego and the orders at one tick. Ahead and behind are judged from its place on the route."""

    route_index: int
    on_route: carla.Location
    heading: carla.Vector3D
    location: carla.Location
    speed_mps: float
    limit_kmh: float
    orders: TrafficOrders
    followers_stay_behind: bool

    @property
    def lead_m(self) -> float:
        """The distance at which a car ahead stands and waits."""
        orders = self.orders
        return (CARS_AHEAD + 1) * orders.spacing_m + LEAD_GAP_S * self.speed_mps + orders.extra_space_m

    def is_behind(self, location: carla.Location) -> bool:
        return bool(self.heading.dot(location - self.on_route) < -BEHIND_M)

    def pace_at(self, location: carla.Location, eagerness: float = 1.0) -> float:
        """The share of the ego's speed limit for a car there that goes its way."""
        distance_m, spacing_m = location.distance(self.on_route), self.orders.spacing_m
        if not self.is_behind(location):
            pace, most = eagerness * (self.lead_m - distance_m) / spacing_m, 1.0
        elif self.followers_stay_behind:
            pace, most = (
                3.6 * self.speed_mps / max(self.limit_kmh, 1.0) + (distance_m - SPACING_M) / spacing_m,
                1.0,
            )
        else:
            pace, most = 1 + distance_m / spacing_m, 2.0
        return float(min(max(pace, 0.0), most))
