"""Has ScenarioRunner read a scenario's file, in a world that is loaded already."""

import functools
import itertools
from typing import Any, NamedTuple

import carla

from driveagent_ros.core.errors import RouteError
from driveagent_ros.scenarios.hosted.files import EGO_NAMES, HostedSpec, no_ego
from driveagent_ros.scenarios.hosted.host import Host, srunner


class Configuration(NamedTuple):
    """ScenarioRunner's configuration, and what we need of it before the ego is spawned."""

    theirs: Any
    weather: carla.WeatherParameters
    goals: list[carla.Location]
    """The ego's route, if the file gives one."""


def configure(host: Host, spec: HostedSpec) -> Configuration:
    with host.running():
        return _of_openscenario(host, spec) if spec.is_openscenario else _of_xml(spec)


def _of_xml(spec: HostedSpec) -> Configuration:
    parser = srunner("tools.scenario_parser").ScenarioConfigurationParser
    # It reads its own examples first, and they may have this name too.
    config = parser.parse_scenario_configuration(spec.name, str(spec.path))[-1]
    for name, value in spec.values.items():
        config.other_parameters[name]["value"] = value
    goals = [location for location, _ in config.route.data] if config.route else []
    return Configuration(config, config.weather, goals)


def _of_openscenario(host: Host, spec: HostedSpec) -> Configuration:
    parser = srunner("tools.openscenario_parser").OpenScenarioParser
    # These would keep what the last file has set.
    parser.use_carla_coordinate_system = False
    parser.osc_traffic_signal_phase, parser.osc_traffic_signal_controller = {}, {}
    host.provider._global_osc_parameters.clear()
    _allow_routes_without_times()
    config = _read(spec, host.provider.get_client())
    if not config.ego_vehicles:
        named = [actor for actor in config.other_actors if actor.rolename.lower() in EGO_NAMES]
        if not named:
            raise RouteError(no_ego(spec.path))
        config.other_actors.remove(named[0])
        config.ego_vehicles.append(named[0])
    weather = parser.get_weather_from_env_action(config.init, config.catalogs).carla_weather
    actors = config.other_actors + config.ego_vehicles
    goals = [parser.convert_position_to_transform(each, actors).location for each in _route(config, parser)]
    return Configuration(config, weather, goals)


def _read(spec: HostedSpec, client: carla.Client) -> Any:
    base = srunner("scenarioconfigs.openscenario_configuration").OpenScenarioConfiguration
    tries = itertools.count()

    class InLoadedWorld(base):  # type: ignore[misc, valid-type]
        def _set_carla_town(self) -> None:
            self.town = spec.town

        def _get_actor_transform(self, name: str) -> Any:
            # It goes round the actors until each has a place, which would be for ever.
            if next(tries) > (len(self.other_actors) + len(self.ego_vehicles)) ** 2:
                raise RouteError(
                    f"{spec.path}: {name} is placed relative to an entity that never gets a place."
                )
            return super()._get_actor_transform(name)

    try:
        return InLoadedWorld(str(spec.path), client, dict(spec.values))
    except srunner("scenarioconfigs.openscenario_configuration").xmlschema.XMLSchemaValidationError as error:
        raise RouteError(
            f"{spec.path} breaks the schema of OpenSCENARIO 1.0 at {error.path}: {error.reason}"
        ) from error


def _route(config: Any, parser: Any) -> list[Any]:
    """The positions of the first routing action for the ego, in `Init` or else in a story."""
    name = config.ego_vehicles[0].rolename
    holders = [each for each in config.init.iter("Private") if each.get("entityRef") == name]
    holders += [
        group
        for group in config.storyboard.iter("ManeuverGroup")
        if any(each.get("entityRef") == name for each in group.iterfind("Actors/EntityRef"))
    ]
    for action in (action for holder in holders for action in holder.iterfind(".//RoutingAction/*")):
        if action.tag == "AssignRouteAction":
            return [position for position, _ in parser.get_route(action, config.catalogs)]
        if action.tag == "FollowTrajectoryAction":
            return list(parser.get_trajectory(action, config.catalogs)[0])
        return [action.find("Position")]
    return []


@functools.cache
def _allow_routes_without_times() -> None:
    """Release 0.9.16 takes the length of a route's times, which only a trajectory has, and so raises."""
    action = srunner("scenariomanager.scenarioatomics.atomic_behaviors").ChangeActorWaypoints
    construct = action.__init__
    if "times" not in construct.__code__.co_varnames:
        return

    def with_any_times(
        self: Any, actor: Any, waypoints: Any, times: Any = None, *more: Any, **named: Any
    ) -> None:
        construct(self, actor, waypoints, [0.0] * len(waypoints) if times is None else times, *more, **named)
        self._times = times

    action.__init__ = with_any_times
