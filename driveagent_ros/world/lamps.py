"""Street lamps and scenario cars' headlamps, switched by the weather as in Bench2Drive."""

import threading
from collections.abc import Sequence

import carla
import numpy as np

from driveagent_ros.world.actor_pool import ActorPool

LOW_SUN_DEG = 15.0
THICK_CLOUD_PERCENT = 80.0
THICK_FOG_PERCENT = 40.0
# Two causes that are each within this of their limit count as one that is past it.
NEARLY = 10.0
# Lamps are lit this near an ego, or as far as it drives in this time.
LIT_M, LIT_AHEAD_S = 50.0, 15.0
HEADLAMPS = int(carla.VehicleLightState.Position | carla.VehicleLightState.LowBeam)
SWITCH_EVERY_TICKS = 5
# A server lists more lamps as it loads more of the town.
RELIST_EVERY_M, RELIST_EVERY_TICKS = 50.0, 100
FRAME_WAIT_S = 5.0


def is_dark(sun_altitude_deg: float, cloudiness: float, fog_density: float) -> bool:
    """Whether the weather calls for lamps."""
    margins = (
        min(sun_altitude_deg, 180 - sun_altitude_deg) - LOW_SUN_DEG,
        THICK_CLOUD_PERCENT - cloudiness,
        THICK_FOG_PERCENT - fog_density,
    )
    return min(margins) < 0 or sum(margin < NEARLY for margin in margins) >= 2


class Lamps:
    """Keeps the lamps near the egos lit while it is dark, and all others off."""

    def __init__(self, actor_pool: ActorPool) -> None:
        self._actor_pool, self._world = actor_pool, actor_pool.world
        self._manager = self._world.get_lightmanager()
        self._manager.set_day_night_cycle(False)
        self._lamps: list[carla.Light] = []
        self._places_m = np.empty((0, 3))
        self._lit = np.empty(0, bool)
        self._listed_at_m = np.empty((0, 3))
        self._lit_cars: set[int] = set()
        self._ticks = 0
        self._is_unsent = False
        self._frame_handled = -1
        self._handling = threading.Condition()
        self._callback: int | None = None

    def advance(self, world_frame: int, egos: Sequence[carla.Vehicle], dark: bool) -> None:
        """Call it after each tick."""
        self._ticks += 1
        if self._callback is None:
            self._callback = self._world.on_tick(self._on_tick) if dark else None
            return
        is_due = self._ticks % SWITCH_EVERY_TICKS == 0 and (dark or self._lit.any() or bool(self._lit_cars))
        if is_due or self._is_unsent:
            # The client reads and sends lamp states in a thread of its own, after `tick()` has returned.
            # Without this wait, the frame in which a lamp switches would differ from run to run.
            with self._handling:
                self._handling.wait_for(lambda: self._frame_handled >= world_frame, FRAME_WAIT_S)
            self._is_unsent = False
        if is_due:
            egos_m = _places_m([ego.get_location() for ego in egos])
            reaches_m = [max(LIT_M, LIT_AHEAD_S * ego.get_velocity().length()) if dark else 0 for ego in egos]

            def is_near(places_m: np.ndarray) -> np.ndarray:
                return np.asarray(
                    (np.linalg.norm(places_m[:, None] - egos_m, axis=2) < reaches_m).any(axis=1)
                )

            self._list(egos_m)
            self._switch_lamps(is_near(self._places_m))
            cars = [actor for actor in self._actor_pool.actors.values() if _is_scenario_car(actor)]
            self._switch_cars(cars, is_near(_places_m([self._actor_pool.pose(car).location for car in cars])))

    def close(self) -> None:
        if self._callback is not None:
            self._world.remove_on_tick(self._callback)
        self._manager.set_day_night_cycle(True)

    def _on_tick(self, snapshot: carla.WorldSnapshot) -> None:
        with self._handling:
            self._frame_handled = snapshot.frame
            self._handling.notify()

    def _list(self, egos_m: np.ndarray) -> None:
        then_m = self._listed_at_m
        has_moved = then_m.shape != egos_m.shape or np.abs(egos_m - then_m).max() > RELIST_EVERY_M
        if has_moved or self._ticks % RELIST_EVERY_TICKS == 0:
            self._listed_at_m, self._lamps = egos_m, list(self._manager.get_all_lights())
            self._places_m = _places_m([lamp.location for lamp in self._lamps])
            self._lit = np.array([lamp.is_on for lamp in self._lamps], bool)

    def _switch_lamps(self, wanted: np.ndarray) -> None:
        for index in np.flatnonzero(wanted != self._lit):
            lamp, self._is_unsent = self._lamps[index], True
            (lamp.turn_on if wanted[index] else lamp.turn_off)()
        self._lit = wanted

    def _switch_cars(self, cars: list[carla.Vehicle], wanted: np.ndarray) -> None:
        lit = {car.id for car, is_wanted in zip(cars, wanted, strict=True) if is_wanted}
        for car in cars:
            if (car.id in lit) != (car.id in self._lit_cars) and self._actor_pool.has(car):
                others = int(car.get_light_state()) & ~HEADLAMPS
                car.set_light_state(carla.VehicleLightState(others | HEADLAMPS * (car.id in lit)))
        self._lit_cars = lit


def _is_scenario_car(actor: carla.Actor) -> bool:
    """The Traffic Manager switches the lamps of background cars."""
    return isinstance(actor, carla.Vehicle) and actor.attributes.get("role_name") == "scenario"


def _places_m(locations: list[carla.Location]) -> np.ndarray:
    return np.array([(at.x, at.y, at.z) for at in locations]).reshape(-1, 3)
