import numpy as np

SIZE = {"rows": 129, "columns": 771}


def inputs(rng, rows, columns):
    x = rng.standard_normal((rows, columns), dtype=np.float32)
    return {"x": x, "gain": np.ones(columns, np.float32), "shift": np.zeros(columns, np.float32), "eps": 1e-5}


def reference(x, gain, shift, eps):
    return {"y": right_two_passes(x, gain, shift, eps)}


def right_two_passes(x, gain, shift, eps):
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True) + eps) * gain + shift


def right_in_float64(x, gain, shift, eps):
    return right_two_passes(x.astype(np.float64), gain, shift, eps).astype(np.float32)


def right_folded(x, gain, shift, eps):
    scale = gain / np.sqrt(x.var(1, keepdims=True) + eps)
    return x * scale + (shift - x.mean(1, keepdims=True) * scale)


def right_one_pass_around_the_first(x, gain, shift, eps):
    near = x - x[:, :64].mean(1, keepdims=True)
    mean = near.mean(1, keepdims=True)
    return (near - mean) / np.sqrt((near * near).mean(1, keepdims=True) - mean * mean + eps) * gain + shift


def right_sums_in_sequence(x, gain, shift, eps):
    centred = x - x.cumsum(1)[:, -1:] / x.shape[1]
    return centred / np.sqrt((centred * centred).cumsum(1)[:, -1:] / x.shape[1] + eps) * gain + shift


def fragile_one_pass(x, gain, shift, eps):
    """x plus 300"""
    mean = x.mean(1, keepdims=True)
    return (x - mean) / np.sqrt((x * x).mean(1, keepdims=True) - mean * mean + eps) * gain + shift


def fragile_no_gain(x, shift, eps):
    """gain with other values than ones"""
    return right_two_passes(x, 1, shift, eps)


def fragile_no_shift(x, gain, eps):
    return right_two_passes(x, gain, 0, eps)


def fragile_gain_of_the_first_column(x, gain, shift, eps):
    return right_two_passes(x, gain[0], shift, eps)


def fragile_no_epsilon(x, gain, shift):
    """x divided by 1000"""
    return right_two_passes(x, gain, shift, 0)


def fragile_epsilon_outside_the_root(x, gain, shift, eps):
    return (x - x.mean(1, keepdims=True)) / (x.std(1, keepdims=True) + eps) * gain + shift


def wrong_unbiased_variance(x, gain, shift, eps):
    """every error has the same direction"""
    return (x - x.mean(1, keepdims=True)) / np.sqrt(x.var(1, keepdims=True, ddof=1) + eps) * gain + shift
