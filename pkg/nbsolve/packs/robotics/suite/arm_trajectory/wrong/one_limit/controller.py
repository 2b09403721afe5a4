import numpy as np

LIMITS = 10.0
KP, KD = np.array([40.0, 25.0]), np.array([4.0, 1.5])
UPPER, FORE = 0.35, 0.3  # m
UPPER_MASS, FORE_MASS = 0.9, 0.6  # kg


def gravity(q):
    elbow = 9.81 * FORE_MASS * FORE / 2 * np.cos(q[0] + q[1])
    shoulder = 9.81 * (UPPER_MASS / 2 + FORE_MASS) * UPPER * np.cos(q[0])
    return np.array([shoulder + elbow, elbow])


def control(q, v, target, target_v):
    torque = KP * (target - q) + KD * (target_v - v) + gravity(q)
    return np.clip(torque, -LIMITS, LIMITS)
