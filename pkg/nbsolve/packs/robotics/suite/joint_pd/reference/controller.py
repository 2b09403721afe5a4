LIMIT = 8.0  # N·m


class PD:
    def __init__(self, kp=60.0, kd=5.0):
        self.kp, self.kd = kp, kd

    def __call__(self, q, v, target):
        torque = self.kp * (target - q) - self.kd * v
        return max(-LIMIT, min(torque, LIMIT))
