"""Pinocchio's and Crocoddyl's own answers. A job in a sandbox that no candidate enters."""

from typing import Any

import numpy as np

Json = dict[str, Any]
_HORIZONS = (100, 400, 1600, 6400, 25600)
_REGULARISATION = 1e-14  # at 0, a failed pass is retried for ever


def run(job: Json) -> Json:
    try:
        return {"dynamics": _dynamics, "gains": _gains}[job["step"]](job)
    except (ValueError, RuntimeError) as error:  # what the bindings raise for a bad model
        return {"error": str(error)}


def _dynamics(job: Json) -> Json:
    """Inverse dynamics and its derivatives. Of each four samples, one is at rest, and two lack v or a."""
    import pinocchio as pin

    model = pin.buildModelFromXML(job["urdf"], *([pin.JointModelFreeFlyer()] if job["floating"] else []))
    if not model.nv:
        raise ValueError("It has no joint that moves.")
    data, random, samples = model.createData(), np.random.default_rng(job["seed"]), []
    for index in range(job["samples"]):
        q = pin.integrate(model, pin.neutral(model), random.uniform(-np.pi, np.pi, model.nv))
        for joint in model.joints[1:]:
            low, high = model.lowerPositionLimit[joint.idx_q], model.upperPositionLimit[joint.idx_q]
            if joint.nq == 1 and 0 < high - low < 100:
                q[joint.idx_q] = random.uniform(low, high)
        v, a = random.uniform(-2, 2, (2, model.nv)) * [[index % 4 in (0, 1)], [index % 4 in (0, 2)]]
        samples.append(
            {
                "points": np.concatenate([q, v, a]).tolist(),
                "torques": pin.rnea(model, data, q, v, a).tolist(),
                "slopes": np.hstack(pin.computeRNEADerivatives(model, data, q, v, a)).tolist(),
                "tangents": pin.tangentMap(model, q).reshape(model.nq, model.nv).tolist(),
            }
        )
    joints = []
    for index, joint in list(enumerate(model.joints))[1:]:
        placement, body = model.jointPlacements[index], model.inertias[index]
        motion = data.joints[index].S.reshape(6, -1)[:, 0]
        parts = (model.parents[index], joint.nq, joint.nv, motion, placement.rotation, placement.translation)
        numbers = np.concatenate([np.ravel(each) for each in (*parts, body.mass, body.lever, body.inertia)])
        joints.append(
            {"name": model.names[index], "nq": joint.nq, "nv": joint.nv, "numbers": numbers.tolist()}
        )
    return {"joints": joints, **{key: [each[key] for each in samples] for key in samples[0]}}


def _gains(job: Json) -> Json:
    return {"gains": [_gain(*map(np.array, problem)) for problem in job["problems"]]}


def _gain(a: Any, b: Any, q: Any, r: Any) -> Any:
    """The first gain of ever longer horizons, once it has settled. None if it never does."""
    import crocoddyl

    nx, nu = b.shape
    model = crocoddyl.ActionModelLQR(a, b, q, r, np.zeros((nx, nu)), np.zeros(nx), np.zeros(nx), np.zeros(nu))
    for horizon in _HORIZONS:
        problem = crocoddyl.ShootingProblem(np.zeros(nx), [model] * horizon, model)
        problem.nthreads = 1
        solver = crocoddyl.SolverDDP(problem)
        solver.solve([], [], 1, False, _REGULARISATION)
        if solver.preg > solver.reg_min:  # it was raised, since the cost to go has overflowed
            return None
        first, later = (np.reshape(solver.K[step], (nu, nx)) for step in (0, horizon // 4))
        if first.any() and np.abs(first - later).max() <= 1e-8 * np.abs(first).max():
            return first.tolist()
    return None
