import numpy as np

LIMITS = np.array([10.0, 8.0])


class PD:
    def __init__(self):
        self.kp = np.array([8.0, 4.0])
        self.kd = np.array([0.5, 0.25])

    def __call__(self, q, v, target, target_v):
        torque = self.kp * (target - q) + self.kd * (target_v - v)
        return np.clip(torque, -LIMITS, LIMITS)
