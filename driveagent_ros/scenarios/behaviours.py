"""Behaviours, which are generators that yield once a tick, and the functions that combine them.

A behaviour that is cut short is just dropped, so none cleans up after itself: that is for `Scenario.undo`.
"""

from collections.abc import Callable, Iterator

import carla

from driveagent_ros.core.clock import TICKS_PER_S

Behaviour = Iterator[None]
"""A generator that yields once for each tick that it waits."""
_DONE = object()


def wait(duration_s: float) -> Behaviour:
    for _ in range(round(duration_s * TICKS_PER_S)):
        yield


def wait_until(condition: Callable[[], bool]) -> Behaviour:
    while not condition():
        yield


def forever() -> Behaviour:
    while True:
        yield


def step(behaviour: Behaviour) -> bool:
    """Runs the behaviour for one tick. Returns False once it has ended."""
    return next(behaviour, _DONE) is not _DONE


def in_turn(*behaviours: Behaviour) -> Behaviour:
    """Runs the behaviours in sequence."""
    for behaviour in behaviours:
        yield from behaviour


def first_of(*behaviours: Behaviour) -> Behaviour:
    """Runs the behaviours in parallel until one ends."""
    while all(step(behaviour) for behaviour in behaviours):
        yield


def all_of(*behaviours: Behaviour) -> Behaviour:
    """Runs the behaviours in parallel until all have ended."""
    running = list(behaviours)
    while running := list(filter(step, running)):
        yield


def during(main: Behaviour, *others: Behaviour) -> Behaviour:
    """Runs the behaviours in parallel until `main` ends."""
    return first_of(main, in_turn(all_of(*others), forever()))


def travels(actor: carla.Actor, distance_m: float) -> Behaviour:
    """Waits until the actor has covered that distance."""
    last = actor.get_location()
    while distance_m > 0:
        yield
        distance_m -= (here := actor.get_location()).distance(last)
        last = here


def nears(actor: carla.Actor, spot: carla.Location, within_m: float, within_s: float = 0.0) -> Behaviour:
    """Waits until the actor is within that distance of the spot, or that time at its current speed."""
    return wait_until(
        lambda: actor.get_location().distance(spot) < max(within_m, within_s * actor.get_velocity().length())
    )


def is_past(location: carla.Location, mark: carla.Transform) -> bool:
    return bool(mark.get_forward_vector().dot(location - mark.location) > 0)


def passes(actor: carla.Actor, mark: carla.Transform, within_m: float = 50.0) -> Behaviour:
    """Waits until the actor is past the mark. `within_m` keeps the far side of a bend from counting."""
    return wait_until(
        lambda: is_past(here := actor.get_location(), mark) and here.distance(mark.location) < within_m
    )
