import numpy as np

KP, KI, KD, LIMIT = 20.0, 60.0, 2.5, 8.0


class PID:
    def __init__(self, dt):
        self.dt, self.integral = dt, 0.0

    def __call__(self, q, v, target):
        error = target - q
        torque = KP * error + KI * self.integral - KD * v
        self.integral = self.integral + error * self.dt
        return np.clip(torque, -LIMIT, LIMIT)
