"""ScenarioRunner's global state, set up for one episode, and the conditions under which its code runs."""

import gc
import importlib
import io
import random
import sys
import traceback
from collections.abc import Iterator, Mapping
from contextlib import contextmanager, redirect_stdout, suppress
from typing import Any

import carla
import numpy as np

from driveagent_ros.core.checkouts import explaining_imports
from driveagent_ros.core.errors import InputError, describe, is_fault
from driveagent_ros.scenarios.hosted.checkout import module_of
from driveagent_ros.scenarios.hosted.collisions import OrderedCollisions
from driveagent_ros.scenarios.stage import CannotStage
from driveagent_ros.world.actor_pool import ActorPool
from driveagent_ros.world.loopback import confine_traffic_managers

# ScenarioRunner's own, so that seed 0 draws what it draws.
FIRST_SEED = 2000
MAX_WARNINGS = 10


class ScenarioRunnerFailed(Exception):
    """ScenarioRunner's code has raised an exception."""


def srunner(module: str) -> Any:
    return importlib.import_module(f"srunner.{module}")


class Host:
    """Fills in `CarlaDataProvider`, `GameTime` and the blackboard. A process can have one at a time."""

    def __init__(
        self, actor_pool: ActorPool, seed: int, weather: Mapping[str, float] = {}, is_python: bool = True
    ) -> None:
        """`weather` has fields that win over those of any weather that a scenario sets.

        Only a scenario that `is_python` gets tracebacks. They tell the author of an `.xosc` file nothing.
        """
        self._is_python = is_python
        with explaining_imports("ScenarioRunner"):
            self.trees: Any = importlib.import_module("py_trees")
            self.provider = srunner("scenariomanager.carla_data_provider").CarlaDataProvider
            self._clock = srunner("scenariomanager.timer").GameTime
        self.blackboard = self.trees.blackboard.Blackboard()
        self.world = _HostedWorld(actor_pool.world, weather)
        self.warnings: dict[str, None] = {}
        """What ScenarioRunner has printed as a warning, such as a model that it has replaced."""
        self.collisions = OrderedCollisions(self.provider)
        self._actor_pool = actor_pool
        self._adopted_at: dict[int, int] = {}
        self._playing: list[Any] = []
        self._frame: int | None = None
        self._random_states = random.Random(seed).getstate(), np.random.RandomState(seed % 2**32).get_state()
        vars(self.blackboard).clear()
        self._clock.restart()
        confine_traffic_managers()
        # Each batch of actors asks for one. Its own, on port 8000, would be shared by all workers.
        actor_pool.traffic_manager.users.add(self)
        self.traffic_manager = actor_pool.traffic_manager.get(seed)
        with self.running():
            provider = self.provider
            provider._rng = np.random.RandomState((FIRST_SEED + seed) % 2**32)
            provider.set_client(actor_pool.client)
            provider.set_traffic_manager_port(self.traffic_manager.get_port())
            provider.set_world(self.world)
            provider._blueprint_library = _SortedLibrary(actor_pool.library)

    def add_ego(self, ego: carla.Vehicle) -> None:
        """The provider knows only the actors that it has spawned, and has no public way to adopt one."""
        self.provider._carla_actor_pool[ego.id] = ego
        self.provider.register_actor(ego, self._actor_pool.pose(ego))

    def scenario_class(self, type_name: str) -> Any:
        with self.running():
            return getattr(importlib.import_module(module_of(type_name)), type_name)

    def keep(self, scenario: Any) -> None:
        """Takes over a scenario that has been built, to end it with the episode."""
        self._playing.append(scenario)
        self.collisions.watch(scenario.scenario_tree)

    def end(self, scenario: Any) -> None:
        """Gives its criteria their last status. Its actors stay until the episode ends."""
        self._playing.remove(scenario)
        scenario.other_actors = []
        scenario.terminate()

    def begin_tick(self) -> None:
        """Brings the clock and the provider up to the world's frame. From now on, only the episode ticks."""
        self.world.may_tick = False
        timestamp = self.world.get_snapshot().timestamp
        if timestamp.frame != self._frame:
            self._frame = timestamp.frame
            self.collisions.deliver()
            self._clock.on_carla_tick(timestamp)
            self.provider.on_carla_tick()
            self.collisions.note_speeds(timestamp.frame)

    @contextmanager
    def running(self) -> Iterator[None]:
        """The block has its own global random states, so that no policy's draws change a scenario."""
        outer, printed = (random.getstate(), np.random.get_state()), io.StringIO()
        _set_random_states(self._random_states)
        try:
            with redirect_stdout(printed), explaining_imports("ScenarioRunner"):
                yield
        except (Exception, SystemExit) as error:
            if isinstance(error, InputError | CannotStage | ScenarioRunnerFailed) or is_fault(error):
                raise
            if self._is_python:
                traceback.print_exc()
            raise ScenarioRunnerFailed(f"ScenarioRunner raised {describe(error)}") from error
        finally:
            self._random_states = random.getstate(), np.random.get_state()
            _set_random_states(outer)
            self._note_warnings(printed.getvalue())
            self._adopt_actors()

    def close(self) -> None:
        # An actor cannot be destroyed in the frame in which it was spawned.
        with suppress(RuntimeError):
            self._actor_pool.world.tick()
        for scenario in self._playing.copy():
            # The drive has its result, and the next gets a new world.
            with suppress(ScenarioRunnerFailed), self.running():
                self.end(scenario)
        self.provider._carla_actor_pool.clear()  # The actor pool destroys them.
        self.provider.cleanup()
        vars(self.blackboard).clear()
        # A half-built scenario's destructor removes actors by id, and must not meet the next episode's.
        gc.collect()
        self._actor_pool.traffic_manager.release(self)

    def _note_warnings(self, printed: str) -> None:
        for line in printed.splitlines():
            label, _, text = line.partition(":")
            if label.lower() == "warning" and len(self.warnings) < MAX_WARNINGS:
                self.warnings[text.strip().rstrip(".!")] = None
        sys.stdout.write(printed)

    def _adopt_actors(self) -> None:
        """Keeps ScenarioRunner's actors in our pool, by handles that stay usable when it destroys its own."""
        theirs, ours = self.provider._carla_actor_pool, self._actor_pool.actors
        snapshot = self.world.get_snapshot()
        for actor_id, frame in self._adopted_at.items():
            if actor_id not in theirs or (frame < snapshot.frame and not snapshot.has_actor(actor_id)):
                ours.pop(actor_id, None)
        for actor_id in sorted(theirs.keys() - ours.keys() - self._adopted_at.keys()):
            self._adopted_at[actor_id] = snapshot.frame
            if actor := self.world.get_actor(actor_id):
                ours[actor_id] = actor


