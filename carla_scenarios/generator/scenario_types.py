"""One short route for each scenario type, with the type's name as its id."""

from collections.abc import Sequence

from carla_scenarios.generator.network import TownLayout
from carla_scenarios.generator.route_file import Leg, Parameters, Place, RouteLayout, ScenarioLayout
from carla_scenarios.generator.weather import CLEAR

Entry = tuple[str, Sequence[Leg]] | tuple[str, Sequence[Leg], Parameters]

AVENUE = [Leg("Lower Avenue", 35, 145, lane=2)]
STREET = [Leg("Southwest", 35, 145, reverse=True)]
PARKING = [Leg("Lower Market", 35, 125)]
BEND = [Leg("Southwest", 75, 205)]
# Market Head has no signals.
FREE_LEFT = [Leg("Northeast", -55, reverse=True), Leg("Upper Market", to_m=30, reverse=True)]
FREE_RIGHT = [Leg("Upper Market", -45), Leg("Northeast", to_m=35)]
FREE_LEFT_OUT = [Leg("Upper Market", -50), Leg("North", to_m=45, reverse=True)]
# East Gate and High Cross have lights, and Market Cross is the all-way stop.
LIT_LEFT = [Leg("Southeast", -60), Leg("East High", to_m=30, reverse=True)]
LIT_RIGHT = [Leg("East High", -60), Leg("Southeast", to_m=35, reverse=True)]
LIT_NEAR = [Leg("East High", -30), Leg("Southeast", to_m=25, reverse=True)]
LIT_STRAIGHT = [Leg("West High", -40), Leg("Mid High", to_m=25)]
STOP_STRAIGHT = [Leg("Mid High", -40), Leg("East High", to_m=25)]

RUN_UPS_M = {"ParkingExit": 0, "Scenario3": 50}
AHEAD: Parameters = {"distance": 40}
ONCOMING: Parameters = {"distance": 40, "frequency": (50, 110)}
CYCLISTS: Parameters = {"distance": 30, "bicycle_speed": 8, "bicycle_drive_distance": 60}
FLOW: Parameters = {"flow_speed": 9, "source_dist_interval": (18, 30)}


def flow(start: Place, end: Place, speed_mps: float = 9) -> Parameters:
    return {**FLOW, "start_actor_flow": start, "end_actor_flow": end, "flow_speed": speed_mps}


