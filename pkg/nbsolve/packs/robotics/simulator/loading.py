"""Compiles an MJCF or URDF file into a model that can be driven."""

from __future__ import annotations

import itertools
import math
from functools import cache
from pathlib import Path
from typing import Any
from urllib.parse import unquote
from xml.etree import ElementTree

import mujoco
import numpy as np

from nbsolve.packs.robotics.simulator import Unusable

SCALAR_JOINTS = (int(mujoco.mjtJoint.mjJNT_HINGE), int(mujoco.mjtJoint.mjJNT_SLIDE))
_ON_JOINT = (int(mujoco.mjtTrn.mjTRN_JOINT), int(mujoco.mjtTrn.mjTRN_JOINTINPARENT))
# Exporters write massless links and inertias that no solid has. Fused links would lose their names.
_LENIENT = {"balanceinertia": "true", "boundmass": "1e-6", "boundinertia": "1e-9", "fusestatic": "false"}
_LEAST_INERTIA = 1e-9


@cache
def load(
    path: str,
    collisions: bool,
    drive: str = "model",
    passive: str = "",
    armature: float = 0,
    rate: float | None = None,
) -> Any:
    mujoco.set_mju_user_warning(lambda _: None)  # or it writes a log into the project
    try:
        spec = _urdf(Path(path), collisions) if _is_urdf(path) else mujoco.MjSpec.from_file(path)
        model = spec.compile()
        if _motorise(spec, model, drive == "torque", set(filter(None, passive.split(",")))):
            model = spec.compile()
    except (ValueError, ElementTree.ParseError) as error:
        raise Unusable(f"MuJoCo cannot load {path}: {' '.join(str(error).split())}") from None
    model.dof_armature += armature * np.isin(model.jnt_type[model.dof_jntid], SCALAR_JOINTS)
    if rate:  # the step shrinks until a whole number of them lies between two calls
        model.opt.timestep = 1 / rate / math.ceil(1 / rate / model.opt.timestep * (1 - 1e-9))
    mujoco.mj_setConst(model, mujoco.MjData(model))
    return model


def actuators_by_joint(model: Any) -> dict[int, int]:
    """The first actuator on each hinge or slide, in the actuators' order."""
    found: dict[int, int] = {}
    for actuator, joint in enumerate(model.actuator_trnid[:, 0].tolist()):
        direct = model.actuator_trntype[actuator] in _ON_JOINT and model.actuator_ctrlnum[actuator]
        if direct and model.jnt_type[joint] in SCALAR_JOINTS:
            found.setdefault(joint, actuator)
    return found


def followers(model: Any) -> dict[int, int]:
    """Each joint that mimics another, and the equality that makes it."""
    coupled = np.flatnonzero((model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)) & model.eq_active0)
    return {int(model.eq_obj1id[each]): int(each) for each in coupled}


def passive_joints(model: Any) -> list[int]:
    """The hinges and slides of a driven mechanism that swing freely, as a cart-pole's pole does."""
    driven, trees = actuators_by_joint(model), model.body_treeid[model.jnt_bodyid]
    coupled = model.eq_type == int(mujoco.mjtEq.mjEQ_JOINT)
    if not coupled.all():  # a linkage may hold any of them
        return []
    on_tendons = model.wrap_objid[model.wrap_type == int(mujoco.mjtWrap.mjWRAP_JOINT)]
    held = {*driven, *model.eq_obj1id.tolist(), *model.eq_obj2id.tolist(), *on_tendons.tolist()}
    return [
        joint
        for joint in range(model.njnt)
        if joint not in held
        and model.jnt_type[joint] in SCALAR_JOINTS
        and trees[joint] in trees[list(driven)]
        and not has_loose_base(model, joint)
    ]


def has_loose_base(model: Any, joint: int) -> bool:
    """Whether it is part of a walker or a hopper, whose root travels with nothing to drive it."""
    root = model.body_rootid[model.jnt_bodyid[joint]]
    first = model.body_jntadr[root]
    travels = first >= 0 and model.jnt_type[first] != int(mujoco.mjtJoint.mjJNT_HINGE)
    return bool(travels and first not in actuators_by_joint(model))


def _motorise(spec: Any, model: Any, replace: bool, passive: set[str]) -> bool:
    """Give motors to a model with no actuators or, with `replace`, make each command a joint's torque."""
    if passive and (model.nu or passive - {joint.name for joint in spec.joints}):
        raise Unusable("passive= names joints of a model that has no actuators.")
    if not model.nu:
        for joint in spec.joints:
            if int(joint.type) in SCALAR_JOINTS and not (
                joint.id in followers(model) or joint.name in passive
            ):
                joint.name = joint.name or f"joint {joint.id + 1}"
                spec.add_actuator(name=joint.name, target=joint.name, trntype=mujoco.mjtTrn.mjTRN_JOINT)
        return True
    for index in actuators_by_joint(model).values() if replace else ():
        actuator, control = spec.actuators[index], model.actuator_ctrladr[index]
        forces = bounds(model.actuator_forcelimited, model.actuator_forcerange)[index]
        if is_motor(model)[index]:
            commands = bounds(model.actuator_ctrllimited, model.actuator_ctrlrange)[control]
            forces = np.clip(np.sort(commands * model.actuator_gainprm[index, 0]), *forces)
        torques = np.sort(forces * actuator.gear[0])
        actuator.set_to_motor()
        actuator.biasprm[:], actuator.ctrllimited, actuator.actlimited, actuator.inheritrange = (
            0,
            False,
            False,
            0,
        )
        actuator.gear[0], actuator.forcelimited = 1, bool(np.isfinite(torques).all())
        actuator.forcerange = np.nan_to_num(torques, posinf=0, neginf=0)
        for key in spec.keys:
            key.ctrl = [0 if place == control else each for place, each in enumerate(key.ctrl)]
    return replace


