<mujoco model="wrist">
  <compiler angle="radian"/>
  <worldbody>
    <body name="hand">
      <joint name="yaw" axis="0 0 1" range="-3.1 3.1"/>
      <joint name="pitch" axis="0 1 0" range="-1.5 1.5"/>
      <joint name="roll" axis="1 0 0" range="-3.1 3.1"/>
      <geom type="box" pos="0.05 0 0" size="0.05 0.03 0.01"/>
      <site name="tool" pos="0.1 0 0"/>
    </body>
  </worldbody>
</mujoco>
