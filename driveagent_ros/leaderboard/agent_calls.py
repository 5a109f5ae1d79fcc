"""The calls that an agent gets from its own evaluator, which is the official one or a fork of it."""

import inspect
import os
from collections.abc import Callable
from pathlib import Path
from types import SimpleNamespace
from typing import Any

from driveagent_ros.episode.hosted_agent import AgentContext
from driveagent_ros.leaderboard.agent_sensors import MAP, AgentSensors, InputData
from driveagent_ros.leaderboard.plan import global_plan
from driveagent_ros.scoring.results import save_name

ROUTE_NAME = "route_index", "route_name"


class AgentCalls:
    """One instance of an agent, for one route. The class's signatures tell which evaluator it is for."""

    def __init__(self, agent_class: type, config: str, agent_context: AgentContext, with_world: bool) -> None:
        """Constructs the agent. Leaderboard 1.0's constructor calls `setup` itself."""
        self._context, self._config, self._with_world = agent_context, config, with_world
        route_file = Path(agent_context.route.source.rpartition(", line")[0])
        self._route_name = (
            f"{route_file.stem}_route{agent_context.index}_{agent_context.started:%m_%d_%H_%M_%S}"
        )
        parameters = _parameters(agent_class, "__init__")
        # Every base class since 2.0 has that method.
        self.is_1_0 = _takes_one_argument(agent_class) and not hasattr(agent_class, "get_ros_version")
        self._is_garage = not self.is_1_0 and len(parameters) in (1, 2)
        route = agent_context.index if os.environ.get("DATAGEN") == "1" else self._route_name
        if self.is_1_0:
            self.agent = agent_class(config, *_wanted(parameters[1:], (ROUTE_NAME, route)))
        elif self._is_garage:
            self.agent = agent_class(*(config, route)[: len(parameters)])
        else:
            self.agent = agent_class(*(agent_context.server.address if with_world else ("", 0)), False)

    def set_up(self, traffic_manager: Any) -> None:
        agent, dense_route = self.agent, self._context.dense_route
        gps, world = global_plan(dense_route, self._context.stage.roads)
        # TCP's evaluator also gives the route as waypoints.
        waypoints = [(point, option) for point, (_, option) in zip(dense_route.waypoints, world, strict=True)]
        agent.set_global_plan(gps, world, *self._extras("set_global_plan", 2, (("wp_route",), waypoints)))
        if self.is_1_0:
            if hasattr(agent, "sampled_scenarios"):
                self._brief_lmdrive()
        elif hasattr(agent, "get_metric_info"):
            # Bench2Drive's base class has that method, and its agents expect a name for their output.
            agent.setup(f"{self._config}+{self._save_name()}")
        elif self._is_garage:
            count = len(_parameters(type(agent), "setup")) or None
            agent.setup(*(self._config, self._route_name, traffic_manager)[:count])
        else:
            offers = (ROUTE_NAME, self._route_name), (("traffic_manager",), traffic_manager)
            agent.setup(self._config, *self._extras("setup", 1, *offers))

    def connect(self, sensors: AgentSensors) -> None:
        """Registers the sensors with the base class's `sensor_interface`, if the agent has one."""
        # Through a sensor's actor, an agent could reach the world.
        actors = sensors.actors if self._with_world else {}
        listed = ("sensors",), [[name, actors.get(name)] for name in sensors.types]
        self._interface: Any = getattr(self.agent, "sensor_interface", None)
        self._has_own_call = self._interface is not None and _has_own_call(self.agent)
        self._step_extras = self._extras(
            *(("__call__", 0) if self._has_own_call else ("run_step", 2)), listed
        )
        self._maps = {name for name, kind in sensors.types.items() if kind == MAP}
        if self._interface is not None:
            # ScenarioRunner's own interface is not told the type.
            takes_type = len(_parameters(type(self._interface), "register_sensor")) != 2
            for name, kind in sensors.types.items():
                self._interface.register_sensor(name, *[kind] * takes_type, actors.get(name))

    def step(self, input_data: InputData, time_s: float) -> Any:
        if not self._has_own_call:
            return self.agent.run_step(input_data, time_s, *self._step_extras)
        # The map goes first, since the interface stops reading once it has all the rest.
        for name in sorted(input_data, key=lambda name: name not in self._maps):
            world_frame, reading = input_data[name]
            self._interface.update_sensor(name, reading, world_frame)
        return self.agent(*self._step_extras)

    def destroy(self, record: dict[str, Any] | None) -> None:
        """`record` is the route's in `results.json`. carla_garage's agents take it as an object."""
        results = record and SimpleNamespace(timestamp=self._route_name, **record)
        self.agent.destroy(*self._extras("destroy", 0, (("results",), results)))

    def _extras(self, method: str, official: int, *offers: tuple[tuple[str, ...], Any]) -> list[Any]:
        """What a fork passes to a method after its `official` arguments, as far as the method takes it."""
        return _wanted(_parameters(type(self.agent), method)[official:], *offers)

    def _save_name(self) -> str:
        context, route = self._context, self._context.route
        return save_name(route.id, context.repetition, route.town, route.scenario_name, context.started)

    def _brief_lmdrive(self) -> None:
        """Sets the attributes that LMDrive's evaluator does, and from which its instructions are made."""
        route = self._context.route
        self.agent.town_id = route.town
        self.agent.scenario_cofing_name = f"RouteScenario_{route.id}"  # Its spelling.
        self.agent.sampled_scenarios = [
            {"name": spec.type, "trigger_position": dict(zip("xyz", spec.trigger_m, strict=True))}
            for spec in (route.scenarios if self._with_world else ())
        ]


def _has_own_call(agent: Any) -> bool:
    """Whether it overrides `__call__`. The base classes' only prints the time, and calls `run_step`."""
    return callable(agent) and not type(agent).__call__.__module__.startswith(("leaderboard.", "srunner."))


def _takes_one_argument(agent_class: type) -> bool:
    try:
        inspect.signature(agent_class).bind("")
    except TypeError:
        return False
    return True


def _parameters(owner: type, method: str) -> list[inspect.Parameter]:
    """A method's positional parameters. One that takes `*args` is taken to pass them to its base class."""
    for kind in owner.__mro__[:-1]:
        function: Callable[..., Any] | None = getattr(kind, method) if method in vars(kind) else None
        if callable(function):
            found = list(inspect.signature(function).parameters.values())
            if all(each.kind != each.VAR_POSITIONAL for each in found):
                return [each for each in found[1:] if each.kind < each.VAR_POSITIONAL]
    return []


def _wanted(parameters: list[inspect.Parameter], *offers: tuple[tuple[str, ...], Any]) -> list[Any]:
    """The offered values, in order, for as long as each parameter is required or has one of its names."""
    values = []
    for parameter, (names, value) in zip(parameters, offers, strict=False):
        if parameter.default is not parameter.empty and parameter.name not in names:
            break
        values.append(value)
    return values
