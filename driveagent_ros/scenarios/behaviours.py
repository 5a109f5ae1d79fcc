"""Behaviours, and the ways to put them together.

One that is cut short is just dropped, so none cleans up after itself: that is for `Scenario.undo`.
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
    """Runs it for one tick. False once it has ended."""
    return next(behaviour, _DONE) is not _DONE


def in_turn(*behaviours: Behaviour) -> Behaviour:
    for behaviour in behaviours:
        yield from behaviour


def first_of(*behaviours: Behaviour) -> Behaviour:
    """Side by side, until one ends."""
    while all(step(behaviour) for behaviour in behaviours):
        yield


def all_of(*behaviours: Behaviour) -> Behaviour:
    """Side by side, until all have ended."""
    running = list(behaviours)
    while running := list(filter(step, running)):
        yield


def during(main: Behaviour, *others: Behaviour) -> Behaviour:
    """Side by side, until `main` ends."""
    return first_of(main, in_turn(all_of(*others), forever()))


def travels(actor: carla.Actor, distance_m: float) -> Behaviour:
    last = actor.get_location()
    while distance_m > 0:
        yield
        distance_m -= (here := actor.get_location()).distance(last)
        last = here


def nears(actor: carla.Actor, spot: carla.Location, within_m: float, within_s: float = 0.0) -> Behaviour:
    """Until it is that far from the spot, or that long at the speed that it has."""
    return wait_until(
        lambda: actor.get_location().distance(spot) < max(within_m, within_s * actor.get_velocity().length())
    )


def is_past(location: carla.Location, mark: carla.Transform) -> bool:
    return bool(mark.get_forward_vector().dot(location - mark.location) > 0)


def passes(actor: carla.Actor, mark: carla.Transform, within_m: float = 50.0) -> Behaviour:
    """`within_m` keeps a place on the far side of a bend from counting."""
    return wait_until(
        lambda: is_past(here := actor.get_location(), mark) and here.distance(mark.location) < within_m
    )
