import numpy as np

SIZE = {"n": 203}


def inputs(rng, n):
    return {"scores": rng.standard_normal((n, 65), dtype=np.float32), "keep": rng.random((n, 65)) < 0.6}


def reference(scores, keep):
    return {"y": right_guarded(scores, keep)}


def right_guarded(scores, keep):
    top = np.max(scores, 1, keepdims=True, where=keep, initial=np.finfo(np.float32).min)
    e = np.exp(scores - top, where=keep, out=np.zeros_like(scores))
    total = e.sum(1, keepdims=True)
    return e / np.where(total > 0, total, 1)


def right_zeroes_empty_rows(scores, keep):
    return np.nan_to_num(fragile_nan_in_an_empty_row(scores, keep))


def fragile_nan_in_an_empty_row(scores, keep, fill=-np.inf):
    """keep with a row all false: nan where 0 is expected"""
    masked = np.where(keep, scores, np.float32(fill))
    e = np.exp(masked - masked.max(1, keepdims=True))
    return e / e.sum(1, keepdims=True)


def fragile_uniform_in_an_empty_row(scores, keep):
    return fragile_nan_in_an_empty_row(scores, keep, -1e30)


def fragile_fill_is_too_small(scores, keep):
    return fragile_nan_in_an_empty_row(scores, keep, -100) * keep.any(1, keepdims=True)
