import torch

SIZE = {"rows": 33, "columns": 1027}


def inputs(rows, columns):
    return {"x": torch.randn(rows, columns).half(), "gain": torch.ones(columns).half()}


def reference(x, gain):
    return (x.float() * torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-6) * gain.float()).half()


def right_library(x, gain):
    return torch.nn.functional.rms_norm(x, gain.shape, gain, 1e-6)


def right_rounds_before_the_gain(x, gain):
    return (x.float() * torch.rsqrt(x.float().square().mean(1, keepdim=True) + 1e-6)).half() * gain


def fragile_squares_in_half(x, gain):
    """x times 100"""
    return (x * torch.rsqrt((x * x).float().mean(1, keepdim=True) + 1e-6) * gain).half()


def fragile_squares_the_gain(x, gain):
    return right_library(x, gain * gain)
