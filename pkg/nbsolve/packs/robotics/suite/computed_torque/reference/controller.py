import mujoco
import numpy as np

KP, KD = 100.0, 20.0


def control(model, data, q, v, target, target_v, target_a, limit):
    """Computed torque: every joint behaves as the same critically damped spring."""
    acceleration = target_a + KP * (target - q) + KD * (target_v - v)
    torque = np.zeros(model.nv)
    mujoco.mj_mulM(model, data, torque, acceleration)
    return np.clip(torque + data.qfrc_bias, -limit, limit)
