import ml_dtypes
import numpy as np

SIZE = {"rows": 203}
STUDY = {"tolerance": {"outputs": {"q": {"rtol": 0, "atol": 1}}}}


def inputs(rng, rows):
    return {"x": rng.standard_normal((rows, 129)).astype(ml_dtypes.bfloat16).astype(np.float32)}


def reference(x):
    scale = np.maximum(abs(x).max(1, keepdims=True), 1e-12) / 127
    return {"q": np.rint(x / scale).astype(np.int8), "scale": scale}


def right_by_the_reciprocal(x):
    top = np.maximum(abs(x).max(1, keepdims=True), 1e-12)
    return np.rint(x * (127 / top)).astype(np.int8), top / 127


def right_rounds_halves_away(x):
    scale = reference(x)["scale"]
    return np.trunc(x / scale + np.copysign(0.5, x)).astype(np.int8), scale


def fragile_scale_has_a_high_floor(x):
    scale = np.maximum(abs(x).max(1, keepdims=True) / 127, 1e-4)
    return np.rint(x / scale).astype(np.int8), scale


def wrong_two_steps_off(x):
    return np.rint(x / reference(x)["scale"] * 0.98).astype(np.int8), reference(x)["scale"]
