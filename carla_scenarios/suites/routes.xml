<?xml version='1.0' encoding='UTF-8'?>
<routes>
  <route id="past-the-trucks" town="Gridford">
    <waypoints>
      <position x="146.75" y="-21.5" z="0"/>
      <position x="146.75" y="-37.21" z="0"/>
      <position x="146.75" y="-52.93" z="0"/>
      <position x="146.75" y="-68.64" z="0"/>
      <position x="146.75" y="-84.36" z="0"/>
      <position x="146.75" y="-100.07" z="0"/>
      <position x="146.75" y="-115.79" z="0"/>
      <position x="146.75" y="-131.5" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HiddenPedestrian_1" type="HiddenPedestrian">
        <trigger_point x="146.75" y="-38.5" z="0" yaw="270"/>
        <distance value="68"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="oncoming" town="Gridford">
    <waypoints>
      <position x="139.75" y="-184.5" z="0"/>
      <position x="139.75" y="-168.79" z="0"/>
      <position x="139.75" y="-153.07" z="0"/>
      <position x="139.75" y="-137.36" z="0"/>
      <position x="139.75" y="-121.64" z="0"/>
      <position x="139.75" y="-105.93" z="0"/>
      <position x="139.75" y="-90.21" z="0"/>
      <position x="139.75" y="-74.5" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="eastbound" town="Meetham">
    <waypoints>
      <position x="-83.5" y="5.25" z="0"/>
      <position x="-66.5" y="5.25" z="0"/>
      <position x="-49.5" y="5.25" z="0"/>
      <position x="-32.5" y="5.25" z="0"/>
      <position x="-15.5" y="5.25" z="0"/>
      <position x="15.5" y="5.25" z="0"/>
      <position x="27" y="5.25" z="0"/>
      <position x="38.5" y="5.25" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="westbound" town="Meetham">
    <waypoints>
      <position x="83.5" y="-5.25" z="0"/>
      <position x="66.5" y="-5.25" z="0"/>
      <position x="49.5" y="-5.25" z="0"/>
      <position x="32.5" y="-5.25" z="0"/>
      <position x="15.5" y="-5.25" z="0"/>
      <position x="-15.5" y="-5.25" z="0"/>
      <position x="-27" y="-5.25" z="0"/>
      <position x="-38.5" y="-5.25" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="westbound-inner" town="Meetham">
    <waypoints>
      <position x="93.5" y="-1.75" z="0"/>
      <position x="77.9" y="-1.75" z="0"/>
      <position x="62.3" y="-1.75" z="0"/>
      <position x="46.7" y="-1.75" z="0"/>
      <position x="31.1" y="-1.75" z="0"/>
      <position x="15.5" y="-1.75" z="0"/>
      <position x="-15.5" y="-1.75" z="0"/>
      <position x="-27" y="-1.75" z="0"/>
      <position x="-38.5" y="-1.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="northbound" town="Meetham">
    <waypoints>
      <position x="1.75" y="72" z="0"/>
      <position x="1.75" y="58.75" z="0"/>
      <position x="1.75" y="45.5" z="0"/>
      <position x="1.75" y="32.25" z="0"/>
      <position x="1.75" y="19" z="0"/>
      <position x="1.75" y="-19" z="0"/>
      <position x="1.75" y="-28" z="0"/>
      <position x="1.75" y="-37" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="southbound" town="Meetham">
    <waypoints>
      <position x="-1.75" y="-72" z="0"/>
      <position x="-1.75" y="-58.75" z="0"/>
      <position x="-1.75" y="-45.5" z="0"/>
      <position x="-1.75" y="-32.25" z="0"/>
      <position x="-1.75" y="-19" z="0"/>
      <position x="-1.75" y="19" z="0"/>
      <position x="-1.75" y="28" z="0"/>
      <position x="-1.75" y="37" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="eastbound-left" town="Meetham">
    <waypoints>
      <position x="-73.5" y="1.75" z="0"/>
      <position x="-59" y="1.75" z="0"/>
      <position x="-44.5" y="1.75" z="0"/>
      <position x="-30" y="1.75" z="0"/>
      <position x="-15.5" y="1.75" z="0"/>
      <position x="1.75" y="-19" z="0"/>
      <position x="1.75" y="-28" z="0"/>
      <position x="1.75" y="-37" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="south-to-west" town="Roundwell">
    <waypoints>
      <position x="1.75" y="90.98" z="0"/>
      <position x="1.75" y="76.48" z="0"/>
      <position x="1.75" y="61.98" z="0"/>
      <position x="1.75" y="47.48" z="0"/>
      <position x="1.75" y="32.98" z="0"/>
      <position x="-32.98" y="-1.75" z="0"/>
      <position x="-45.98" y="-1.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="east-to-west" town="Roundwell">
    <waypoints>
      <position x="90.98" y="-1.75" z="0"/>
      <position x="76.48" y="-1.75" z="0"/>
      <position x="61.98" y="-1.75" z="0"/>
      <position x="47.48" y="-1.75" z="0"/>
      <position x="32.98" y="-1.75" z="0"/>
      <position x="-32.98" y="-1.75" z="0"/>
      <position x="-45.98" y="-1.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="north-to-east" town="Roundwell">
    <waypoints>
      <position x="-1.75" y="-90.98" z="0"/>
      <position x="-1.75" y="-76.48" z="0"/>
      <position x="-1.75" y="-61.98" z="0"/>
      <position x="-1.75" y="-47.48" z="0"/>
      <position x="-1.75" y="-32.98" z="0"/>
      <position x="32.98" y="1.75" z="0"/>
      <position x="45.98" y="1.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ramp-1" town="Slipgate">
    <waypoints>
      <position x="-98.68" y="96.2" z="0"/>
      <position x="-84.31" y="93.28" z="0"/>
      <position x="-69.94" y="90.35" z="0"/>
      <position x="-55.6" y="87.65" z="0"/>
      <position x="-41.17" y="85.92" z="0"/>
      <position x="-26.65" y="85.26" z="0"/>
      <position x="-12" y="85.25" z="0"/>
      <position x="125" y="81.75" z="0"/>
      <position x="137.5" y="81.75" z="0"/>
      <position x="150" y="81.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="lane-1-of-1" town="Slipgate">
    <waypoints>
      <position x="-120" y="81.75" z="0"/>
      <position x="-104.57" y="81.75" z="0"/>
      <position x="-89.14" y="81.75" z="0"/>
      <position x="-73.71" y="81.75" z="0"/>
      <position x="-58.29" y="81.75" z="0"/>
      <position x="-42.86" y="81.75" z="0"/>
      <position x="-27.43" y="81.75" z="0"/>
      <position x="-12" y="81.75" z="0"/>
      <position x="125" y="81.75" z="0"/>
      <position x="137.5" y="81.75" z="0"/>
      <position x="150" y="81.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ramp-2" town="Slipgate">
    <waypoints>
      <position x="-98.68" y="179.7" z="0"/>
      <position x="-84.31" y="176.78" z="0"/>
      <position x="-69.94" y="173.85" z="0"/>
      <position x="-55.6" y="171.15" z="0"/>
      <position x="-41.17" y="169.42" z="0"/>
      <position x="-26.65" y="168.76" z="0"/>
      <position x="-12" y="168.75" z="0"/>
      <position x="125" y="165.25" z="0"/>
      <position x="137.5" y="165.25" z="0"/>
      <position x="150" y="165.25" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="lane-1-of-2" town="Slipgate">
    <waypoints>
      <position x="-120" y="161.75" z="0"/>
      <position x="-104.57" y="161.75" z="0"/>
      <position x="-89.14" y="161.75" z="0"/>
      <position x="-73.71" y="161.75" z="0"/>
      <position x="-58.29" y="161.75" z="0"/>
      <position x="-42.86" y="161.75" z="0"/>
      <position x="-27.43" y="161.75" z="0"/>
      <position x="-12" y="161.75" z="0"/>
      <position x="125" y="161.75" z="0"/>
      <position x="137.5" y="161.75" z="0"/>
      <position x="150" y="161.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="lane-2-of-2" town="Slipgate">
    <waypoints>
      <position x="-120" y="165.25" z="0"/>
      <position x="-104.57" y="165.25" z="0"/>
      <position x="-89.14" y="165.25" z="0"/>
      <position x="-73.71" y="165.25" z="0"/>
      <position x="-58.29" y="165.25" z="0"/>
      <position x="-42.86" y="165.25" z="0"/>
      <position x="-27.43" y="165.25" z="0"/>
      <position x="-12" y="165.25" z="0"/>
      <position x="125" y="165.25" z="0"/>
      <position x="137.5" y="165.25" z="0"/>
      <position x="150" y="165.25" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="ramp-3" town="Slipgate">
    <waypoints>
      <position x="-98.68" y="263.2" z="0"/>
      <position x="-84.31" y="260.28" z="0"/>
      <position x="-69.94" y="257.35" z="0"/>
      <position x="-55.6" y="254.65" z="0"/>
      <position x="-41.17" y="252.92" z="0"/>
      <position x="-26.65" y="252.26" z="0"/>
      <position x="-12" y="252.25" z="0"/>
      <position x="125" y="248.75" z="0"/>
      <position x="137.5" y="248.75" z="0"/>
      <position x="150" y="248.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="lane-1-of-3" town="Slipgate">
    <waypoints>
      <position x="-120" y="241.75" z="0"/>
      <position x="-104.57" y="241.75" z="0"/>
      <position x="-89.14" y="241.75" z="0"/>
      <position x="-73.71" y="241.75" z="0"/>
      <position x="-58.29" y="241.75" z="0"/>
      <position x="-42.86" y="241.75" z="0"/>
      <position x="-27.43" y="241.75" z="0"/>
      <position x="-12" y="241.75" z="0"/>
      <position x="125" y="241.75" z="0"/>
      <position x="137.5" y="241.75" z="0"/>
      <position x="150" y="241.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="lane-2-of-3" town="Slipgate">
    <waypoints>
      <position x="-120" y="245.25" z="0"/>
      <position x="-104.57" y="245.25" z="0"/>
      <position x="-89.14" y="245.25" z="0"/>
      <position x="-73.71" y="245.25" z="0"/>
      <position x="-58.29" y="245.25" z="0"/>
      <position x="-42.86" y="245.25" z="0"/>
      <position x="-27.43" y="245.25" z="0"/>
      <position x="-12" y="245.25" z="0"/>
      <position x="125" y="245.25" z="0"/>
      <position x="137.5" y="245.25" z="0"/>
      <position x="150" y="245.25" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="lane-3-of-3" town="Slipgate">
    <waypoints>
      <position x="-120" y="248.75" z="0"/>
      <position x="-104.57" y="248.75" z="0"/>
      <position x="-89.14" y="248.75" z="0"/>
      <position x="-73.71" y="248.75" z="0"/>
      <position x="-58.29" y="248.75" z="0"/>
      <position x="-42.86" y="248.75" z="0"/>
      <position x="-27.43" y="248.75" z="0"/>
      <position x="-12" y="248.75" z="0"/>
      <position x="125" y="248.75" z="0"/>
      <position x="137.5" y="248.75" z="0"/>
      <position x="150" y="248.75" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
</routes>
