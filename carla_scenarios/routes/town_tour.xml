<?xml version='1.0' encoding='UTF-8'?>
<routes>
  <route id="straight" town="Gridford">
    <waypoints>
      <position x="-1.75" y="-157.5" z="0"/>
      <position x="-1.75" y="-142.5" z="0"/>
      <position x="-1.75" y="-127.5" z="0"/>
      <position x="-1.75" y="-112.5" z="0"/>
      <position x="-1.75" y="-97.5" z="0"/>
      <position x="-1.75" y="-82.5" z="0"/>
      <position x="-1.75" y="-67.5" z="0"/>
      <position x="-1.75" y="-52.5" z="0"/>
      <position x="-1.75" y="-37.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="avenue" town="Gridford">
    <waypoints>
      <position x="150.25" y="-48.5" z="0"/>
      <position x="150.25" y="-63.5" z="0"/>
      <position x="150.25" y="-78.5" z="0"/>
      <position x="150.25" y="-93.5" z="0"/>
      <position x="150.25" y="-108.5" z="0"/>
      <position x="150.25" y="-123.5" z="0"/>
      <position x="150.25" y="-138.5" z="0"/>
      <position x="150.25" y="-153.5" z="0"/>
      <position x="150.25" y="-168.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="parking" town="Gridford">
    <waypoints>
      <position x="303.75" y="-48.5" z="0"/>
      <position x="303.75" y="-65.17" z="0"/>
      <position x="303.75" y="-81.83" z="0"/>
      <position x="303.75" y="-98.5" z="0"/>
      <position x="303.75" y="-115.17" z="0"/>
      <position x="303.75" y="-131.83" z="0"/>
      <position x="303.75" y="-148.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="30" fog_density="2" precipitation="0" precipitation_deposits="0" sun_altitude_angle="4" sun_azimuth_angle="200" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="30" fog_density="2" precipitation="0" precipitation_deposits="0" sun_altitude_angle="4" sun_azimuth_angle="200" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="signal-straight" town="Gridford">
    <waypoints>
      <position x="68" y="-204.25" z="0"/>
      <position x="82.5" y="-204.25" z="0"/>
      <position x="97" y="-204.25" z="0"/>
      <position x="111.5" y="-204.25" z="0"/>
      <position x="126" y="-204.25" z="0"/>
      <position x="164" y="-204.25" z="0"/>
      <position x="178.5" y="-204.25" z="0"/>
      <position x="193" y="-204.25" z="0"/>
      <position x="207.5" y="-204.25" z="0"/>
      <position x="222" y="-204.25" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="signal-left" town="Gridford">
    <waypoints>
      <position x="68" y="-204.25" z="0"/>
      <position x="82.5" y="-204.25" z="0"/>
      <position x="97" y="-204.25" z="0"/>
      <position x="111.5" y="-204.25" z="0"/>
      <position x="126" y="-204.25" z="0"/>
      <position x="146.75" y="-221.5" z="0"/>
      <position x="146.75" y="-236" z="0"/>
      <position x="146.75" y="-250.5" z="0"/>
      <position x="146.75" y="-265" z="0"/>
      <position x="146.75" y="-279.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="-60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="-60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="signal-right" town="Gridford">
    <waypoints>
      <position x="68" y="-204.25" z="0"/>
      <position x="82.5" y="-204.25" z="0"/>
      <position x="97" y="-204.25" z="0"/>
      <position x="111.5" y="-204.25" z="0"/>
      <position x="126" y="-204.25" z="0"/>
      <position x="139.75" y="-190.5" z="0"/>
      <position x="139.75" y="-176" z="0"/>
      <position x="139.75" y="-161.5" z="0"/>
      <position x="139.75" y="-147" z="0"/>
      <position x="139.75" y="-132.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="95" fog_density="6" precipitation="70" precipitation_deposits="60" sun_altitude_angle="35" sun_azimuth_angle="120" wetness="80" wind_intensity="50"/>
      <weather route_percentage="100" cloudiness="95" fog_density="6" precipitation="70" precipitation_deposits="60" sun_altitude_angle="35" sun_azimuth_angle="120" wetness="80" wind_intensity="50"/>
    </weathers>
  </route>
  <route id="stop-sign" town="Gridford">
    <waypoints>
      <position x="228.5" y="-204.25" z="0"/>
      <position x="243" y="-204.25" z="0"/>
      <position x="257.5" y="-204.25" z="0"/>
      <position x="272" y="-204.25" z="0"/>
      <position x="286.5" y="-204.25" z="0"/>
      <position x="317.5" y="-204.25" z="0"/>
      <position x="330.17" y="-204.25" z="0"/>
      <position x="342.83" y="-204.25" z="0"/>
      <position x="355.5" y="-204.25" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="80" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="40" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="80" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="40" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="lane-change" town="Gridford">
    <waypoints>
      <position x="150.25" y="-57.5" z="0"/>
      <position x="150.25" y="-72.5" z="0"/>
      <position x="150.25" y="-87.5" z="0"/>
      <position x="146.75" y="-104.5" z="0"/>
      <position x="146.75" y="-118.83" z="0"/>
      <position x="146.75" y="-133.17" z="0"/>
      <position x="146.75" y="-147.5" z="0"/>
      <position x="146.75" y="-161.83" z="0"/>
      <position x="146.75" y="-176.17" z="0"/>
      <position x="146.75" y="-190.5" z="0"/>
      <position x="126" y="-207.75" z="0"/>
      <position x="113.33" y="-207.75" z="0"/>
      <position x="100.67" y="-207.75" z="0"/>
      <position x="88" y="-207.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="80" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="40" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="80" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="40" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="control-loss" town="Gridford">
    <waypoints>
      <position x="432.25" y="-157.5" z="0"/>
      <position x="432.25" y="-142.5" z="0"/>
      <position x="432.25" y="-127.5" z="0"/>
      <position x="432.25" y="-112.5" z="0"/>
      <position x="432.25" y="-97.5" z="0"/>
      <position x="432.25" y="-82.5" z="0"/>
      <position x="432.25" y="-67.5" z="0"/>
      <position x="432.25" y="-52.5" z="0"/>
      <position x="432.25" y="-37.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="ControlLoss_1" type="ControlLoss">
        <trigger_point x="432.25" y="-145.5" z="0" yaw="90"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="95" fog_density="6" precipitation="70" precipitation_deposits="60" sun_altitude_angle="35" sun_azimuth_angle="120" wetness="80" wind_intensity="50"/>
      <weather route_percentage="100" cloudiness="95" fog_density="6" precipitation="70" precipitation_deposits="60" sun_altitude_angle="35" sun_azimuth_angle="120" wetness="80" wind_intensity="50"/>
    </weathers>
  </route>
  <route id="crossing" town="Gridford">
    <waypoints>
      <position x="1.75" y="-47.5" z="0"/>
      <position x="1.75" y="-63.21" z="0"/>
      <position x="1.75" y="-78.93" z="0"/>
      <position x="1.75" y="-94.64" z="0"/>
      <position x="1.75" y="-110.36" z="0"/>
      <position x="1.75" y="-126.07" z="0"/>
      <position x="1.75" y="-141.79" z="0"/>
      <position x="1.75" y="-157.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="DynamicObjectCrossing_1" type="DynamicObjectCrossing">
        <trigger_point x="1.75" y="-59.5" z="0" yaw="270"/>
        <distance value="40"/>
        <direction value="right"/>
        <blocker_model value="static.prop.container"/>
        <crossing_angle value="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="hard-brake" town="Gridford">
    <waypoints>
      <position x="435.75" y="-42.5" z="0"/>
      <position x="435.75" y="-57.5" z="0"/>
      <position x="435.75" y="-72.5" z="0"/>
      <position x="435.75" y="-87.5" z="0"/>
      <position x="435.75" y="-102.5" z="0"/>
      <position x="435.75" y="-117.5" z="0"/>
      <position x="435.75" y="-132.5" z="0"/>
      <position x="435.75" y="-147.5" z="0"/>
      <position x="435.75" y="-162.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HardBreakRoute_1" type="HardBreakRoute">
        <trigger_point x="435.75" y="-54.5" z="0" yaw="270"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="90" fog_density="55" precipitation="0" precipitation_deposits="0" sun_altitude_angle="25" sun_azimuth_angle="120" wetness="20" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="90" fog_density="55" precipitation="0" precipitation_deposits="0" sun_altitude_angle="25" sun_azimuth_angle="120" wetness="20" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="t-junction" town="Gridford">
    <waypoints>
      <position x="360.5" y="-204.25" z="0"/>
      <position x="375" y="-204.25" z="0"/>
      <position x="389.5" y="-204.25" z="0"/>
      <position x="404" y="-204.25" z="0"/>
      <position x="418.5" y="-204.25" z="0"/>
      <position x="435.75" y="-221.5" z="0"/>
      <position x="435.75" y="-234.17" z="0"/>
      <position x="435.75" y="-246.83" z="0"/>
      <position x="435.75" y="-259.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="T_Junction_1" type="T_Junction">
        <trigger_point x="372.5" y="-204.25" z="0" yaw="0"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="30" fog_density="2" precipitation="0" precipitation_deposits="0" sun_altitude_angle="4" sun_azimuth_angle="200" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="30" fog_density="2" precipitation="0" precipitation_deposits="0" sun_altitude_angle="4" sun_azimuth_angle="200" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="hill-bends" town="Hillcrest">
    <waypoints>
      <position x="-159.28" y="-49.17" z="5.94"/>
      <position x="-162.67" y="-65.72" z="6.85"/>
      <position x="-159.2" y="-80.33" z="7.76"/>
      <position x="-145.79" y="-88.12" z="8.67"/>
      <position x="-129.64" y="-93.18" z="9.55"/>
      <position x="-113.49" y="-98.24" z="10.4"/>
      <position x="-98.9" y="-108.22" z="11.21"/>
      <position x="-102.32" y="-125.79" z="11.95"/>
      <position x="-115.35" y="-136.76" z="12.62"/>
      <position x="-128.31" y="-147.64" z="13.2"/>
      <position x="-141.27" y="-158.52" z="13.68"/>
      <position x="-153.13" y="-169.91" z="14.05"/>
      <position x="-159.59" y="-184.6" z="14.29"/>
      <position x="-159.32" y="-200.69" z="14.4"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
</routes>
