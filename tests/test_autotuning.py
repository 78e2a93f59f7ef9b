"""What Triton's autotuner chose is noted, and repeated with no tuning. It needs Triton, but no GPU."""

import sys
import types

import pytest

from kernelrank.dispatch import tuning

KERNEL = """
import triton
import triton.language as tl

tried = []

def bench(call, **_):
    call()
    tried.append(launched[-1])
    return [abs(launched[-1][0] - launched[-1][1])] * 3

@triton.autotune([triton.Config({"BLOCK": each}) for each in (16, 64)], key=["n"], do_bench=bench)
@triton.jit
def fill(n, BLOCK: tl.constexpr):
    pass

launched = []
fill.fn.run = lambda n, BLOCK, **_: launched.append((n, BLOCK))
"""


@pytest.fixture
def load(tmp_path):
    """The launch is a stand-in, and the block that is nearest to n counts as the quickest."""
    pytest.importorskip("triton", minversion="3.5")
    (path := tmp_path / "k.py").write_text(KERNEL)

    def load():
        module = sys.modules["tuned_kernel"] = types.ModuleType("tuned_kernel")
        exec(compile(KERNEL, path, "exec"), vars(module))
        return module

    yield load
    del sys.modules["tuned_kernel"]


def test_the_choice_at_one_size_is_noted_and_a_new_process_repeats_it_untuned(load):
    first, later = load(), load()
    first.fill[(1,)](10)
    with tuning.Noted([first]) as noted:
        first.fill[(1,)](100)
    assert noted.tuned == {"fill": {"(100,)": "BLOCK=64 num_warps=4 num_stages=3"}}

    for tuner, cache in tuning.pins([later], noted.tuned):
        tuner.cache = cache
    later.fill[(1,)](100)
    later.fill[(1,)](17)
    assert (later.launched, later.tried) == ([(100, 64), (17, 64)], [])
