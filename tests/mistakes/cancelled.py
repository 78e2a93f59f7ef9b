import torch

SIZE = {"n": 33}


def inputs(n):
    return {"x": torch.randn(n, 515)}


def reference(x):
    return {"zero": (x - x.mean(1, keepdim=True)).sum(1), "one": x.softmax(1).sum(1)}


def right_in_float64(x):
    return {name: each.float() for name, each in reference(x.double()).items()}


def right_in_another_order(x):
    return reference(x.flip(1))


def right_knows_the_answer(x, n):
    return x.new_zeros(n), x.new_ones(n)


def wrong_misses_a_column(x):
    return (x - x[:, 1:].mean(1, keepdim=True)).sum(1), reference(x)["one"]
