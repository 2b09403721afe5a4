<?xml version="1.0"?>
<robot name="arm">
  <link name="base"/>
  <joint name="shoulder" type="revolute">
    <parent link="base"/>
    <child link="upper"/>
    <origin xyz="0 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-3" upper="3" effort="40" velocity="4"/>
  </joint>
  <link name="upper">
    <inertial>
      <origin xyz="0.25 0 0"/>
      <mass value="2.0"/>
      <inertia ixx="0.002" iyy="0.045" izz="0.045" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper"/>
    <child link="fore"/>
    <origin xyz="0.5 0 0"/>
    <axis xyz="0 -1 0"/>
    <limit lower="-3" upper="3" effort="40" velocity="4"/>
  </joint>
  <link name="fore">
    <inertial>
      <origin xyz="0.2 0 0"/>
      <mass value="1.2"/>
      <inertia ixx="0.001" iyy="0.018" izz="0.018" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
</robot>