def is_motor(model: Any) -> Any:
    """For each actuator, whether its force is in proportion to its command, at once or after a lag."""
    fixed = model.actuator_gaintype == int(mujoco.mjtGain.mjGAIN_FIXED)
    summing = model.actuator_dyntype == int(mujoco.mjtDyn.mjDYN_INTEGRATOR)
    return fixed & ~summing & (model.actuator_biastype == 0) & (model.actuator_gainprm[:, 0] != 0)


def bounds(limited: Any, ranges: Any) -> Any:
    return np.where(limited.astype(bool)[:, None], ranges, [-np.inf, np.inf])


def _is_urdf(path: str) -> bool:
    with Path(path).open("rb") as file:
        try:
            return bool(next(ElementTree.iterparse(file, ["start"]))[1].tag == "robot")
        except ElementTree.ParseError:  # MuJoCo's parser takes more, and words its own errors
            return False


def _urdf(path: Path, collisions: bool) -> Any:
    robot = ElementTree.parse(path).getroot()
    if any("xacro" in element.tag for element in robot.iter()):
        raise ValueError("it is a xacro template. Expand it with `xacro` first.")
    extension = _child(robot, "mujoco")
    compiler = _child(extension, "compiler")
    compiler.attrib = {**_LENIENT, **compiler.attrib, "strippath": "false"}
    folder = path.absolute().parent / compiler.attrib.pop("meshdir", "")
    for link in robot.findall("link"):
        for unused in link.findall("visual") + ([] if collisions else link.findall("collision")):
            link.remove(unused)
        for inertia in link.iter("inertia"):
            _mend(inertia)
        for mesh in link.iter("mesh"):
            mesh.set("filename", str(_mesh(mesh.get("filename", ""), folder)))
    spec = mujoco.MjSpec.from_string(ElementTree.tostring(robot, encoding="unicode"))
    spec.option.integrator = mujoco.mjtIntegrator.mjINT_IMPLICITFAST
    for mesh in spec.meshes:
        if not _is_native(Path(mesh.file)):
            mesh.uservert, mesh.file = _vertices(mesh.file), ""

    # Neighbouring links are drawn to overlap, and their friction would lock the joint between them.
    model = spec.compile()
    data = mujoco.MjData(model)
    mujoco.mj_forward(model, data)
    pairs = {tuple(sorted(model.geom_bodyid[geoms].tolist())) for geoms in data.contact.geom}
    for one, other in sorted(pairs):
        if _are_neighbours(model, one, other):
            spec.add_exclude(bodyname1=model.body(one).name, bodyname2=model.body(other).name)
    return spec


def _are_neighbours(model: Any, one: int, other: int) -> bool:
    """Whether at most a wrist's three joints lie between two bodies."""
    joints = 0
    while one != other:
        one, other = sorted((one, other))
        joints, other = joints + model.body_jntnum[other], model.body_parentid[other]
    return bool(joints <= 3)


def _mend(inertia: ElementTree.Element) -> None:
    """Make it positive definite, which that of a token link such as an antenna often is not."""
    tensor = [[float(inertia.get(f"i{min(a, b)}{max(a, b)}", 0)) for a in "xyz"] for b in "xyz"]
    if (lack := _LEAST_INERTIA - np.linalg.eigvalsh(tensor)[0]) > 0:
        inertia.attrib |= {f"i{a}{a}": str(tensor[i][i] + lack) for i, a in enumerate("xyz")}


def _child(parent: ElementTree.Element, tag: str) -> ElementTree.Element:
    found = parent.find(tag)
    return ElementTree.SubElement(parent, tag) if found is None else found


def _mesh(name: str, folder: Path) -> Path:
    """`package://` needs ROS to resolve, so the longest end of the path is looked for, here and above."""
    parts = Path(unquote(name.rpartition("://")[2])).parts
    ends = (Path(*parts[skip:]) for skip in range(len(parts)))
    for end, above in itertools.product(ends, (folder, *folder.parents)):
        if (above / end).is_file():
            return above / end
    raise ValueError(f"the mesh {name} cannot be found. Put it beside the URDF, or give collisions=false.")


def _is_native(mesh: Path) -> bool:
    """MuJoCo reads no COLLADA, and an STL file only if it is binary."""
    if mesh.suffix.lower() != ".stl":
        return mesh.suffix.lower() in (".obj", ".msh")
    content = mesh.read_bytes()
    return len(content) == 84 + 50 * int.from_bytes(content[80:84], "little")


def _vertices(path: str) -> Any:
    """All that a collision needs, since MuJoCo takes a mesh's convex hull."""
    import trimesh

    try:
        scene: Any = trimesh.load_scene(path)
        return (scene.convert_units("meters") if scene.units else scene).to_mesh().vertices.ravel()
    except Exception as error:
        raise ValueError(f"the mesh {Path(path).name} cannot be read: {error!r}") from None
