import numpy as np

SIZE = {"rows": 67}
RNG = np.random.default_rng()


def inputs(rng, rows):
    return {"x": rng.standard_normal((rows, 129), dtype=np.float32), "p": 0.1}


def reference(x, p):
    return {"y": x * (np.random.default_rng().random(x.shape) >= p) / (1 - p)}


def right_own_generator(x, p):
    return np.where(RNG.random(x.shape, np.float32) < 1 - p, x * np.float32(1 / (1 - p)), 0)


def right_from_sixteen_bits(x, p):
    return x * (RNG.integers(0, 2**16, x.shape) >= p * 2**16) / (1 - p)


def wrong_rate(x, p):
    """the likely values too seldom"""
    return x * (RNG.random(x.shape) >= 1.3 * p) / (1 - p)


def wrong_no_rescale(x, p):
    """values that the reference never does"""
    return x * (RNG.random(x.shape) >= p)


def wrong_same_draw(x, p):
    """its draws repeat"""
    return x * (np.random.default_rng(0).random(x.shape) >= p) / (1 - p)


def wrong_drops_nothing(x):
    return x.copy()


def wrong_drops_whole_rows(x, p):
    """not drawn independently"""
    return x * (RNG.random((len(x), 1)) >= p) / (1 - p)


def wrong_in_the_last_elements(x, p):
    y = right_own_generator(x, p)
    y[-1, -3:] = 1e3
    return y
