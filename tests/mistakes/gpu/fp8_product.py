import torch

SIZE = {"m": 128, "n": 1024, "k": 4096}


def inputs(m, n, k):
    return {name: torch.randn(rows, k).to(torch.float8_e4m3fn) for name, rows in (("a", m), ("b", n))}


def reference(a, b):
    return (a.float() @ b.float().T).bfloat16()


def right_exact_sums(a, b, fast=False):
    one = torch.ones((), device=a.device)
    return torch._scaled_mm(a, b.T, one, one, out_dtype=torch.bfloat16, use_fast_accum=fast)


def right_fast_sums(a, b):
    return right_exact_sums(a, b, fast=True)


def wrong_drops_sixteen_terms(a, b):
    return right_exact_sums(a[:, 16:].contiguous(), b[:, 16:].contiguous())
