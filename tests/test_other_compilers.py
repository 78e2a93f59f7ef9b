"""Kernels that are no CUDA C++ when kernelrank gets them: PTX, cubins and Mojo."""

import contextlib
import struct
import subprocess

import pytest

from cuda_support import SAXPY, STUDY, build, build_variant, checked
from kernelrank.compilers.arguments import DeviceArray, converter
from kernelrank.formats.builds import Parameter
from kernelrank.kinds import load_studies
from kernelrank.support import tools
from kernelrank.support.errors import KernelrankError, VariantError
from support import NO_GPU, ROOT

pytestmark = pytest.mark.skipif(not tools.find("ptxas"), reason="no ptxas")
needs_mojo = pytest.mark.skipif(not tools.find("mojo"), reason="no Mojo")

PTX, MOJO = ((ROOT / f"tests/cuda/saxpy.{suffix}").read_text() for suffix in ("ptx", "mojo"))
LAUNCH = {"threads": "n", "block": 256}
IN_ORDER = {"args": ["a", "x", "y", "out", "n"]}
IN_MOJO = {"source": "tests/cuda/saxpy.mojo", "threads": "n / ITEMS", "block": 256, "params": {"ITEMS": [1, 4]}}


def only(project, source, **entry):
    (point,) = build(project, {"source": source} | LAUNCH | entry).values()
    return point


def declared(point):
    assert not point.failure, point.failure
    return [f"{each.type} {each.name or ''}".strip() for each in point.kernels[0].parameters]


def compiled(project, nvcc, text, output, arch="sm_90"):
    project.write({"k.cu": text})
    kind = "-" + output.rpartition(".")[2]
    subprocess.run([nvcc, kind, f"-arch={arch}", "k.cu", "-o", output], cwd=project.folder, check=True)
    return output


def test_ptx_with_named_parameters_takes_its_arguments_by_name(project):
    point = only(project, "tests/cuda/saxpy.ptx")

    assert declared(point) == ["float a", ".u64 x", ".u64 y", ".u64 out", ".u32 n"]
    assert point.resources[0].kernel == "saxpy" and point.resources[0].registers > 0


@pytest.mark.parametrize("output", ["k.ptx", "k.cubin"])
def test_a_symbol_of_cpp_gives_the_types(project, nvcc, output):
    source = compiled(
        project, nvcc, SAXPY + SAXPY.replace("saxpy", "twice").replace("const float* y", "const int* y"), output
    )

    assert declared(only(project, source, kernel="saxpy", **IN_ORDER)) == [
        "float",
        "float const*",
        "float const*",
        "float*",
        "int",
    ]
    assert "but the array is float32" in only(project, source, kernel="twice", **IN_ORDER).failure.message
    assert "Did you mean 'saxpy'?" in only(project, source, kernel="saxpi").failure.message
    assert "List `args:`" in only(project, source, kernel="saxpy").failure.message


def test_a_cubin_with_a_plain_symbol_has_only_sizes_and_the_compilers_resources(project, nvcc):
    text = SAXPY.replace("__global__", 'extern "C" __global__').replace(
        "if (", "__shared__ volatile int s[512]; s[i] = n; if ("
    )
    cubin, ptx = (only(project, compiled(project, nvcc, text, name), **IN_ORDER) for name in ("k.cubin", "k.ptx"))

    assert declared(cubin) == [".b32", ".b64", ".b64", ".b64", ".b32"]
    assert cubin.resources[0].registers == ptx.resources[0].registers > 0
    assert cubin.resources[0].shared_bytes >= ptx.resources[0].shared_bytes == 2048
    assert "which is no number" in only(project, "k.cubin", args=["x", "x", "y", "out", "n"]).failure.message
    assert "has 6 values" in only(project, "k.cubin", args=[*IN_ORDER["args"], 1]).failure.message


@pytest.mark.parametrize(
    ("kind", "value", "form"),
    [
        (".b32", 2.5, "f"),
        (".b32", -3, "i"),
        (".u32", 2**32 - 1, "I"),
        (".u32", 4.0, "I"),
        (".b64", 2.5, "d"),
        (".s16", -3, "h"),
    ],
)
def test_an_untyped_parameter_gets_the_bytes_of_its_value(kind, value, form):
    assert struct.unpack(form, converter(Parameter(None, kind))(value).tobytes()) == (value,)


def test_an_untyped_parameter_takes_an_address_and_refuses_what_it_cannot_hold():
    assert converter(Parameter(None, ".u64"))(DeviceArray(4096, "float32", 16)) == 4096
    for kind, value in ((".u32", 2.5), (".b32", 2**32), (".b32", DeviceArray(4096, "float32", 16))):
        with pytest.raises(VariantError):
            converter(Parameter(None, kind))(value)