def routes(grid: TownLayout, ring: TownLayout) -> list[RouteLayout]:
    def route(
        town: TownLayout, kind: str, legs: Sequence[Leg], parameters: Parameters | None = None
    ) -> RouteLayout:
        return RouteLayout(
            kind, town, CLEAR, legs, ScenarioLayout(kind, parameters or {}, RUN_UPS_M.get(kind, 5))
        )

    eastwards = flow(Place("North", -40), Place("Northeast", 30))
    dense_eastwards = {**eastwards, "source_dist_interval": (18, 20)}
    in_gridford: list[Entry] = [
        ("Accident", AVENUE, AHEAD),
        ("AccidentTwoWays", STREET, ONCOMING),
        ("BlockedIntersection", FREE_RIGHT),
        ("ConstructionObstacle", AVENUE, AHEAD),
        ("ConstructionObstacleTwoWays", STREET, ONCOMING),
        ("ControlLoss", STREET),
        ("DynamicObjectCrossing", STREET, AHEAD),
        ("EnterActorFlow", FREE_RIGHT, dense_eastwards),
        ("EnterActorFlowV2", FREE_RIGHT, dense_eastwards),
        ("HardBreakRoute", STREET),
        ("HazardAtSideLane", AVENUE, CYCLISTS),
        ("HazardAtSideLaneTwoWays", STREET, CYCLISTS),
        ("InterurbanActorFlow", FREE_LEFT, eastwards),
        ("InterurbanAdvancedActorFlow", FREE_LEFT_OUT, eastwards),
        ("InvadingTurn", BEND, {"distance": 60, "offset": 0.5}),
        ("NonSignalizedJunctionLeftTurn", FREE_LEFT, FLOW),
        ("NonSignalizedJunctionLeftTurnEnterFlow", [Leg("Northeast", -50, reverse=True), FREE_LEFT[1]], FLOW),
        ("NonSignalizedJunctionRightTurn", FREE_RIGHT, FLOW),
        ("OppositeVehicleRunningRedLight", LIT_STRAIGHT, {"direction": "right"}),
        ("OppositeVehicleTakingPriority", STOP_STRAIGHT, {"direction": "left"}),
        ("ParkedObstacle", AVENUE, AHEAD),
        ("ParkedObstacleTwoWays", STREET, ONCOMING),
        ("ParkingCrossingPedestrian", PARKING, AHEAD),
        ("ParkingCutIn", PARKING),
        ("ParkingExit", PARKING, {"front_vehicle_distance": 9, "behind_vehicle_distance": 9}),
        ("PedestrianCrossing", FREE_RIGHT),
        ("PriorityAtJunction", LIT_STRAIGHT),
        ("Scenario1", STREET),
        ("Scenario3", AVENUE),
        ("Scenario4", [Leg("Lower Avenue", -50, lane=2), Leg("Upper Avenue", to_m=35, lane=2)]),
        ("Scenario7", LIT_STRAIGHT),
        ("Scenario8", LIT_LEFT),
        ("Scenario9", LIT_NEAR),
        ("Scenario10", FREE_RIGHT),
        ("SignalizedJunctionLeftTurn", LIT_LEFT, FLOW),
        ("SignalizedJunctionLeftTurnEnterFlow", LIT_LEFT, FLOW),
        ("SignalizedJunctionRightTurn", LIT_RIGHT, FLOW),
        ("T_Junction", LIT_NEAR),
        ("VanillaNonSignalizedTurn", FREE_RIGHT),
        ("VanillaNonSignalizedTurnEncounterStopsign", [Leg("Mid High", -40), Leg("Upper Market", to_m=25)]),
        ("VanillaSignalizedTurnEncounterGreenLight", LIT_NEAR),
        ("VanillaSignalizedTurnEncounterRedLight", LIT_NEAR),
        ("VehicleOpensDoorTwoWays", PARKING, ONCOMING),
        ("VehicleTurningRoute", FREE_RIGHT),
        ("VehicleTurningRoutePedestrian", FREE_LEFT),
        ("YieldToEmergencyVehicle", AVENUE, {"distance": 30}),
    ]
    to_slip_road = [Leg("Ring", -50, lane=3), Leg("Slip Road", to_m=30)]
    past_entry = [Leg("Bypass", -60, lane=3), Leg("Ring", to_m=60, lane=3)]
    in_ringway: list[Entry] = [
        (
            "CrossingBicycleFlow",
            to_slip_road,
            {**FLOW, "start_actor_flow": Place("Ring", -60, 3.8), "flow_speed": 6},
        ),
        (
            "HighwayCutIn",
            [Leg("Bypass", -60, lane=2), Leg("Ring", to_m=90, lane=2)],
            {"other_actor_location": Place("Slip Road", -15)},
        ),
        (
            "HighwayExit",
            [Leg("Ring", -130, -80, lane=2), Leg("Ring", -60, lane=3), Leg("Slip Road", to_m=30)],
            flow(Place("Ring", -170, 3), Place("Bypass", 30, 3)),
        ),
        (
            "MergerIntoSlowTraffic",
            [Leg("Slip Road", -50), Leg("Ring", to_m=70, lane=3)],
            flow(Place("Bypass", -60, 3), Place("Ring", 60, 3)),
        ),
        ("MergerIntoSlowTrafficV2", past_entry, flow(Place("Slip Road", -60), Place("Ring", 50, 3))),
        ("SequentialLaneChange", [Leg("Bypass", 35 + 45 * n, 60 + 45 * n, lane=3 - n) for n in range(3)]),
        ("StaticCutIn", [Leg("Bypass", 20, 200, lane=2)], {"distance": 80, "direction": "right"}),
    ]
    return [route(grid, *entry) for entry in in_gridford] + [route(ring, *entry) for entry in in_ringway]
