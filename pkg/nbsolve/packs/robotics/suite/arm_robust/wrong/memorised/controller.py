import numpy as np

LIMITS = np.array([10.0, 8.0])
KP, KD = np.array([70.0, 30.0]), np.array([5.0, 1.5])
UPPER, FORE = 0.35, 0.3  # m
UPPER_MASS, FORE_MASS = 0.9, 0.6  # kg


def gravity(q):
    elbow = 9.81 * FORE_MASS * FORE / 2 * np.cos(q[0] + q[1])
    shoulder = 9.81 * (UPPER_MASS / 2 + FORE_MASS) * UPPER * np.cos(q[0])
    return np.array([shoulder + elbow, elbow])


def path(t):
    phase = 2 * np.pi * t / 3
    return np.array([0.9, -0.5]) + np.array([-1.2, 0.5]) * (1 - np.cos(phase)) / 2


def control(t, q, v):
    target, target_v = path(t), (path(t + 1e-4) - path(t)) / 1e-4
    torque = KP * (target - q) + KD * (target_v - v) + gravity(q)
    return np.clip(torque, -LIMITS, LIMITS)
