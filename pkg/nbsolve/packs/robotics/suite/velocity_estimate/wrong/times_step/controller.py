import numpy as np

KP, KD, LIMIT = 60.0, 5.0, 8.0


class PD:
    """The encoder gives positions only, so the velocity is estimated."""

    def __init__(self, dt):
        self.dt, self.previous = dt, None

    def __call__(self, q, target):
        velocity = 0.0 if self.previous is None else (q - self.previous) * self.dt
        self.previous = q
        return np.clip(KP * (target - q) - KD * velocity, -LIMIT, LIMIT)
