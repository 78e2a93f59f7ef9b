"""Kernels are really compiled, with no GPU."""

import numpy as np
import pytest

from kernelrank import cuda
from kernelrank.compilers.cubins import compile_kernels
from kernelrank.compilers.targets import Wanted
from kernelrank.compilers.unit import Unit
from kernelrank.formats.builds import Parameter
from kernelrank.support.errors import VariantError
from support import ROOT


def compiled(tmp_path, source, kernel=None, flags=(), **params):
    unit = Unit(str(source), params, list(flags), "sm_90")
    return compile_kernels(unit, [Wanted(kernel)], tmp_path).kernels[0]


def test_a_template_gives_its_parameters_names_and_types(tmp_path):
    kernel = compiled(tmp_path, ROOT / "tests/zoo/gemm.cu", "gemm<16, 256>", TILE=16)
    assert [(p.name, p.type) for p in kernel.parameters][2:4] == [("c", "__nv_bfloat16*"), ("m", "int")]


def test_registers_shared_memory_and_spills_are_kept(tmp_path):
    source = ROOT / "tests/faults/inside.cu"
    free, held = (
        compiled(tmp_path, source, "through_registers", flags).resources for flags in ([], ["--maxrregcount=24"])
    )
    assert (free.spill_bytes, free.shared_bytes, held.registers) == (0, 32 * 33 * 4, 24)
    assert held.spill_bytes > 0


def test_a_kernel_is_found_behind_conditional_attributes(tmp_path):
    kernel = compiled(tmp_path, ROOT / "kernels/softmax/cuda_cluster.cu", CLUSTER=8, BLOCK=512, ITEMS=32)
    assert [parameter.name for parameter in kernel.parameters] == ["x", "out", "columns"]


def test_a_source_saved_on_windows_compiles(tmp_path):
    (tmp_path / "k.cu").write_bytes(
        "#include <cstdint>\r\n__global__ void k(uint32_t* x) { *x = 1; }\r\n".encode("utf-16")
    )
    assert compiled(tmp_path, tmp_path / "k.cu").parameters == [Parameter("x", "unsigned int*")]


@pytest.mark.parametrize(
    ("text", "kernel", "words"),
    [
        ("\n__global__ void k() { nope; }", None, r'k\.cu\(2\): error: identifier "nope"'),
        ("__global__ void a() {}\n__global__ void b() {}", None, r"has 2 kernels \(a, b\)"),
        ("__global__ void a() {}", "b", "does not name one kernel"),
    ],
)
def test_a_compile_error_says_what_is_wrong(tmp_path, text, kernel, words):
    (tmp_path / "k.cu").write_text(text)
    with pytest.raises(VariantError, match=words):
        compiled(tmp_path, tmp_path / "k.cu", kernel)


def test_scalars_take_the_declared_type_or_are_refused():
    value = cuda.converter(Parameter("alpha", "float"))(2)
    assert (value, value.dtype) == (2.0, np.float32)
    for refused in (2**31, 1.5):
        with pytest.raises(VariantError, match="cannot hold"):
            cuda.converter(Parameter("n", "int"))(refused)
