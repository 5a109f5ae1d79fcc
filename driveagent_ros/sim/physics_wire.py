"""Decodes and checks a vehicle's physics control."""

from typing import Any

from driveagent_ros.sim import wire
from driveagent_ros.sim.actors import RpcError
from driveagent_ros.sim.chassis import Curve, PhysicsControl, Wheel

MAX_CURVE_POINTS = 100
LIGHTEST_KG = SMALLEST_RADIUS_CM = 1.0
MAX_LOCK_DEG = 89.0


def physics_control(fields: list[Any]) -> PhysicsControl:
    """Each field gets its proper type, since other clients read them back."""
    sent = PhysicsControl(*fields)
    if len(sent.wheels) != 4:
        raise RpcError(f"a physics control needs 4 wheels, even for a two-wheeler, not {len(sent.wheels)}")
    if max(map(len, (sent.torque_curve, sent.steering_curve, sent.forward_gears))) > MAX_CURVE_POINTS:
        raise RpcError(f"a curve or a gearbox has more entries than the limit of {MAX_CURVE_POINTS}")
    scalars: dict[str, Any] = {
        name: type(default)(wire.number(getattr(sent, name)))
        for name, default in PhysicsControl._field_defaults.items()
        if not isinstance(default, tuple)
    }
    physics = PhysicsControl(
        torque_curve=_curve(sent.torque_curve),
        steering_curve=_curve(sent.steering_curve),
        forward_gears=tuple(wire.vec(list(gear)) for gear in sent.forward_gears),
        center_of_mass=wire.vec(list(sent.center_of_mass)),
        wheels=tuple(Wheel(*map(wire.number, wheel[:-1])) for wheel in sent.wheels),
        **scalars,
    )
    _require(physics.mass >= LIGHTEST_KG, f"mass must be at least {LIGHTEST_KG:g} kg")
    _require(
        any(torque >= 0 for _, torque in physics.torque_curve), "torque_curve has no torque of 0 or more"
    )
    for name in "final_ratio", "drag_coefficient":
        _require(getattr(physics, name) >= 0, f"{name} must not be negative")
    for wheel in physics.wheels:
        for name in "tire_friction", "max_brake_torque", "max_handbrake_torque":
            _require(getattr(wheel, name) >= 0, f"{name} must not be negative")
        _require(wheel.radius >= SMALLEST_RADIUS_CM, f"radius must be at least {SMALLEST_RADIUS_CM:g} cm")
        _require(
            0 <= wheel.max_steer_angle <= MAX_LOCK_DEG, f"max_steer_angle must be from 0 to {MAX_LOCK_DEG:g}"
        )
    return physics


def _curve(points: Curve) -> Curve:
    return tuple((wire.number(x), wire.number(y)) for x, y in points)


def _require(holds: bool, otherwise: str) -> None:
    if not holds:
        raise RpcError(otherwise)
