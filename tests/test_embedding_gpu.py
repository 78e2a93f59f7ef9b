"""What the embedding study promises beyond its reference."""

import importlib.util

import numpy as np
import pytest

from kernelrank import cuda
from kernelrank.kinds import load_studies
from support import ROOT

pytestmark = pytest.mark.gpu


@pytest.mark.parametrize("dim", [64, 131])
@pytest.mark.parametrize("name", ["coalesced_1d", "strided_2d", "vec4", "slabs", "row_bands", "warp_bands"])
def test_an_index_outside_the_table_gives_zeros(monkeypatch, name, dim):
    import cupy

    monkeypatch.chdir(ROOT)
    variant = load_studies(only=["embedding"])["embedding"].variants[name]
    size = {"tokens": 7, "vocab": 5, "dim": dim}
    indices = cupy.array([0, -1, 5, 4, 2**31 - 1, -(2**31), 6], np.int32)
    table = cupy.ones((9, dim), np.float32)[2:7]  # a read just outside it would find ones
    for point in variant.points:
        out = cupy.full((7, dim), np.nan, np.float32)
        grid, block = variant.launches[0].geometry(size | point)
        cuda.load(variant.source, **point).kernel()(indices, table, out, **size, grid=grid, block=block)
        np.testing.assert_array_equal(out.get(), np.repeat([[1], [0], [0], [1], [0], [0], [0]], dim, axis=1))


def test_the_custom_op_passes_opcheck_and_has_torchs_gradient():
    torch = pytest.importorskip("torch")
    specification = importlib.util.spec_from_file_location("custom_op", ROOT / "kernels/embedding/custom_op.py")
    specification.loader.exec_module(importlib.util.module_from_spec(specification))
    indices = torch.randint(0, 50, (3, 41), dtype=torch.int32, device="cuda")
    table = torch.randn(50, 24, device="cuda", requires_grad=True)
    assert set(torch.library.opcheck(torch.ops.kernelrank.embedding.default, (indices, table)).values()) == {"SUCCESS"}
    ours, theirs = torch.ops.kernelrank.embedding(indices, table), torch.nn.functional.embedding(indices, table)
    torch.testing.assert_close(*((out, torch.autograd.grad(out.square().sum(), table)) for out in (ours, theirs)))
