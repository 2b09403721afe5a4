"""Models as users bring them."""

import pytest
import trimesh

CONTROLLERS = """
    import mujoco
    import numpy as np

    def servo(target):
        return target

    def gripping(target):
        return [*target, 0.02]

    def resting(q):
        return q

    def computed(model, data, names, error, v, target_v, limit):
        dofs = [model.joint(name).dofadr[0] for name in names]
        wanted, torque = np.zeros(model.nv), np.zeros(model.nv)
        wanted[dofs] = 900 * error + 60 * (target_v - v)
        mujoco.mj_mulM(model, data, torque, wanted)
        return np.clip((torque + data.qfrc_bias - data.qfrc_passive)[dofs], -limit, limit)

    def solve(model, data, position, site):
        tip, jacobian = data.site(site), np.zeros((3, model.nv))
        for _ in range(60):
            mujoco.mj_forward(model, data)
            mujoco.mj_jacSite(model, data, jacobian, None, tip.id)
            data.qpos[7:9] += 0.5 * np.linalg.pinv(jacobian[:, 6:8]) @ (position - tip.xpos)
"""
SCENE = """
    <mujoco><option integrator="implicitfast"/>
      <worldbody>
        <geom type="plane" size="1 1 1"/>
        <body pos="1 1 0.06"><freejoint/><geom type="box" size=".05 .05 .05"/></body>
      </worldbody>
      <include file="parts/robot.xml"/>
      <keyframe>
        <key name="parked" qpos="1 1 0.06 1 0 0 0  -0.5 0.2 0 0"/>
        <key name="home" qpos="1 1 0.06 1 0 0 0  0.5 -0.3 0 0"/>
      </keyframe>
    </mujoco>
"""
ROBOT = """
    <mujoco><compiler angle="radian"/>
      <asset><mesh name="link" file="parts/link.stl"/></asset>
      <default><joint armature="0.05" damping="1"/><position kp="800" kv="30" forcerange="-50 50"/></default>
      <worldbody><body pos="0 0 0.5">
        <joint name="pan" axis="0 0 1" range="-1 1"/><geom type="mesh" mesh="link"/>
        <body pos="0.2 0 0"><joint name="tilt" axis="0 1 0" range="-1 1"/><geom type="mesh" mesh="link"/>
          <site name="tool" pos="0.2 0 0"/>
          <body pos="0.2 0.025 0"><joint name="left" type="slide" axis="0 -1 0"/><geom size="0.02"/></body>
          <body pos="0.2 -0.025 0"><joint name="right" type="slide" axis="0 1 0"/><geom size="0.02"/></body>
        </body>
      </body></worldbody>
      <tendon><fixed name="grip"><joint joint="left" coef="1"/><joint joint="right" coef="1"/></fixed></tendon>
      <actuator>
        <position joint="pan" ctrlrange="-1 1"/><position joint="tilt" ctrlrange="-1 1"/>
        <position tendon="grip" ctrlrange="0 0.04"/>
      </actuator>
    </mujoco>
"""
LINK = """
      <link name="{name}">
        <inertial><origin xyz="0.1 0 0"/><mass value="1"/>
          <inertia ixx="0.01" iyy="0.01" izz="0.01" ixy="0" ixz="0" iyz="0"/></inertial>
        <visual><geometry><mesh filename="package://elsewhere/absent.dae"/></geometry></visual>
        <collision><geometry><mesh filename="package://bot/meshes/{mesh}"/></geometry></collision>
      </link>"""
URDF = f"""<robot name="bot">
      {LINK.format(name="base", mesh="binary.stl")}{LINK.format(name="upper", mesh="text.stl")}
      {LINK.format(name="lower", mesh="link.dae")}
      <link name="finger"><inertial><mass value="0.1"/>
        <inertia ixx="1e-4" iyy="1e-4" izz="1e-4" ixy="1e-4" ixz="1e-4" iyz="1e-4"/></inertial></link>
      <joint name="spin" type="continuous"><parent link="base"/><child link="upper"/><axis xyz="0 0 1"/></joint>
      <joint name="bend" type="revolute"><parent link="upper"/><child link="lower"/><origin xyz="0.25 0 0"/>
        <axis xyz="0 1 0"/><limit lower="0.2" upper="1.5" effort="7" velocity="1"/></joint>
      <joint name="curl" type="revolute"><parent link="lower"/><child link="finger"/><mimic joint="bend"/>
        <axis xyz="0 1 0"/><limit lower="-2" upper="2" effort="1" velocity="1"/></joint>
    </robot>"""
