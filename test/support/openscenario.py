"""A small OpenSCENARIO file in a bundled town, and the checkout that plays it."""

import os
from pathlib import Path

import pytest

VARIABLES = ("SCENARIO_RUNNER_ROOT", "CARLA_ROOT")
SCENARIO_RUNNER, CARLA = (Path(os.environ.get(name, "")) for name in VARIABLES)
CHECKOUTS = [SCENARIO_RUNNER, CARLA / "PythonAPI" / "carla"]
needs_checkout = pytest.mark.skipif(
    not all(name in os.environ for name in VARIABLES),
    reason=f"{', '.join(VARIABLES)} do not name checkouts of ScenarioRunner and CARLA",
)
AXLE = 'maxSteering="0.5" wheelDiameter="0.6" trackWidth="1.8" positionX="0" positionZ="0.3"'
ENDS_AT_5_S = '<SimulationTimeCondition value="5" rule="greaterThan"/>'
FORMAT = """<?xml version="1.0"?>
<OpenSCENARIO>
<FileHeader revMajor="1" revMinor="0" date="2026-01-01T00:00:00" description="CARLA:parked" author=""/>
<ParameterDeclarations>
  <ParameterDeclaration name="parked_y" parameterType="double" value="-140"/>
  <ParameterDeclaration name="spare" parameterType="integer" value="1"/>
</ParameterDeclarations>
<CatalogLocations/>
<RoadNetwork><LogicFile filepath="Gridford"/></RoadNetwork>
<Entities>{entities}</Entities>
<Storyboard>
  <Init><Actions>
    <Private entityRef="Ego">{ego}{ego_actions}</Private>
    <Private entityRef="parked">{parked}</Private>
  </Actions></Init>
  <Story name="story"><Act name="act">
    <ManeuverGroup name="group" maximumExecutionCount="1">
      <Actors selectTriggeringEntities="false"><EntityRef entityRef="parked"/></Actors>
      <Maneuver name="maneuver"><Event name="event" priority="overwrite">
        <Action name="action">{action}</Action>
        <StartTrigger>{at_1_s}</StartTrigger>
      </Event></Maneuver>
    </ManeuverGroup>
    <StartTrigger>{at_once}</StartTrigger>
    {end}
  </Act></Story>
  <StopTrigger>{criteria}</StopTrigger>
</Storyboard>
</OpenSCENARIO>
"""
XML_SCENARIOS = """<scenarios>
<scenario name="Free_1" type="FreeRide" town="Gridford">
  <ego_vehicle x="-1.75" y="-157.5" z="0" yaw="90" model="vehicle.lincoln.mkz_2020"/>
  <distance value="30"/>
</scenario>
<scenario name="Object_1" type="StationaryObjectCrossing" town="Gridford">
  <ego_vehicle x="-1.75" y="-157.5" z="0" yaw="90" model="vehicle.lincoln.mkz_2020"/>
</scenario>
</scenarios>
"""


def vehicle(name, model):
    return f"""<ScenarioObject name="{name}"><Vehicle name="{model}" vehicleCategory="car">
    <Performance maxSpeed="50" maxAcceleration="5" maxDeceleration="9"/>
    <BoundingBox><Center x="0" y="0" z="1"/><Dimensions width="2" length="5" height="2"/></BoundingBox>
    <Axles><FrontAxle {AXLE}/><RearAxle {AXLE}/></Axles><Properties/></Vehicle></ScenarioObject>"""


def place(y_m, x_m=-1.75):
    return f'<Position><WorldPosition x="{x_m}" y="{y_m}" z="0" h="1.5708"/></Position>'


def teleport(position):
    return f"<PrivateAction><TeleportAction>{position}</TeleportAction></PrivateAction>"


def speed(target_mps):
    return f"""<PrivateAction><LongitudinalAction><SpeedAction>
    <SpeedActionDynamics dynamicsShape="step" value="9999" dynamicsDimension="time"/>
    <SpeedActionTarget><AbsoluteTargetSpeed value="{target_mps}"/></SpeedActionTarget>
    </SpeedAction></LongitudinalAction></PrivateAction>"""


def condition(name, by_value):
    return f"""<ConditionGroup><Condition name="{name}" delay="0" conditionEdge="rising">
    <ByValueCondition>{by_value}</ByValueCondition></Condition></ConditionGroup>"""


def criterion(name, value=""):
    return condition(
        f"criteria_{name}",
        f'<ParameterCondition parameterRef="{value and "a"}" value="{value}" rule="lessThan"/>',
    )


def openscenario(path, *replacements, **parts):
    """The ego has a standing car 17.5 m ahead, for 5 s. `replacements` are pairs of texts."""
    usual = {
        "entities": vehicle("Ego", "vehicle.lincoln.mkz_2020") + vehicle("parked", "vehicle.tesla.model3"),
        "ego": teleport(place(-157.5)),
        "ego_actions": "",
        "parked": teleport(place("$parked_y")),
        "action": speed(0),
        "at_1_s": condition("later", ENDS_AT_5_S.replace("5", "1")),
        "at_once": condition("start", ENDS_AT_5_S.replace("5", "0")),
        "end": f"<StopTrigger>{condition('end', ENDS_AT_5_S)}</StopTrigger>",
        "criteria": criterion("CollisionTest") + criterion("DrivenDistanceTest", "3"),
    }
    text = FORMAT.format(**usual | parts)
    for old, new in replacements:
        assert old in text
        text = text.replace(old, new)
    path.write_text(text)
    return path
