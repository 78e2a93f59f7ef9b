import torch

SIZE = {"n": 4099}
KINDS = (torch.float8_e4m3fn, torch.float8_e5m2)


def inputs(n):
    return {"x": 20 * torch.randn(n)}


def reference(x):
    return [x.clamp(-448, 448).to(kind) for kind in KINDS]


def right_through_half(x):
    return reference(x.half())


def right_through_bfloat16(x):
    return reference(x.bfloat16())


def fragile_does_not_saturate(x):
    return [reference(x)[0], x.to(KINDS[1])]


def wrong_e4m3_a_fifth_too_small(x):
    """too small on average"""
    return reference(0.8 * x)[0], reference(x)[1]


def wrong_e4m3_a_little_too_large(x):
    return reference(1.06 * x)[0], reference(x)[1]


def wrong_e5m2_halved(x):
    return reference(x)[0], reference(x / 2)[1]


def wrong_e5m2_truncated(x):
    return reference(x)[0], (x.half().view(torch.int16) >> 8).to(torch.int8).view(KINDS[1])
