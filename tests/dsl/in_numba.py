"""out = a * x + y in Numba. It launches on CuPy's current stream, so that a graph can hold it."""

import cupy
from numba import cuda

BLOCK = 256


@cuda.jit(lineinfo=True)
def saxpy(a, x, y, out):
    at = cuda.grid(1)
    if at < out.size:
        out[at] = a * x[at] + y[at]


def run(a, x, y, out, n):
    saxpy[-(-n // BLOCK), BLOCK, cuda.external_stream(cupy.cuda.get_current_stream().ptr)](a, x, y, out)
