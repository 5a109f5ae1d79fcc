"""Fills in ScenarioRunner's global clock and `CarlaDataProvider`, for an agent that has imported them."""

import sys
from typing import Any

import carla

from driveagent_ros.episode.hosted_agent import AgentContext


def _imported(module: str, name: str) -> Any:
    return getattr(sys.modules.get(f"srunner.scenariomanager.{module}"), name, None)


class ScenarioRunnerGlobals:
    def __init__(
        self, agent_context: AgentContext, with_world: bool, traffic_manager: carla.TrafficManager | None
    ) -> None:
        self._agent_context = agent_context
        self._clock = _imported("timer", "GameTime")
        self._data: Any = _imported("carla_data_provider", "CarlaDataProvider") if with_world else None
        if self._clock:
            self._clock.restart()
        if self._data:
            self._data.set_client(agent_context.server.client)
            self._data.set_world(agent_context.stage.actor_pool.world)
            if traffic_manager:
                self._data.set_traffic_manager_port(traffic_manager.get_port())
            self._register_actors()

    def advance(self, timestamp: carla.Timestamp) -> None:
        if self._clock:
            self._clock.on_carla_tick(timestamp)
        if self._data:
            self._register_actors()

    def close(self) -> None:
        if self._data:
            # It would destroy its pool, whose actors are the episode's.
            self._data._carla_actor_pool.clear()
            self._data.cleanup()

    def _register_actors(self) -> None:
        """Adds our actors to the provider, which knows only its own and has no public way to adopt one."""
        actors = self._agent_context.stage.actor_pool.actors
        pool = self._data._carla_actor_pool
        for actor_id in pool.keys() - actors.keys():
            del pool[actor_id]
        for actor_id, actor in actors.items():
            if actor_id not in pool and not isinstance(actor, carla.Sensor):
                pool[actor_id] = actor
                self._data.register_actor(actor)
        self._data.on_carla_tick()
