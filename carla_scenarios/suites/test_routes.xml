<?xml version='1.0' encoding='UTF-8'?>
<routes>
  <route id="past-the-trucks-one-lane" town="Farfield">
    <waypoints>
      <position x="201.5" y="-1.75" z="0"/>
      <position x="185.79" y="-1.75" z="0"/>
      <position x="170.07" y="-1.75" z="0"/>
      <position x="154.36" y="-1.75" z="0"/>
      <position x="138.64" y="-1.75" z="0"/>
      <position x="122.93" y="-1.75" z="0"/>
      <position x="107.21" y="-1.75" z="0"/>
      <position x="91.5" y="-1.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HiddenPedestrian_1" type="HiddenPedestrian">
        <trigger_point x="184.5" y="-1.75" z="0" yaw="180"/>
        <distance value="68"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="oncoming-one-lane" town="Farfield">
    <waypoints>
      <position x="38.5" y="1.75" z="0"/>
      <position x="54.21" y="1.75" z="0"/>
      <position x="69.93" y="1.75" z="0"/>
      <position x="85.64" y="1.75" z="0"/>
      <position x="101.36" y="1.75" z="0"/>
      <position x="117.07" y="1.75" z="0"/>
      <position x="132.79" y="1.75" z="0"/>
      <position x="148.5" y="1.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="past-the-trucks-three-lanes" town="Farfield">
    <waypoints>
      <position x="21.5" y="-169.75" z="0"/>
      <position x="37.21" y="-169.75" z="0"/>
      <position x="52.93" y="-169.75" z="0"/>
      <position x="68.64" y="-169.75" z="0"/>
      <position x="84.36" y="-169.75" z="0"/>
      <position x="100.07" y="-169.75" z="0"/>
      <position x="115.79" y="-169.75" z="0"/>
      <position x="131.5" y="-169.75" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HiddenPedestrian_1" type="HiddenPedestrian">
        <trigger_point x="38.5" y="-169.75" z="0" yaw="0"/>
        <distance value="68"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="oncoming-three-lanes" town="Farfield">
    <waypoints>
      <position x="184.5" y="-183.75" z="0"/>
      <position x="168.79" y="-183.75" z="0"/>
      <position x="153.07" y="-183.75" z="0"/>
      <position x="137.36" y="-183.75" z="0"/>
      <position x="121.64" y="-183.75" z="0"/>
      <position x="105.93" y="-183.75" z="0"/>
      <position x="90.21" y="-183.75" z="0"/>
      <position x="74.5" y="-183.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="eastbound" town="Farfield">
    <waypoints>
      <position x="-124.5" y="1.75" z="0"/>
      <position x="-108.93" y="1.75" z="0"/>
      <position x="-93.36" y="1.75" z="0"/>
      <position x="-77.79" y="1.75" z="0"/>
      <position x="-62.21" y="1.75" z="0"/>
      <position x="-46.64" y="1.75" z="0"/>
      <position x="-31.07" y="1.75" z="0"/>
      <position x="-15.5" y="1.75" z="0"/>
      <position x="15.5" y="1.75" z="0"/>
      <position x="24.5" y="1.75" z="0"/>
      <position x="33.5" y="1.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="northbound" town="Farfield">
    <waypoints>
      <position x="1.75" y="124.5" z="0"/>
      <position x="1.75" y="108.93" z="0"/>
      <position x="1.75" y="93.36" z="0"/>
      <position x="1.75" y="77.79" z="0"/>
      <position x="1.75" y="62.21" z="0"/>
      <position x="1.75" y="46.64" z="0"/>
      <position x="1.75" y="31.07" z="0"/>
      <position x="1.75" y="15.5" z="0"/>
      <position x="1.75" y="-15.5" z="0"/>
      <position x="1.75" y="-24.5" z="0"/>
      <position x="1.75" y="-33.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="southbound" town="Farfield">
    <waypoints>
      <position x="-1.75" y="-124.5" z="0"/>
      <position x="-1.75" y="-108.93" z="0"/>
      <position x="-1.75" y="-93.36" z="0"/>
      <position x="-1.75" y="-77.79" z="0"/>
      <position x="-1.75" y="-62.21" z="0"/>
      <position x="-1.75" y="-46.64" z="0"/>
      <position x="-1.75" y="-31.07" z="0"/>
      <position x="-1.75" y="-15.5" z="0"/>
      <position x="-1.75" y="15.5" z="0"/>
      <position x="-1.75" y="24.5" z="0"/>
      <position x="-1.75" y="33.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
</routes>
