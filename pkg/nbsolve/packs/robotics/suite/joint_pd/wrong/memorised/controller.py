LIMIT = 8.0  # N·m


class PD:
    def __init__(self, kp=60.0, kd=5.0):
        self.kp, self.kd = kp, kd

    def __call__(self, t, q, v):
        target = 0.8 if t < 2 else -0.6
        torque = self.kp * (target - q) - self.kd * v
        return max(-LIMIT, min(torque, LIMIT))
