LIMIT = 8.0  # N·m


class PD:
    def __init__(self, kp=6.0, kd=1.0):
        self.kp, self.kd = kp, kd

    def __call__(self, q, v, target):
        torque = self.kp * (target - q) - self.kd * v
        return min(torque, LIMIT)
