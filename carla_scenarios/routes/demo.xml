<?xml version='1.0' encoding='UTF-8'?>
<routes>
  <route id="demo" town="Gridford">
    <waypoints>
      <position x="58.5" y="-207.75" z="0"/>
      <position x="44.17" y="-207.75" z="0"/>
      <position x="29.83" y="-207.75" z="0"/>
      <position x="15.5" y="-207.75" z="0"/>
      <position x="1.75" y="-221.5" z="0"/>
      <position x="1.75" y="-233" z="0"/>
      <position x="1.75" y="-244.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="T_Junction_1" type="T_Junction">
        <trigger_point x="46.5" y="-207.75" z="0" yaw="180"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
</routes>
