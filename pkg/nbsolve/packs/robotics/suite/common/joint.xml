<mujoco model="one joint">
  <compiler angle="radian"/>
  <option timestep="0.005" integrator="implicitfast"/>
  <worldbody>
    <body name="link">
      <joint name="hinge" axis="0 -1 0" range="-2 2" damping="0.1" armature="0.05"/>
      <geom type="capsule" fromto="0 0 0 0.4 0 0" size="0.025" mass="1"/>
    </body>
  </worldbody>
  <actuator>
    <motor joint="hinge" ctrlrange="-8 8"/>
  </actuator>
</mujoco>
