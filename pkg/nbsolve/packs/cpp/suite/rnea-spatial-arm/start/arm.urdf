<?xml version="1.0"?>
<robot name="arm">
  <link name="base"/>
  <joint name="waist" type="revolute">
    <parent link="base"/>
    <child link="turret"/>
    <origin xyz="0 0 0.1"/>
    <axis xyz="0 0 1"/>
    <limit lower="-3" upper="3" effort="40" velocity="4"/>
  </joint>
  <link name="turret">
    <inertial>
      <origin xyz="0 0 0.1"/>
      <mass value="3.0"/>
      <inertia ixx="0.02" iyy="0.02" izz="0.01" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="shoulder" type="revolute">
    <parent link="turret"/>
    <child link="upper"/>
    <origin xyz="0 0.05 0.2"/>
    <axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" effort="40" velocity="4"/>
  </joint>
  <link name="upper">
    <inertial>
      <origin xyz="0.2 0 0"/>
      <mass value="2.0"/>
      <inertia ixx="0.004" iyy="0.03" izz="0.028" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
  <joint name="elbow" type="revolute">
    <parent link="upper"/>
    <child link="fore"/>
    <origin xyz="0.4 0 0"/>
    <axis xyz="0 1 0"/>
    <limit lower="-3" upper="3" effort="40" velocity="4"/>
  </joint>
  <link name="fore">
    <inertial>
      <origin xyz="0.15 0.02 0"/>
      <mass value="1.1"/>
      <inertia ixx="0.002" iyy="0.012" izz="0.011" ixy="0" ixz="0" iyz="0"/>
    </inertial>
  </link>
</robot>