def _set_random_states(states: tuple[Any, Any]) -> None:
    random.setstate(states[0])
    np.random.set_state(states[1])


class _HostedWorld:
    """The world as ScenarioRunner gets it. Its tick after each spawn would cost the driver a frame."""

    def __init__(self, world: carla.World, weather: Mapping[str, float]) -> None:
        self._world, self._fixed = world, weather
        self.may_tick = True
        self.weather: carla.WeatherParameters | None = None

    def __getattr__(self, name: str) -> Any:
        return getattr(self._world, name)

    def tick(self, *_seconds: float) -> int:
        return int(self._world.tick() if self.may_tick else self._world.get_snapshot().frame)

    def wait_for_tick(self, *_seconds: float) -> carla.WorldSnapshot:
        self.tick()
        return self._world.get_snapshot()

    def set_weather(self, weather: carla.WeatherParameters) -> None:
        for name, value in self._fixed.items():
            setattr(weather, name, value)
        self.weather = weather
        self._world.set_weather(weather)


class _SortedLibrary(list[carla.ActorBlueprint]):
    """A blueprint library from which a seeded draw repeats. CARLA's own order does not."""

    def __init__(self, library: carla.BlueprintLibrary) -> None:
        super().__init__(library.find(name) for name in sorted(each.id for each in library))
        self._library, self.find = library, library.find

    def filter(self, pattern: str) -> "_SortedLibrary":
        return _SortedLibrary(self._library.filter(pattern))

    def filter_by_attribute(self, name: str, value: str) -> "_SortedLibrary":
        return _SortedLibrary(self._library.filter_by_attribute(name, value))
