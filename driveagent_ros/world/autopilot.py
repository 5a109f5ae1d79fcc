"""The cars that CARLA's Traffic Manager drives."""

import os
import random
import socket
from collections.abc import Iterator
from contextlib import contextmanager

import carla

from driveagent_ros.world.actor_pool import ActorPool, lifted
from driveagent_ros.world.loopback import loopback_only

FOLLOWING_GAP_M = 10.0
# Clear of the road, yet too low for a car that appears at speed to be seen falling.
LIFT_M = 0.15


class AutopilotVehicles:
    def __init__(self, actor_pool: ActorPool, seed: int) -> None:
        self._actor_pool = actor_pool
        self._random = random.Random(f"fleet {seed}")
        self._models = actor_pool.cars()
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._port = probe.getsockname()[1]
        # It warns, once a route, that it is building its own map.
        with loopback_only(), _muted_stderr():
            self._manager = actor_pool.client.get_trafficmanager(self._port)
        self._manager.set_synchronous_mode(True)
        self._manager.set_random_device_seed(seed)
        self._manager.global_percentage_speed_difference(0.0)
        self._manager.set_global_distance_to_leading_vehicle(FOLLOWING_GAP_M)
        # It starts with one free-running step, and would forget for good any car that it was given
        # during it, as no frame holds that car yet. A tick waits for that step to end.
        actor_pool.world.tick()

    def add(self, spot: carla.Transform, speed_mps: float) -> carla.Vehicle | None:
        type_id = self._random.choice(self._models)
        paint = self._actor_pool.paint(type_id, self._random)
        if car := self._actor_pool.spawn(
            type_id, lifted(spot, LIFT_M), None, role_name="background", **paint
        ):
            car.set_target_velocity(spot.get_forward_vector() * speed_mps)
            self.resume(car)
        return car

    def remove(self, car: carla.Vehicle) -> None:
        car.set_autopilot(False, self._port)
        self._actor_pool.remove(car)

    def pace(self, car: carla.Vehicle, speed_kmh: float) -> None:
        self._manager.set_desired_speed(car, speed_kmh)

    def halt(self, car: carla.Vehicle) -> None:
        """As hard as the Traffic Manager itself brakes for a target speed of zero."""
        car.set_autopilot(False, self._port)
        car.apply_control(carla.VehicleControl(brake=0.7, steer=car.get_control().steer))
        car.set_light_state(carla.VehicleLightState(car.get_light_state() | carla.VehicleLightState.Brake))

    def resume(self, car: carla.Vehicle) -> None:
        car.set_autopilot(True, self._port)
        self._manager.auto_lane_change(car, False)
        self._manager.update_vehicle_lights(car, True)

    def close(self) -> None:
        self._manager.shut_down()


@contextmanager
def _muted_stderr() -> Iterator[None]:
    saved, nowhere = os.dup(2), os.open(os.devnull, os.O_WRONLY)
    try:
        os.dup2(nowhere, 2)
        yield
    finally:
        os.dup2(saved, 2)
        os.close(saved)
        os.close(nowhere)