HOPPER = """
    <mujoco><option integrator="implicitfast"/><worldbody><geom name="floor" type="plane" size="1 1 1"/>
      <body name="torso" pos="0 0 0.2"><freejoint/><geom size="0.05" mass="0.2"/>
        <body name="foot" pos="0 0 -0.15"><joint name="hip" axis="0 0 1" armature="0.01"/>
          <geom type="box" size="0.2 0.2 0.02"/></body>
      </body></worldbody><actuator><position joint="hip" kp="200" kv="3"/></actuator></mujoco>
"""


def link(kind):
    box = trimesh.creation.box(bounds=[(-0.02, -0.02, -0.02), (0.15, 0.02, 0.02)])
    exported = box.export(file_type=kind)
    return exported.encode() if isinstance(exported, str) else exported


@pytest.mark.slow
def test_a_scene_with_includes_meshes_servos_a_gripper_keyframes_and_a_loose_object(judged):
    files = {
        "c.py": CONTROLLERS,
        "m/scene.xml": SCENE,
        "m/parts/robot.xml": ROBOT,
        "m/parts/link.stl": link("stl"),
    }
    spec = "track model=m/scene.xml duration=2 controller=c.py:"
    *passing, resting, mistaken = judged(
        files,
        f"{spec}servo",
        f"{spec}gripping start=parked",
        f"{spec}servo joints=tilt",
        f"{spec}computed drive=torque",
        "ik model=m/scene.xml solver=c.py:solve points=4",
        f"{spec}resting",
        f"{spec}computed",
    )
    assert [check["detail"] for check in passing if not check["passed"]] == []
    assert "4 of 4 targets reached by tool" in passing[-1]["detail"] and not resting["passed"]
    assert not mistaken["passed"] and "give drive=torque" in mistaken["detail"]


def test_a_urdf_gets_motors_with_its_efforts_as_limits(judged):
    files = {
        "c.py": f"{CONTROLLERS}\n    def strong(q):\n        return [0, 9]\n",
        "ros/urdf/bot.urdf": b"\xef\xbb\xbf" + URDF.replace("\n", "\r\n").encode(),
        "ros/urdf/lost.urdf": URDF.replace("binary.stl", "lost.stl"),
        "ros/meshes/binary.stl": link("stl"),
        "ros/meshes/text.stl": link("stl_ascii"),
        "ros/meshes/link.dae": link("dae"),
    }
    spec = "track duration=2 model=ros/urdf/"
    good, strong, lost, blind = judged(
        files,
        f"{spec}bot.urdf controller=c.py:computed",
        f"{spec}bot.urdf controller=c.py:strong",
        f"{spec}lost.urdf controller=c.py:computed",
        f"{spec}lost.urdf controller=c.py:computed collisions=false",
    )
    assert good["passed"], good["detail"]
    assert "bend is sent up to 9 N·m, past its limit of 7" in strong["detail"]
    assert lost["outcome"] == "could not run" and "lost.stl cannot be found" in lost["detail"]
    assert blind["passed"] and "Collisions were not looked for." in blind["weaknesses"]


def test_a_floating_robot_may_stand_on_its_feet_and_not_on_its_body(judged):
    files = {
        "c.py": CONTROLLERS,
        "up.xml": HOPPER,
        "down.xml": HOPPER.replace('pos="0 0 0.2"', 'pos="0 0 0.2" euler="180 0 0"'),
    }
    up, down = judged(files, *(f"track model={name}.xml controller=c.py:servo" for name in ("up", "down")))
    assert up["passed"], up["detail"]
    assert "floor and torso touch" in down["detail"]
