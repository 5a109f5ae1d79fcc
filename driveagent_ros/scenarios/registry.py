"""The scenario types, by the names that route files give them."""

import difflib

from driveagent_ros.core import plugins
from driveagent_ros.core.errors import InputError
from driveagent_ros.scenarios import crossing, cut_ins, flows, junctions, light_changes, obstacles, road
from driveagent_ros.scenarios.hosted import checkout
from driveagent_ros.scenarios.hosted.fork_type import ForkScenario
from driveagent_ros.scenarios.stage import Scenario

# The Leaderboards' types. Each has a route in carla_scenarios/generator/scenario_types.py.
_TYPES_NAMED_AFTER_CLASS: tuple[type[Scenario], ...] = (
    crossing.DynamicObjectCrossing,
    crossing.ParkingCrossingPedestrian,
    crossing.PedestrianCrossing,
    crossing.Scenario3,
    crossing.Scenario4,
    crossing.VehicleTurningRoute,
    crossing.VehicleTurningRoutePedestrian,
    cut_ins.HighwayCutIn,
    cut_ins.ParkingCutIn,
    cut_ins.ParkingExit,
    cut_ins.StaticCutIn,
    flows.CrossingBicycleFlow,
    flows.EnterActorFlow,
    flows.EnterActorFlowV2,
    flows.HighwayExit,
    flows.InterurbanActorFlow,
    flows.InterurbanAdvancedActorFlow,
    flows.MergerIntoSlowTraffic,
    flows.MergerIntoSlowTrafficV2,
    junctions.BlockedIntersection,
    junctions.NonSignalizedJunctionLeftTurn,
    junctions.NonSignalizedJunctionLeftTurnEnterFlow,
    junctions.NonSignalizedJunctionRightTurn,
    junctions.OppositeVehicleRunningRedLight,
    junctions.OppositeVehicleTakingPriority,
    junctions.PriorityAtJunction,
    junctions.SignalizedJunctionLeftTurn,
    junctions.SignalizedJunctionLeftTurnEnterFlow,
    junctions.SignalizedJunctionRightTurn,
    junctions.VanillaNonSignalizedTurn,
    junctions.VanillaNonSignalizedTurnEncounterStopsign,
    junctions.VanillaSignalizedTurnEncounterGreenLight,
    junctions.VanillaSignalizedTurnEncounterRedLight,
    light_changes.Scenario7,
    light_changes.Scenario8,
    light_changes.Scenario9,
    light_changes.Scenario10,
    obstacles.Accident,
    obstacles.AccidentTwoWays,
    obstacles.ConstructionObstacle,
    obstacles.ConstructionObstacleTwoWays,
    obstacles.HazardAtSideLane,
    obstacles.HazardAtSideLaneTwoWays,
    obstacles.InvadingTurn,
    obstacles.ParkedObstacle,
    obstacles.ParkedObstacleTwoWays,
    obstacles.VehicleOpensDoorTwoWays,
    road.ControlLoss,
    road.HardBreakRoute,
    road.Scenario1,
    road.YieldToEmergencyVehicle,
)
TYPES: dict[str, type[Scenario]] = {
    **{kind.__name__: kind for kind in _TYPES_NAMED_AFTER_CLASS},
    "SequentialLaneChange": road.PlainDrive,
    "T_Junction": road.PlainDrive,
}
# Types that no Leaderboard has. Add a new built-in one here.
EXTRA_TYPES: dict[str, type[Scenario]] = {"HiddenPedestrian": crossing.HiddenPedestrian}


def type_names() -> list[str]:
    """The names of the built-in and the installed types."""
    return sorted({*TYPES, *EXTRA_TYPES, *plugins.names("scenarios")})


def scenario_class(name: str) -> type[Scenario]:
    """The class of a scenario type: built in, installed, or else from the ScenarioRunner checkout."""
    if built_in := TYPES.get(name) or EXTRA_TYPES.get(name):
        return built_in
    if name not in (known := type_names()):
        if name in checkout.scenario_modules():
            checkout.require(name)
            return ForkScenario
        alike = difflib.get_close_matches(name, [*known, *checkout.scenario_modules()], n=1)
        hint = f"Did you mean {alike[0]}?" if alike else "`driveagent scenarios` lists the types."
        fork = (
            ""
            if checkout.package_folder()
            else " For a type of your ScenarioRunner fork, add it to PYTHONPATH."
        )
        raise InputError(f"{name!r} is not a scenario type. {hint}{fork}")
    kind = plugins.load("scenarios", name)
    if not (isinstance(kind, type) and issubclass(kind, Scenario)):
        raise InputError(f"The plug-in {name!r} is not a class derived from Scenario.")
    return kind
