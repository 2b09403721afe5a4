<mujoco model="two-link arm">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <default>
    <joint axis="0 -1 0" damping="0.1" armature="0.05"/>
    <geom type="capsule" size="0.025"/>
  </default>
  <worldbody>
    <geom name="post" type="sphere" pos="0.45 0 -0.36" size="0.08"/>
    <body name="upper_arm">
      <joint name="shoulder" range="-2 2"/>
      <geom fromto="0 0 0 0.35 0 0" mass="0.9"/>
      <body name="forearm" pos="0.35 0 0">
        <joint name="elbow" range="-2.6 2.6"/>
        <geom fromto="0 0 0 0.3 0 0" mass="0.6"/>
        <site name="tip" pos="0.3 0 0"/>
      </body>
    </body>
  </worldbody>
  <actuator>
    <motor joint="shoulder" ctrlrange="-10 10"/>
    <motor joint="elbow" ctrlrange="-8 8"/>
  </actuator>
</mujoco>
