"""The cars that CARLA's Traffic Manager drives."""

import random

import carla

from driveagent_ros.world.actor_pool import ActorPool, lifted

# Clear of the road, yet too low for a car that appears at speed to be seen falling.
LIFT_M = 0.15


class AutopilotVehicles:
    """Spawns one ego's background cars and passes commands for them to the Traffic Manager."""

    def __init__(self, actor_pool: ActorPool, seed: int) -> None:
        self._actor_pool = actor_pool
        self._rng = random.Random(f"fleet {seed}")
        self._models = actor_pool.cars()
        self._manager = actor_pool.traffic_manager.get(seed)
        self._port = self._manager.get_port()

    def add(self, spot: carla.Transform, speed_mps: float) -> carla.Vehicle | None:
        type_id = self._rng.choice(self._models)
        paint = self._actor_pool.paint(type_id, self._rng)
        if car := self._actor_pool.spawn(
            type_id, lifted(spot, LIFT_M), None, role_name="background", **paint
        ):
            car.set_target_velocity(spot.get_forward_vector() * speed_mps)
            self.resume(car)
        return car

    def remove(self, car: carla.Vehicle) -> None:
        car.set_autopilot(False, self._port)
        self._actor_pool.remove(car)

    def set_speed(self, car: carla.Vehicle, speed_kmh: float) -> None:
        self._manager.set_desired_speed(car, speed_kmh)

    def halt(self, car: carla.Vehicle) -> None:
        """Brakes the car as hard as the Traffic Manager itself does for a target speed of zero."""
        car.set_autopilot(False, self._port)
        car.apply_control(carla.VehicleControl(brake=0.7, steer=car.get_control().steer))
        car.set_light_state(carla.VehicleLightState(car.get_light_state() | carla.VehicleLightState.Brake))

    def resume(self, car: carla.Vehicle) -> None:
        car.set_autopilot(True, self._port)
        self._manager.auto_lane_change(car, False)
        self._manager.update_vehicle_lights(car, True)
