import numpy as np

SIZE = {"n": 259}


def inputs(rng, n):
    def drawn():
        return [rng.standard_normal(length, dtype=np.float32) for length in (n, 2 * n)]

    return {"weights": drawn(), "grads": drawn(), "state": {"speed": [np.zeros_like(each) for each in drawn()]}}


def reference(weights, grads, state):
    speed = [0.9 * old + grad for old, grad in zip(state["speed"], grads, strict=True)]
    new = [weight - 0.1 * each for weight, each in zip(weights, speed, strict=True)]
    return {
        "weights": new,
        "state": {"speed": speed},
        "tops": tuple(abs(each).max(keepdims=True) for each in grads),
        "loss": None,
    }


def right_returns_a_dict(weights, grads, state):
    return reference(weights, grads, state)


def right_returns_a_tuple(weights, grads, state):
    return tuple(reference(weights, grads, state).values())


def right_leaves_none_out(weights, grads, state):
    return list(reference(weights, grads, state).values())[:3]


def right_in_place_and_returns_the_rest(weights, grads, state):
    for weight, grad, speed in zip(weights, grads, state["speed"], strict=True):
        speed[:] = 0.9 * speed + grad
        weight -= 0.1 * speed
    return [abs(each).max(keepdims=True) for each in grads]


def right_fills_all(weights, grads, state, tops):
    tops[0][:], tops[1][:] = right_in_place_and_returns_the_rest(weights, grads, state)


def fragile_forgets_the_speed(weights, grads):
    """state with other values than zeros"""
    return reference(weights, grads, {"speed": [0, 0]})


def wrong_skips_the_second(weights, grads, state):
    """weights[1]:"""
    right_in_place_and_returns_the_rest(weights[:1], grads[:1], {"speed": state["speed"][:1]})
    return reference(weights, grads, state)["tops"]


def wrong_returns_too_few(weights, grads, state):
    """expected [tops[0], tops[1]]"""
    return reference(weights, grads, state) | {"tops": [np.ones(1, np.float32)]}
