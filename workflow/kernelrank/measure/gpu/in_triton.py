"""The least Triton kernel. Triton's first launch in a process loads its driver and hashes its compiler."""

import triton
import triton.language as tl


@triton.jit
def touch(x):  # type: ignore[no-untyped-def]  # Triton reads annotations itself
    tl.store(x, tl.load(x))
