<?xml version='1.0' encoding='UTF-8'?>
<routes>
  <route id="Accident" town="Gridford">
    <waypoints>
      <position x="150.25" y="-48.5" z="0"/>
      <position x="150.25" y="-64.21" z="0"/>
      <position x="150.25" y="-79.93" z="0"/>
      <position x="150.25" y="-95.64" z="0"/>
      <position x="150.25" y="-111.36" z="0"/>
      <position x="150.25" y="-127.07" z="0"/>
      <position x="150.25" y="-142.79" z="0"/>
      <position x="150.25" y="-158.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Accident_1" type="Accident">
        <trigger_point x="150.25" y="-53.5" z="0" yaw="270"/>
        <distance value="40"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="AccidentTwoWays" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="AccidentTwoWays_1" type="AccidentTwoWays">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
        <distance value="40"/>
        <frequency from="50" to="110"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="BlockedIntersection" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="BlockedIntersection_1" type="BlockedIntersection">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ConstructionObstacle" town="Gridford">
    <waypoints>
      <position x="150.25" y="-48.5" z="0"/>
      <position x="150.25" y="-64.21" z="0"/>
      <position x="150.25" y="-79.93" z="0"/>
      <position x="150.25" y="-95.64" z="0"/>
      <position x="150.25" y="-111.36" z="0"/>
      <position x="150.25" y="-127.07" z="0"/>
      <position x="150.25" y="-142.79" z="0"/>
      <position x="150.25" y="-158.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ConstructionObstacle_1" type="ConstructionObstacle">
        <trigger_point x="150.25" y="-53.5" z="0" yaw="270"/>
        <distance value="40"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ConstructionObstacleTwoWays" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ConstructionObstacleTwoWays_1" type="ConstructionObstacleTwoWays">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
        <distance value="40"/>
        <frequency from="50" to="110"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ControlLoss" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ControlLoss_1" type="ControlLoss">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="DynamicObjectCrossing" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="DynamicObjectCrossing_1" type="DynamicObjectCrossing">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
        <distance value="40"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="EnterActorFlow" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="EnterActorFlow_1" type="EnterActorFlow">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="20"/>
        <start_actor_flow x="248.5" y="-327.25" z="0"/>
        <end_actor_flow x="345.5" y="-327.25" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="EnterActorFlowV2" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="EnterActorFlowV2_1" type="EnterActorFlowV2">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="20"/>
        <start_actor_flow x="248.5" y="-327.25" z="0"/>
        <end_actor_flow x="345.5" y="-327.25" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="HardBreakRoute" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HardBreakRoute_1" type="HardBreakRoute">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="HazardAtSideLane" town="Gridford">
    <waypoints>
      <position x="150.25" y="-48.5" z="0"/>
      <position x="150.25" y="-64.21" z="0"/>
      <position x="150.25" y="-79.93" z="0"/>
      <position x="150.25" y="-95.64" z="0"/>
      <position x="150.25" y="-111.36" z="0"/>
      <position x="150.25" y="-127.07" z="0"/>
      <position x="150.25" y="-142.79" z="0"/>
      <position x="150.25" y="-158.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HazardAtSideLane_1" type="HazardAtSideLane">
        <trigger_point x="150.25" y="-53.5" z="0" yaw="270"/>
        <distance value="30"/>
        <bicycle_speed value="8"/>
        <bicycle_drive_distance value="60"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="HazardAtSideLaneTwoWays" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HazardAtSideLaneTwoWays_1" type="HazardAtSideLaneTwoWays">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
        <distance value="30"/>
        <bicycle_speed value="8"/>
        <bicycle_drive_distance value="60"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="InterurbanActorFlow" town="Gridford">
    <waypoints>
      <position x="370.5" y="-330.75" z="0"/>
      <position x="357.25" y="-330.75" z="0"/>
      <position x="344" y="-330.75" z="0"/>
      <position x="330.75" y="-330.75" z="0"/>
      <position x="317.5" y="-330.75" z="0"/>
      <position x="300.25" y="-313.5" z="0"/>
      <position x="300.25" y="-299.5" z="0"/>
      <position x="300.25" y="-285.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="InterurbanActorFlow_1" type="InterurbanActorFlow">
        <trigger_point x="365.5" y="-330.75" z="0" yaw="180"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
        <start_actor_flow x="248.5" y="-327.25" z="0"/>
        <end_actor_flow x="345.5" y="-327.25" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="InterurbanAdvancedActorFlow" town="Gridford">
    <waypoints>
      <position x="303.75" y="-265.5" z="0"/>
      <position x="303.75" y="-281.5" z="0"/>
      <position x="303.75" y="-297.5" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="286.5" y="-330.75" z="0"/>
      <position x="272.17" y="-330.75" z="0"/>
      <position x="257.83" y="-330.75" z="0"/>
      <position x="243.5" y="-330.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="InterurbanAdvancedActorFlow_1" type="InterurbanAdvancedActorFlow">
        <trigger_point x="303.75" y="-270.5" z="0" yaw="270"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
        <start_actor_flow x="248.5" y="-327.25" z="0"/>
        <end_actor_flow x="345.5" y="-327.25" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="InvadingTurn" town="Gridford">
    <waypoints>
      <position x="53" y="-1.75" z="0"/>
      <position x="36.75" y="-1.75" z="0"/>
      <position x="20.54" y="-1.76" z="0"/>
      <position x="7.22" y="-7.56" z="0"/>
      <position x="1.75" y="-21.01" z="0"/>
      <position x="1.75" y="-37.26" z="0"/>
      <position x="1.75" y="-53.51" z="0"/>
      <position x="1.75" y="-69.76" z="0"/>
      <position x="1.75" y="-86.01" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="InvadingTurn_1" type="InvadingTurn">
        <trigger_point x="48" y="-1.75" z="0" yaw="180"/>
        <distance value="60"/>
        <offset value="0.5"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="NonSignalizedJunctionLeftTurn" town="Gridford">
    <waypoints>
      <position x="370.5" y="-330.75" z="0"/>
      <position x="357.25" y="-330.75" z="0"/>
      <position x="344" y="-330.75" z="0"/>
      <position x="330.75" y="-330.75" z="0"/>
      <position x="317.5" y="-330.75" z="0"/>
      <position x="300.25" y="-313.5" z="0"/>
      <position x="300.25" y="-299.5" z="0"/>
      <position x="300.25" y="-285.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="NonSignalizedJunctionLeftTurn_1" type="NonSignalizedJunctionLeftTurn">
        <trigger_point x="365.5" y="-330.75" z="0" yaw="180"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="NonSignalizedJunctionLeftTurnEnterFlow" town="Gridford">
    <waypoints>
      <position x="365.5" y="-330.75" z="0"/>
      <position x="349.5" y="-330.75" z="0"/>
      <position x="333.5" y="-330.75" z="0"/>
      <position x="317.5" y="-330.75" z="0"/>
      <position x="300.25" y="-313.5" z="0"/>
      <position x="300.25" y="-299.5" z="0"/>
      <position x="300.25" y="-285.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="NonSignalizedJunctionLeftTurnEnterFlow_1" type="NonSignalizedJunctionLeftTurnEnterFlow">
        <trigger_point x="360.5" y="-330.75" z="0" yaw="180"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="NonSignalizedJunctionRightTurn" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="NonSignalizedJunctionRightTurn_1" type="NonSignalizedJunctionRightTurn">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="OppositeVehicleRunningRedLight" town="Gridford">
    <waypoints>
      <position x="88" y="-204.25" z="0"/>
      <position x="100.67" y="-204.25" z="0"/>
      <position x="113.33" y="-204.25" z="0"/>
      <position x="126" y="-204.25" z="0"/>
      <position x="164" y="-204.25" z="0"/>
      <position x="175.5" y="-204.25" z="0"/>
      <position x="187" y="-204.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="OppositeVehicleRunningRedLight_1" type="OppositeVehicleRunningRedLight">
        <trigger_point x="93" y="-204.25" z="0" yaw="0"/>
        <direction value="right"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="OppositeVehicleTakingPriority" town="Gridford">
    <waypoints>
      <position x="248.5" y="-204.25" z="0"/>
      <position x="261.17" y="-204.25" z="0"/>
      <position x="273.83" y="-204.25" z="0"/>
      <position x="286.5" y="-204.25" z="0"/>
      <position x="317.5" y="-204.25" z="0"/>
      <position x="329" y="-204.25" z="0"/>
      <position x="340.5" y="-204.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="OppositeVehicleTakingPriority_1" type="OppositeVehicleTakingPriority">
        <trigger_point x="253.5" y="-204.25" z="0" yaw="0"/>
        <direction value="left"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ParkedObstacle" town="Gridford">
    <waypoints>
      <position x="150.25" y="-48.5" z="0"/>
      <position x="150.25" y="-64.21" z="0"/>
      <position x="150.25" y="-79.93" z="0"/>
      <position x="150.25" y="-95.64" z="0"/>
      <position x="150.25" y="-111.36" z="0"/>
      <position x="150.25" y="-127.07" z="0"/>
      <position x="150.25" y="-142.79" z="0"/>
      <position x="150.25" y="-158.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkedObstacle_1" type="ParkedObstacle">
        <trigger_point x="150.25" y="-53.5" z="0" yaw="270"/>
        <distance value="40"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ParkedObstacleTwoWays" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkedObstacleTwoWays_1" type="ParkedObstacleTwoWays">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
        <distance value="40"/>
        <frequency from="50" to="110"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ParkingCrossingPedestrian" town="Gridford">
    <waypoints>
      <position x="303.75" y="-48.5" z="0"/>
      <position x="303.75" y="-63.5" z="0"/>
      <position x="303.75" y="-78.5" z="0"/>
      <position x="303.75" y="-93.5" z="0"/>
      <position x="303.75" y="-108.5" z="0"/>
      <position x="303.75" y="-123.5" z="0"/>
      <position x="303.75" y="-138.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkingCrossingPedestrian_1" type="ParkingCrossingPedestrian">
        <trigger_point x="303.75" y="-53.5" z="0" yaw="270"/>
        <distance value="40"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ParkingCutIn" town="Gridford">
    <waypoints>
      <position x="303.75" y="-48.5" z="0"/>
      <position x="303.75" y="-63.5" z="0"/>
      <position x="303.75" y="-78.5" z="0"/>
      <position x="303.75" y="-93.5" z="0"/>
      <position x="303.75" y="-108.5" z="0"/>
      <position x="303.75" y="-123.5" z="0"/>
      <position x="303.75" y="-138.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkingCutIn_1" type="ParkingCutIn">
        <trigger_point x="303.75" y="-53.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ParkingExit" town="Gridford">
    <waypoints>
      <position x="303.75" y="-48.5" z="0"/>
      <position x="303.75" y="-63.5" z="0"/>
      <position x="303.75" y="-78.5" z="0"/>
      <position x="303.75" y="-93.5" z="0"/>
      <position x="303.75" y="-108.5" z="0"/>
      <position x="303.75" y="-123.5" z="0"/>
      <position x="303.75" y="-138.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ParkingExit_1" type="ParkingExit">
        <trigger_point x="303.75" y="-48.5" z="0" yaw="270"/>
        <front_vehicle_distance value="9"/>
        <behind_vehicle_distance value="9"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="PedestrianCrossing" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="PedestrianCrossing_1" type="PedestrianCrossing">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="PriorityAtJunction" town="Gridford">
    <waypoints>
      <position x="88" y="-204.25" z="0"/>
      <position x="100.67" y="-204.25" z="0"/>
      <position x="113.33" y="-204.25" z="0"/>
      <position x="126" y="-204.25" z="0"/>
      <position x="164" y="-204.25" z="0"/>
      <position x="175.5" y="-204.25" z="0"/>
      <position x="187" y="-204.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="PriorityAtJunction_1" type="PriorityAtJunction">
        <trigger_point x="93" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="Scenario1" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-141.79" z="0"/>
      <position x="-1.75" y="-126.07" z="0"/>
      <position x="-1.75" y="-110.36" z="0"/>
      <position x="-1.75" y="-94.64" z="0"/>
      <position x="-1.75" y="-78.93" z="0"/>
      <position x="-1.75" y="-63.21" z="0"/>
      <position x="-1.75" y="-47.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Scenario1_1" type="Scenario1">
        <trigger_point x="-1.75" y="-152.5" z="0" yaw="90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="Scenario3" town="Gridford">
    <waypoints>
      <position x="150.25" y="-48.5" z="0"/>
      <position x="150.25" y="-64.21" z="0"/>
      <position x="150.25" y="-79.93" z="0"/>
      <position x="150.25" y="-95.64" z="0"/>
      <position x="150.25" y="-111.36" z="0"/>
      <position x="150.25" y="-127.07" z="0"/>
      <position x="150.25" y="-142.79" z="0"/>
      <position x="150.25" y="-158.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Scenario3_1" type="Scenario3">
        <trigger_point x="150.25" y="-98.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="Scenario4" town="Gridford">
    <waypoints>
      <position x="150.25" y="-142.5" z="0"/>
      <position x="150.25" y="-158.5" z="0"/>
      <position x="150.25" y="-174.5" z="0"/>
      <position x="150.25" y="-190.5" z="0"/>
      <position x="150.25" y="-221.5" z="0"/>
      <position x="150.25" y="-238" z="0"/>
      <position x="150.25" y="-254.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Scenario4_1" type="Scenario4">
        <trigger_point x="150.25" y="-147.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="Scenario7" town="Gridford">
    <waypoints>
      <position x="88" y="-204.25" z="0"/>
      <position x="100.67" y="-204.25" z="0"/>
      <position x="113.33" y="-204.25" z="0"/>
      <position x="126" y="-204.25" z="0"/>
      <position x="164" y="-204.25" z="0"/>
      <position x="175.5" y="-204.25" z="0"/>
      <position x="187" y="-204.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Scenario7_1" type="Scenario7">
        <trigger_point x="93" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="Scenario8" town="Gridford">
    <waypoints>
      <position x="435.75" y="-132.5" z="0"/>
      <position x="435.75" y="-147" z="0"/>
      <position x="435.75" y="-161.5" z="0"/>
      <position x="435.75" y="-176" z="0"/>
      <position x="435.75" y="-190.5" z="0"/>
      <position x="418.5" y="-207.75" z="0"/>
      <position x="404.5" y="-207.75" z="0"/>
      <position x="390.5" y="-207.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Scenario8_1" type="Scenario8">
        <trigger_point x="435.75" y="-137.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="Scenario9" town="Gridford">
    <waypoints>
      <position x="390.5" y="-204.25" z="0"/>
      <position x="404.5" y="-204.25" z="0"/>
      <position x="418.5" y="-204.25" z="0"/>
      <position x="432.25" y="-190.5" z="0"/>
      <position x="432.25" y="-179" z="0"/>
      <position x="432.25" y="-167.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Scenario9_1" type="Scenario9">
        <trigger_point x="395.5" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="Scenario10" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="Scenario10_1" type="Scenario10">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="SignalizedJunctionLeftTurn" town="Gridford">
    <waypoints>
      <position x="435.75" y="-132.5" z="0"/>
      <position x="435.75" y="-147" z="0"/>
      <position x="435.75" y="-161.5" z="0"/>
      <position x="435.75" y="-176" z="0"/>
      <position x="435.75" y="-190.5" z="0"/>
      <position x="418.5" y="-207.75" z="0"/>
      <position x="404.5" y="-207.75" z="0"/>
      <position x="390.5" y="-207.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="SignalizedJunctionLeftTurn_1" type="SignalizedJunctionLeftTurn">
        <trigger_point x="435.75" y="-137.5" z="0" yaw="270"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="SignalizedJunctionLeftTurnEnterFlow" town="Gridford">
    <waypoints>
      <position x="435.75" y="-132.5" z="0"/>
      <position x="435.75" y="-147" z="0"/>
      <position x="435.75" y="-161.5" z="0"/>
      <position x="435.75" y="-176" z="0"/>
      <position x="435.75" y="-190.5" z="0"/>
      <position x="418.5" y="-207.75" z="0"/>
      <position x="404.5" y="-207.75" z="0"/>
      <position x="390.5" y="-207.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="SignalizedJunctionLeftTurnEnterFlow_1" type="SignalizedJunctionLeftTurnEnterFlow">
        <trigger_point x="435.75" y="-137.5" z="0" yaw="270"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="SignalizedJunctionRightTurn" town="Gridford">
    <waypoints>
      <position x="360.5" y="-204.25" z="0"/>
      <position x="375" y="-204.25" z="0"/>
      <position x="389.5" y="-204.25" z="0"/>
      <position x="404" y="-204.25" z="0"/>
      <position x="418.5" y="-204.25" z="0"/>
      <position x="432.25" y="-190.5" z="0"/>
      <position x="432.25" y="-174" z="0"/>
      <position x="432.25" y="-157.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="SignalizedJunctionRightTurn_1" type="SignalizedJunctionRightTurn">
        <trigger_point x="365.5" y="-204.25" z="0" yaw="0"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="T_Junction" town="Gridford">
    <waypoints>
      <position x="390.5" y="-204.25" z="0"/>
      <position x="404.5" y="-204.25" z="0"/>
      <position x="418.5" y="-204.25" z="0"/>
      <position x="432.25" y="-190.5" z="0"/>
      <position x="432.25" y="-179" z="0"/>
      <position x="432.25" y="-167.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="T_Junction_1" type="T_Junction">
        <trigger_point x="395.5" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="VanillaNonSignalizedTurn" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaNonSignalizedTurn_1" type="VanillaNonSignalizedTurn">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="VanillaNonSignalizedTurnEncounterStopsign" town="Gridford">
    <waypoints>
      <position x="248.5" y="-204.25" z="0"/>
      <position x="261.17" y="-204.25" z="0"/>
      <position x="273.83" y="-204.25" z="0"/>
      <position x="286.5" y="-204.25" z="0"/>
      <position x="303.75" y="-221.5" z="0"/>
      <position x="303.75" y="-233" z="0"/>
      <position x="303.75" y="-244.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaNonSignalizedTurnEncounterStopsign_1" type="VanillaNonSignalizedTurnEncounterStopsign">
        <trigger_point x="253.5" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="VanillaSignalizedTurnEncounterGreenLight" town="Gridford">
    <waypoints>
      <position x="390.5" y="-204.25" z="0"/>
      <position x="404.5" y="-204.25" z="0"/>
      <position x="418.5" y="-204.25" z="0"/>
      <position x="432.25" y="-190.5" z="0"/>
      <position x="432.25" y="-179" z="0"/>
      <position x="432.25" y="-167.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaSignalizedTurnEncounterGreenLight_1" type="VanillaSignalizedTurnEncounterGreenLight">
        <trigger_point x="395.5" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="VanillaSignalizedTurnEncounterRedLight" town="Gridford">
    <waypoints>
      <position x="390.5" y="-204.25" z="0"/>
      <position x="404.5" y="-204.25" z="0"/>
      <position x="418.5" y="-204.25" z="0"/>
      <position x="432.25" y="-190.5" z="0"/>
      <position x="432.25" y="-179" z="0"/>
      <position x="432.25" y="-167.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="VanillaSignalizedTurnEncounterRedLight_1" type="VanillaSignalizedTurnEncounterRedLight">
        <trigger_point x="395.5" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="VehicleOpensDoorTwoWays" town="Gridford">
    <waypoints>
      <position x="303.75" y="-48.5" z="0"/>
      <position x="303.75" y="-63.5" z="0"/>
      <position x="303.75" y="-78.5" z="0"/>
      <position x="303.75" y="-93.5" z="0"/>
      <position x="303.75" y="-108.5" z="0"/>
      <position x="303.75" y="-123.5" z="0"/>
      <position x="303.75" y="-138.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="VehicleOpensDoorTwoWays_1" type="VehicleOpensDoorTwoWays">
        <trigger_point x="303.75" y="-53.5" z="0" yaw="270"/>
        <distance value="40"/>
        <frequency from="50" to="110"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="VehicleTurningRoute" town="Gridford">
    <waypoints>
      <position x="303.75" y="-270.5" z="0"/>
      <position x="303.75" y="-284.83" z="0"/>
      <position x="303.75" y="-299.17" z="0"/>
      <position x="303.75" y="-313.5" z="0"/>
      <position x="317.5" y="-327.25" z="0"/>
      <position x="334" y="-327.25" z="0"/>
      <position x="350.5" y="-327.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="VehicleTurningRoute_1" type="VehicleTurningRoute">
        <trigger_point x="303.75" y="-275.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="VehicleTurningRoutePedestrian" town="Gridford">
    <waypoints>
      <position x="370.5" y="-330.75" z="0"/>
      <position x="357.25" y="-330.75" z="0"/>
      <position x="344" y="-330.75" z="0"/>
      <position x="330.75" y="-330.75" z="0"/>
      <position x="317.5" y="-330.75" z="0"/>
      <position x="300.25" y="-313.5" z="0"/>
      <position x="300.25" y="-299.5" z="0"/>
      <position x="300.25" y="-285.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="VehicleTurningRoutePedestrian_1" type="VehicleTurningRoutePedestrian">
        <trigger_point x="365.5" y="-330.75" z="0" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="YieldToEmergencyVehicle" town="Gridford">
    <waypoints>
      <position x="150.25" y="-48.5" z="0"/>
      <position x="150.25" y="-64.21" z="0"/>
      <position x="150.25" y="-79.93" z="0"/>
      <position x="150.25" y="-95.64" z="0"/>
      <position x="150.25" y="-111.36" z="0"/>
      <position x="150.25" y="-127.07" z="0"/>
      <position x="150.25" y="-142.79" z="0"/>
      <position x="150.25" y="-158.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="YieldToEmergencyVehicle_1" type="YieldToEmergencyVehicle">
        <trigger_point x="150.25" y="-53.5" z="0" yaw="270"/>
        <distance value="30"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="CrossingBicycleFlow" town="Ringway">
    <waypoints>
      <position x="-50" y="8.75" z="0"/>
      <position x="-34" y="8.75" z="0"/>
      <position x="-18" y="8.75" z="0"/>
      <position x="-2" y="8.75" z="0"/>
      <position x="42" y="15.25" z="0"/>
      <position x="55.89" y="15.4" z="0"/>
      <position x="69.42" y="17.42" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="CrossingBicycleFlow_1" type="CrossingBicycleFlow">
        <trigger_point x="-45" y="8.75" z="0" yaw="0"/>
        <flow_speed value="6"/>
        <source_dist_interval from="18" to="30"/>
        <start_actor_flow x="-60" y="11.55" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="HighwayCutIn" town="Ringway">
    <waypoints>
      <position x="209" y="5.25" z="0"/>
      <position x="223.5" y="5.25" z="0"/>
      <position x="238" y="5.25" z="0"/>
      <position x="252.5" y="5.25" z="0"/>
      <position x="267" y="5.25" z="0"/>
      <position x="311" y="5.25" z="0"/>
      <position x="325.67" y="5.25" z="0"/>
      <position x="340.33" y="5.25" z="0"/>
      <position x="355" y="5.25" z="0"/>
      <position x="369.67" y="5.25" z="0"/>
      <position x="384.33" y="5.25" z="0"/>
      <position x="399" y="5.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HighwayCutIn_1" type="HighwayCutIn">
        <trigger_point x="214" y="5.25" z="0" yaw="0"/>
        <other_actor_location x="254.09" y="15.34" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="HighwayExit" town="Ringway">
    <waypoints>
      <position x="-130" y="5.25" z="0"/>
      <position x="-113.33" y="5.25" z="0"/>
      <position x="-96.67" y="5.25" z="0"/>
      <position x="-80" y="5.25" z="0"/>
      <position x="-60" y="8.75" z="0"/>
      <position x="-45.5" y="8.75" z="0"/>
      <position x="-31" y="8.75" z="0"/>
      <position x="-16.5" y="8.75" z="0"/>
      <position x="-2" y="8.75" z="0"/>
      <position x="42" y="15.25" z="0"/>
      <position x="55.89" y="15.4" z="0"/>
      <position x="69.42" y="17.42" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HighwayExit_1" type="HighwayExit">
        <trigger_point x="-125" y="5.25" z="0" yaw="0"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
        <start_actor_flow x="-170" y="8.75" z="0"/>
        <end_actor_flow x="70" y="8.75" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="MergerIntoSlowTraffic" town="Ringway">
    <waypoints>
      <position x="221.29" y="24.31" z="0"/>
      <position x="235.8" y="18.43" z="0"/>
      <position x="251.16" y="15.54" z="0"/>
      <position x="267" y="15.25" z="0"/>
      <position x="311" y="8.75" z="0"/>
      <position x="328" y="8.75" z="0"/>
      <position x="345" y="8.75" z="0"/>
      <position x="362" y="8.75" z="0"/>
      <position x="379" y="8.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="MergerIntoSlowTraffic_1" type="MergerIntoSlowTraffic">
        <trigger_point x="225.72" y="22.17" z="0" yaw="335.7"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
        <start_actor_flow x="209" y="8.75" z="0"/>
        <end_actor_flow x="369" y="8.75" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="MergerIntoSlowTrafficV2" town="Ringway">
    <waypoints>
      <position x="209" y="8.75" z="0"/>
      <position x="223.5" y="8.75" z="0"/>
      <position x="238" y="8.75" z="0"/>
      <position x="252.5" y="8.75" z="0"/>
      <position x="267" y="8.75" z="0"/>
      <position x="311" y="8.75" z="0"/>
      <position x="325.5" y="8.75" z="0"/>
      <position x="340" y="8.75" z="0"/>
      <position x="354.5" y="8.75" z="0"/>
      <position x="369" y="8.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="MergerIntoSlowTrafficV2_1" type="MergerIntoSlowTrafficV2">
        <trigger_point x="214" y="8.75" z="0" yaw="0"/>
        <flow_speed value="9"/>
        <source_dist_interval from="18" to="30"/>
        <start_actor_flow x="212.18" y="28.7" z="0"/>
        <end_actor_flow x="359" y="8.75" z="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="SequentialLaneChange" town="Ringway">
    <waypoints>
      <position x="75" y="8.75" z="0"/>
      <position x="87.5" y="8.75" z="0"/>
      <position x="100" y="8.75" z="0"/>
      <position x="120" y="5.25" z="0"/>
      <position x="132.5" y="5.25" z="0"/>
      <position x="145" y="5.25" z="0"/>
      <position x="165" y="1.75" z="0"/>
      <position x="177.5" y="1.75" z="0"/>
      <position x="190" y="1.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="SequentialLaneChange_1" type="SequentialLaneChange">
        <trigger_point x="80" y="8.75" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="StaticCutIn" town="Ringway">
    <waypoints>
      <position x="60" y="5.25" z="0"/>
      <position x="76.36" y="5.25" z="0"/>
      <position x="92.73" y="5.25" z="0"/>
      <position x="109.09" y="5.25" z="0"/>
      <position x="125.45" y="5.25" z="0"/>
      <position x="141.82" y="5.25" z="0"/>
      <position x="158.18" y="5.25" z="0"/>
      <position x="174.55" y="5.25" z="0"/>
      <position x="190.91" y="5.25" z="0"/>
      <position x="207.27" y="5.25" z="0"/>
      <position x="223.64" y="5.25" z="0"/>
      <position x="240" y="5.25" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="StaticCutIn_1" type="StaticCutIn">
        <trigger_point x="65" y="5.25" z="0" yaw="0"/>
        <distance value="80"/>
        <direction value="right"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
</routes>
