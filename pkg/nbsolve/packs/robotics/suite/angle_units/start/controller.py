import math

WEIGHT = 1.0 * 9.81 * 0.2  # N·m, with the link level
KP, KD = 0.2, 0.035  # N·m for each degree, and for each degree a second: the drive's own units
LIMIT = 8.0


def control(q, v, target):
    angle, speed, goal = math.degrees(q), math.degrees(v), math.degrees(target)
    torque = KP * (goal - angle) - KD * speed + WEIGHT * math.cos(angle)
    return max(-LIMIT, min(torque, LIMIT))
