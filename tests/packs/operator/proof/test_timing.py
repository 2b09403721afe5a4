import random

from nbsolve.packs.operator.proof.timing import noise, speedup


def rounds(chance, seconds, jitter):
    return [seconds * chance.lognormvariate(0, jitter) for _ in range(12)]


def test_equal_kernels_are_seldom_called_faster():
    chance = random.Random(0)
    wins = sum(speedup(rounds(chance, 1, 0.3), rounds(chance, 1, 0.3)).beyond_noise for _ in range(2000))
    assert wins < 2000 * 0.025


def test_a_real_gain_survives_two_disturbed_rounds():
    gain = speedup([2.0] * 12, [1.0] * 10 + [50.0] * 2)
    assert (gain.ratio, gain.beyond_noise) == (2, True)


def test_a_tiny_gain_or_too_few_rounds_is_no_gain():
    assert not speedup([1.01] * 12, [1.0] * 12).beyond_noise
    assert not speedup([9.0] * 3, [1.0] * 3).beyond_noise


def test_noise_ignores_an_outlier():
    assert noise([9, 10, 10, 11, 500]) == 0.1
