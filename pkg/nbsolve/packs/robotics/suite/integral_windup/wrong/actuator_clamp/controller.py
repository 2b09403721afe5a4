KP, KI, KD = 20.0, 60.0, 2.5


class PID:
    def __init__(self, dt):
        self.dt, self.integral = dt, 0.0

    def __call__(self, q, v, target):
        error = target - q
        torque = KP * error + KI * self.integral - KD * v
        if abs(error) < 0.15:  # far from the target the integral would only wind up
            self.integral = self.integral + error * self.dt
        return torque
