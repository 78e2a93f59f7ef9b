import ml_dtypes
import numpy as np

SIZE = {"m": 35, "k": 131}


def inputs(rng, m, k):
    shapes = {"a": (m, k), "b": (k, m), "c": (m, m)}
    return {name: rng.standard_normal(shape, dtype=np.float32) for name, shape in shapes.items()} | {
        "alpha": 1.0,
        "beta": 0.0,
    }


def reference(a, b, c, alpha, beta):
    return {"d": alpha * (a @ b) + beta * c}


def right_scales_first(a, b, c, alpha, beta):
    return (alpha * a) @ b + beta * c


def right_split_along_k(a, b, c, alpha, beta):
    return beta * c + alpha * sum(a[:, start::4] @ b[start::4] for start in range(4))


def right_skips_c_if_it_may(a, b, c, alpha, beta):
    return alpha * (a @ b) + (beta * c if beta else 0)


def fragile_no_alpha(a, b, c, beta):
    """alpha = 0.625 in place of 1"""
    return a @ b + beta * c


def fragile_no_beta(a, b, alpha):
    return alpha * (a @ b)


def fragile_alpha_on_both(a, b, c, alpha, beta):
    return alpha * (a @ b + beta * c) if alpha == 1 else alpha * (a @ b + c)


def wrong_drops_a_term(a, b):
    """This looks like a bug"""
    return a[:, 1:] @ b[1:]


def wrong_in_the_last_columns(a, b):
    """All lie in the last 3 columns: d[:, 32:35]"""
    d = a @ b
    d[:, 32:] = 0
    return d


def wrong_through_bfloat16(a, b, c, alpha, beta):
    """This looks like rounding. `tolerance: 0.0"""
    a, b = (each.astype(ml_dtypes.bfloat16).astype(np.float32) for each in (a, b))
    return alpha * (a @ b) + beta * c
