import itertools

import torch
import triton
import triton.language as tl

SIZE = {"n": 10007}
CONFIGS = [triton.Config({"BLOCK": block}) for block in (256, 1024)]
SEEDS = itertools.count()


def inputs(n):
    return {"x": torch.randn(n), "total": torch.randn(n)}


def reference(x, total):
    return {"total": total + x, "dropped": torch.nn.functional.dropout(x.bfloat16(), 0.1)}


@triton.jit
def step(x, total, dropped, n, seed, BLOCK: tl.constexpr):
    at = tl.program_id(0) * BLOCK + tl.arange(0, BLOCK)
    value = tl.load(x + at, at < n)
    tl.store(total + at, tl.load(total + at, at < n) + value, at < n)
    tl.store(dropped + at, tl.where(tl.rand(seed, at) > 0.1, value / 0.9, 0.0), at < n)


restored = triton.autotune(CONFIGS, ["n"], restore_value=["total"])(step)
unrestored = triton.autotune(CONFIGS, ["n"])(step)


def launch(kernel, seed, x, total, dropped):
    kernel[lambda meta: (triton.cdiv(len(x), meta["BLOCK"]),)](x, total, dropped, len(x), seed)


def right_restores(x, total, dropped):
    launch(restored, next(SEEDS), x, total, dropped)


def wrong_does_not_restore(x, total, dropped):
    """restore_value"""
    launch(unrestored, next(SEEDS), x, total, dropped)


def wrong_keeps_its_seed(x, total, dropped):
    """its draws repeat"""
    launch(restored, 7, x, total, dropped)
