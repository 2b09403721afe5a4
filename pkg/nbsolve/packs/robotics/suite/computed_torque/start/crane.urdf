<robot name="crane">
  <link name="base"/>
  <link name="mast">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="2"/>
      <inertia ixx="0.05" iyy="0.05" izz="0.05" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="boom">
    <inertial>
      <origin xyz="0.2 0 0"/>
      <mass value="1.5"/>
      <inertia ixx="0.03" iyy="0.03" izz="0.03" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <link name="tip">
    <inertial>
      <origin xyz="0 0 0"/>
      <mass value="0.8"/>
      <inertia ixx="0.005" iyy="0.005" izz="0.005" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="slew" type="revolute">
    <parent link="base"/>
    <child link="mast"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 0 1"/>
    <limit lower="-2.5" upper="2.5" effort="20" velocity="5"/>
  </joint>
  <joint name="luff" type="revolute">
    <parent link="mast"/>
    <child link="boom"/>
    <origin xyz="0 0 0.5"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-1.2" upper="1.2" effort="25" velocity="5"/>
  </joint>
  <joint name="extend" type="prismatic">
    <parent link="boom"/>
    <child link="tip"/>
    <origin xyz="0.45 0 0"/>
    <axis xyz="1 0 0"/>
    <limit lower="-0.2" upper="0.2" effort="40" velocity="5"/>
  </joint>
</robot>
