<?xml version='1.0' encoding='UTF-8'?>
<routes>
  <route id="past-the-trucks-level" town="Meetham">
    <waypoints>
      <position x="176.6" y="1.7" z="0"/>
      <position x="192" y="-4.34" z="0"/>
      <position x="200.89" y="-18.29" z="0"/>
      <position x="201.75" y="-34.37" z="0"/>
      <position x="201.75" y="-50.09" z="0"/>
      <position x="201.75" y="-65.8" z="0"/>
      <position x="201.75" y="-81.52" z="0"/>
      <position x="201.75" y="-97.23" z="0"/>
    </waypoints>
    <scenarios>
      <scenario name="HiddenPedestrian_1" type="HiddenPedestrian">
        <trigger_point x="193.04" y="-5.25" z="0" yaw="317.6"/>
        <distance value="68"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="oncoming-level" town="Meetham">
    <waypoints>
      <position x="185.52" y="-141.72" z="0"/>
      <position x="193.34" y="-132.34" z="0"/>
      <position x="194.75" y="-118.8" z="0"/>
      <position x="194.75" y="-103.09" z="0"/>
      <position x="194.75" y="-87.37" z="0"/>
      <position x="194.75" y="-71.66" z="0"/>
      <position x="194.75" y="-55.94" z="0"/>
      <position x="194.75" y="-40.23" z="0"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="past-the-trucks-downhill" town="Hillcrest">
    <waypoints>
      <position x="26.25" y="-247.5" z="8.97"/>
      <position x="26.25" y="-231.79" z="8.76"/>
      <position x="26.25" y="-216.07" z="8.38"/>
      <position x="26.25" y="-200.36" z="7.84"/>
      <position x="25.17" y="-184.94" z="7.18"/>
      <position x="21.99" y="-169.81" z="6.43"/>
      <position x="17.55" y="-154.75" z="5.62"/>
      <position x="13.11" y="-139.68" z="4.76"/>
    </waypoints>
    <scenarios>
      <scenario name="HiddenPedestrian_1" type="HiddenPedestrian">
        <trigger_point x="26.25" y="-230.5" z="8.74" yaw="90"/>
        <distance value="68"/>
      </scenario>
    </scenarios>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
  <route id="oncoming-downhill" town="Hillcrest">
    <waypoints>
      <position x="6.34" y="-87.31" z="1.99"/>
      <position x="9.34" y="-102.03" z="2.76"/>
      <position x="13.73" y="-117" z="3.58"/>
      <position x="18.17" y="-132.08" z="4.44"/>
      <position x="22.61" y="-147.15" z="5.3"/>
      <position x="27.06" y="-162.22" z="6.13"/>
      <position x="31.1" y="-177.92" z="6.91"/>
      <position x="33.09" y="-194.23" z="7.61"/>
    </waypoints>
    <scenarios/>
    <weathers>
      <weather route_percentage="0" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
      <weather route_percentage="100" cloudiness="10" fog_density="0" precipitation="0" precipitation_deposits="0" sun_altitude_angle="60" sun_azimuth_angle="120" wetness="0" wind_intensity="10"/>
    </weathers>
  </route>
</routes>