@pytest.mark.parametrize(
    ("name", "text", "status", "words"),
    [
        ("k.ptx", PTX.replace("mul.wide", "mul.wido"), "build_failed", "k.ptx, line 20"),
        ("k.ptx", PTX.replace("7.8", "99.0"), "unavailable", "too old"),
        ("k.ptx", PTX.replace("7.8", "8.7").replace("sm_75", "sm_100"), "unavailable", "too old"),
        ("k.ptx", PTX.replace("7.8", "8.7").replace("sm_75", "sm_100a"), "unavailable", "runs only on sm_100a"),
        ("k.ptx", PTX.replace("[y]", "[z]").replace(".u64 y", ".u64 z"), "build_failed", "asks for 'z'"),
        ("k.ptx", "", "build_failed", "k.ptx"),
        ("k.cubin", PTX, "build_failed", "is no cubin"),
    ],
    ids=["typo", "version", "newer", "other", "name", "empty", "text"],
)
def test_a_file_that_cannot_be_used_says_why(project, name, text, status, words):
    failure = only(project.write({name: text}), name).failure

    assert failure.status == status and words in failure.message, failure


def test_a_cubin_for_another_gpu_is_unavailable_and_a_cut_one_fails(project, nvcc):
    failure = only(project, compiled(project, nvcc, SAXPY, "k.cubin", "sm_80"), **IN_ORDER).failure
    assert (failure.status, failure.message) == ("unavailable", "k.cubin was made for sm_80, and this GPU is sm_90")

    (project.folder / "k.cubin").write_bytes((project.folder / "k.cubin").read_bytes()[:900])
    assert "is no cubin" in only(project, "k.cubin", **IN_ORDER).failure.message


def test_the_keys_of_cpp_are_refused(project):
    with pytest.raises(KernelrankError, match="only a kernel in CUDA C\\+\\+ has 'flags'"):
        only(project, "tests/cuda/saxpy.ptx", flags="-O3")


def test_the_report_shows_them_and_says_how_to_get_a_missing_compiler(project):
    variants = {"ptx": {"source": "tests/cuda/saxpy.ptx"} | LAUNCH, "mojo": IN_MOJO}
    project.copy("tests/cuda").configure(s=STUDY | {"variants": variants}).run(env=NO_GPU | {"KERNELRANK_MOJO": ""})
    ptx, mojo = project.summary()["studies"]["s"]["variants"].values()

    assert (ptx["status"], ptx["about"]["idea"]) == ("not_measured", "out = a * x + y, a thread for each element.")
    assert "pip install 'kernelrank[mojo]'" in mojo["notes"][0]


@needs_mojo
def test_mojo_takes_params_and_names_and_is_kept_for_a_host_without_it(project, monkeypatch):
    points = build(project, IN_MOJO)
    assert declared(points["ITEMS=4"]) == ["float a", "float* x", "float* y", "float* out", "long n"]
    assert len({point.kernels[0].cubin for point in points.values()}) == 2
    assert points["ITEMS=4"].resources[0].kernel == "saxpy_mojo"

    monkeypatch.setenv("KERNELRANK_MOJO", "")
    assert build(project, IN_MOJO) == points
    assert build(project, IN_MOJO | {"params": {"ITEMS": 2}})[""].failure.status == "unavailable"


@needs_mojo
def test_mojo_follows_its_imports_and_names_the_line_of_a_mistake(project):
    kernel = MOJO.replace("comptime Floats = Pointer[Float32, MutAnyOrigin]", "from pointers import Floats")
    files = {"my kernels/k-1.mojo": kernel + "\n\ndef main():\n    print(1)\n"}

    def built(pointers):
        return only(
            project.write(files | {"my kernels/pointers.mojo": pointers}), "my kernels/k-1.mojo", params={"ITEMS": 1}
        )

    assert declared(built("comptime Floats = Pointer[Float32, MutAnyOrigin]\n"))[1] == "float* x"
    assert "pointers.mojo:1:" in built("comptime Floats = Pointer[Flot32, MutAnyOrigin]\n").failure.message


@pytest.mark.gpu
@pytest.mark.parametrize(
    "entry", [{"source": "tests/cuda/saxpy.ptx"} | LAUNCH, pytest.param(IN_MOJO, marks=needs_mojo)], ids=["ptx", "mojo"]
)
def test_they_are_right_on_the_gpu(project, entry):
    from kernelrank.device import machine

    project.copy("tests/cuda").configure(s=STUDY | {"variants": {"v": entry}})
    with contextlib.chdir(project.folder):
        study = load_studies()["s"]
        check = checked(study, "v", build_variant(study, "v", machine.describe().arch))

    assert [point.failure for point in check.points.values()] == [None] * len(check.points)


@pytest.mark.gpu
def test_a_cubin_is_right_on_the_gpu(project, nvcc):
    from kernelrank.device import machine

    cubin = compiled(project, nvcc, SAXPY, "k.cubin", machine.describe().arch)
    test_they_are_right_on_the_gpu(project, {"source": cubin} | LAUNCH | IN_ORDER)


@needs_mojo
@pytest.mark.parametrize(("name", "block"), [("coalesced", 256), ("strided", [16, 16])])
def test_the_embeddings_in_mojo_build(project, name, block):
    entry = {"source": f"kernels/embedding/{name}.mojo", "threads": "tokens * dim", "block": block}
    study = {"problem": "kernels/embedding/problem.py", "sizes": {"only": {"tokens": 9, "vocab": 5, "dim": 7}}}
    project.copy("kernels/embedding").configure(s=study | {"variants": {"v": entry}})
    with contextlib.chdir(project.folder):
        (point,) = build_variant(load_studies()["s"], "v", "sm_90").points.values()

    assert declared(point) == ["int* indices", "float* table", "float* out", "long tokens", "long vocab", "long dim"]
