import numpy as np

SIZE = {"rows": 37, "columns": 1021}


def inputs(rng, rows, columns):
    return {"x": rng.standard_normal((rows, columns), dtype=np.float32), "temperature": 1.0}


def reference(x, temperature):
    e = np.exp((x.astype(np.float64) - x.max(1, keepdims=True)) / temperature)
    return {"y": (e / e.sum(1, keepdims=True)).astype(np.float32)}


def normalised(e):
    return e / e.sum(1, keepdims=True)


def right_three_passes(x, temperature):
    return normalised(np.exp((x - x.max(1, keepdims=True)) / temperature))


def right_in_base_two(x, temperature):
    z = x * np.float32(1.442695041 / temperature)
    return normalised(np.exp2(z - z.max(1, keepdims=True)))


def right_online(x, temperature):
    z, top, total = x / temperature, np.float32(-np.inf), 0
    for tile in np.array_split(z, 4, axis=1):
        new = np.maximum(top, tile.max(1, keepdims=True))
        top, total = new, total * np.exp(top - new) + np.exp(tile - new).sum(1, keepdims=True)
    return np.exp(z - top) / total


def fragile_no_maximum(x, temperature):
    """x times 100: nan where"""
    return normalised(np.exp(x / temperature))


def fragile_maximum_starts_at_zero(x, temperature):
    """x far below zero: nan where"""
    return normalised(np.exp((x - np.maximum(x.max(1, keepdims=True), 0)) / temperature))


def fragile_maximum_of_the_first_tile(x, temperature):
    return normalised(np.exp((x - x[:, :128].max(1, keepdims=True)) / temperature))


def fragile_clamps_the_logits(x, temperature):
    return normalised(np.exp(np.clip(x / temperature, -50, 50)))


def fragile_ignores_the_temperature(x):
    """`fixed: [temperature]`"""
    return normalised(np.exp(x - x.max(1, keepdims=True)))


def wrong_in_the_last_row(x):
    """All lie in the last row: y[36, :]"""
    y = normalised(np.exp(x - x.max(1, keepdims=True)))
    y[-1] = y[0]
    return y
