import numpy as np

SIZE = {"n": 10007}


def inputs(rng, n):
    return {"x": rng.random(n, dtype=np.float32)}


def reference(x):
    wide = x.astype(np.float64)
    return tuple(each.astype(np.float32) for each in (np.tanh(wide), np.logaddexp(wide, 0), np.maximum(wide, 0)))


def right_library(x):
    return np.tanh(x), np.logaddexp(x, np.float32(0)), np.maximum(x, 0)


def right_through_exp(x):
    return 2 / (1 + np.exp(-2 * x)) - 1, np.maximum(x, 0) + np.log(1 + np.exp(-abs(x))), (x + abs(x)) / 2


def right_with_a_threshold(x):
    return np.tanh(np.clip(x, -9, 9)), np.where(x > 20, x, np.log1p(np.exp(x))), x * (x > 0)


def fragile_tanh_overflows(x):
    return (np.exp(2 * x) - 1) / (np.exp(2 * x) + 1), *right_library(x)[1:]


def fragile_softplus_overflows(x):
    """x times 100: inf where"""
    return np.tanh(x), np.log1p(np.exp(x)), np.maximum(x, 0)


def fragile_relu_copies(x):
    return *right_library(x)[:2], x.copy()


def fragile_tanh_loses_its_sign(x):
    return np.tanh(abs(x)), *right_library(x)[1:]
