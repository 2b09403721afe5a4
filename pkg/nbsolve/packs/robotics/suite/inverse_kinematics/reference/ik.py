import math

UPPER, FORE = 0.35, 0.3  # m
SHOULDER_RANGE = 2.0  # rad, each way


def solve(x, z):
    """The shoulder's and the elbow's angles that put the tip at (x, z)."""
    cosine = (x * x + z * z - UPPER**2 - FORE**2) / (2 * UPPER * FORE)
    bend = math.acos(max(-1.0, min(cosine, 1.0)))
    for elbow in (bend, -bend):
        shoulder = math.atan2(z, x) - math.atan2(FORE * math.sin(elbow), UPPER + FORE * math.cos(elbow))
        if abs(shoulder) <= SHOULDER_RANGE:
            break
    return shoulder, elbow
