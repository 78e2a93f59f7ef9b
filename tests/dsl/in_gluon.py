"""out = a * x + y in Gluon, with four elements for each thread."""

import triton
from triton.experimental import gluon
from triton.experimental.gluon import language as gl

BLOCK = 512


@gluon.jit
def saxpy(a, x, y, out, n, BLOCK: gl.constexpr):
    at = gl.program_id(0) * BLOCK + gl.arange(0, BLOCK, layout=gl.BlockedLayout([4], [32], [4], [0]))
    gl.store(out + at, a * gl.load(x + at, at < n) + gl.load(y + at, at < n), at < n)


def run(a, x, y, out, n):
    saxpy[(triton.cdiv(n, BLOCK),)](a, x, y, out, n, BLOCK, num_warps=4)
