import math


def solve(quaternion):
    """The wrist's yaw, pitch and roll for an orientation."""
    w, x, y, z = quaternion * [1, -1, -1, -1]
    yaw = math.atan2(2 * (w * z + x * y), 1 - 2 * (y * y + z * z))
    pitch = math.asin(max(-1.0, min(2 * (w * y - z * x), 1.0)))
    roll = math.atan2(2 * (w * x + y * z), 1 - 2 * (x * x + y * y))
    return yaw, pitch, roll
