"""out = a * x + y in Pallas."""

import functools

import jax
import jax.numpy as jnp
from jax.experimental import pallas
from jax.experimental.pallas import triton

BLOCK = 512


def saxpy(a, x, y, out):
    start = pallas.program_id(0) * BLOCK
    tile, inside = pallas.ds(start, BLOCK), start + jnp.arange(BLOCK) < out.shape[0]
    triton.store(
        out.at[tile], a * triton.load(x.at[tile], mask=inside) + triton.load(y.at[tile], mask=inside), mask=inside
    )


@functools.partial(jax.jit, static_argnames="a")
def run(a, x, y):
    out, grid = jax.ShapeDtypeStruct(x.shape, x.dtype), (pallas.cdiv(x.size, BLOCK),)
    return pallas.pallas_call(functools.partial(saxpy, a), out, grid=grid, name="saxpy")(x, y)
