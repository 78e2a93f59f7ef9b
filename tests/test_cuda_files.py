"""CUDA files as people write them are built unchanged, and their mistakes are found with no GPU."""

import re
import subprocess
import sys

import pytest

from cuda_support import FEATURES, LAUNCHERS, SAXPY, STUDY, build, build_text, kernel, launcher
from kernelrank.compilers import libraries
from kernelrank.compilers.flags import read_flags
from kernelrank.exporting import defaults
from kernelrank.kinds import load_studies
from kernelrank.support.errors import KernelrankError

MAIN = f"#include <vector>\n{SAXPY}\nint main() {{ std::vector<float> v(4); saxpy<<<1, 4>>>(1, 0, 0, 0, 4); }}"
SAME = "template <class A, class B> constexpr bool same = false; template <class A> constexpr bool same<A, A> = true;\n"
# These hold under nvcc, and so must hold under the headers that stand in for the standard ones.
MEANINGS = """
    static_assert(same<int64_t, long> && same<std::uint64_t, unsigned long> && same<uintptr_t, unsigned long>);
    static_assert(same<decltype(INT64_MAX), long> && same<decltype(M_SQRT1_2), double> && SIZE_MAX == ~0ul);
    static_assert(-INFINITY < -FLT_MAX && same<decltype(+INFINITY), float> && DBL_EPSILON == 0x1p-52);
    __device__ void types(float f) {
      static_assert(same<decltype(std::sqrt(f)), float> && same<decltype(std::abs(f)), float>);
      static_assert(same<decltype(std::fma(f, f, f)), float> && same<decltype(std::isnan(f)), bool>);
    }
"""


@pytest.fixture
def no_nvcc(monkeypatch):
    monkeypatch.setenv("KERNELRANK_NVCC", "")


def names(point):
    assert not point.failure, point.failure.message
    return [parameter.name for parameter in point.kernels[0].parameters]


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        (MAIN, {}),
        (MAIN, {"flags": "-O3 -lcublas -gencode arch=compute_70,code=sm_70 -gencode arch=compute_80,code=sm_80"}),
        ("constexpr int twice(int v) { return 2 * v; }\nconstexpr int TILE = twice(16);" + SAXPY, {}),
        ("#include <cuda.h>\nnamespace a::b { namespace {" + SAXPY + "} }", {}),
        ("#if 0\n__global__ void old() {}\n#endif" + SAXPY, {}),
        (
            "#ifdef OLD\n__global__ void saxpy(float a, const float* y, const float* x, float* o, int n) {}\n#else"
            + SAXPY
            + "#endif",
            {},
        ),
        (
            "#define KERNEL(name) __global__ void name(float a, const float* x, const float* y, float* out, int n)\nKERNEL(k) {}",
            {},
        ),
        ("#include <random>\n#include <numeric>\n#if T != 4\n#error\n#endif" + SAXPY, {"params": {"T": 4, "_Tp": 1}}),
        ("__global__ void child() {}" + SAXPY.replace("}", "child<<<1, 1>>>(); }"), {"kernel": "saxpy"}),
        (SAXPY + "void saxpy(int block) {}", {}),
        (SAXPY.replace("saxpy", "norm"), {}),
    ],
    ids=[
        "main",
        "makefile_flags",
        "constexpr",
        "namespaces",
        "if_0",
        "ifdef",
        "macro",
        "param_in_header",
        "nested_launch",
        "launcher_of_same_name",
        "builtin_of_same_name",
    ],
)
def test_what_nvcc_builds_is_built(project, nvcc, text, entry):
    point = build_text(project, text, **entry)
    assert names(point) == ["a", "x", "y", "out", "n"]
    assert point.resources[0].registers


@pytest.mark.parametrize(
    ("text", "entry"),
    [
        ("namespace ops { inline namespace v2 {" + SAXPY + "} }", {}),
        (SAXPY, {"flags": "--expt-relaxed-constexpr -O3 -std c++17 -L lib -lcublas"}),
        (
            "#include <cub/block/block_reduce.cuh>\nstatic_assert(T + BLOCK_THREADS == 6);" + SAXPY,
            {"params": {"T": 4, "BLOCK_THREADS": 2}},
        ),
        (
            "#include <cstdint>\n#include <cuda/barrier>\n#include <cuda_pipeline.h>\n"
            + SAME
            + "static_assert(same<cuda::std::int64_t, long>);"
            + SAXPY,
            {},
        ),
        (SAXPY.replace("}", 'asm volatile("wgmma.fence.sync.aligned;"); }'), {}),
        ("#ifndef __CUDA_ARCH_FEAT_SM90_ALL\n#error\n#endif" + SAXPY, {}),
    ],
    ids=["namespace", "nvcc_flags", "param_in_header", "two_int64", "wgmma", "feature_macro"],
)
def test_device_code_needs_no_nvcc(project, no_nvcc, text, entry):
    assert names(build_text(project, text, **entry)) == ["a", "x", "y", "out", "n"]


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
def test_standard_names_mean_the_same_under_both_compilers(project, nvcc, compiler):
    text = "#include <cstdint>\n#include <cfloat>\n#include <cmath>\n" + SAME + MEANINGS + SAXPY
    assert build_text(project, text, compiler=compiler).failure is None


@pytest.mark.parametrize("compiler", ["nvrtc", "nvcc"])
@pytest.mark.parametrize("feature", FEATURES)
def test_launch_features_build(project, nvcc, feature, compiler):
    for point in build(project, FEATURES[feature] | {"compiler": compiler}).values():
        assert (point.failure, point.warnings) == (None, [])
        assert FEATURES[feature]["kernel"] in point.resources[0].kernel


@pytest.mark.parametrize(
    "how",
    [{"kernel": "k<float, int>", "grid": 1, "block": 1, "compiler": by} for by in ("nvrtc", "nvcc")]
    + [{"function": "go<float, int>"}],
)
def test_a_variadic_template_takes_its_arguments_by_position(project, nvcc, how):
    host = "template <class... A> void go(float* out, A... rest) { k<<<1, 1>>>(out, rest...); }"
    text = "template <class... A> __global__ void k(float* out, A... rest) { *out = (rest + ...); }\n"
    project.write({"k.cu": text + host * ("function" in how)})
    assert build(project, {"source": "k.cu", "args": ["out", "a", "n"]} | how)[""].failure is None


def test_a_param_that_breaks_headers_works_in_a_launcher_and_in_a_program(project, nvcc):
    text = "#include <cuda/std/complex>\nstatic_assert(_Tp + T == 5);\nvoid go() {}\nint main() {}"
    for how in ({"function": "go"}, {"command": "{program}"}):
        point = build(project.write({"k.cu": text}), {"source": "k.cu", "params": {"T": 4, "_Tp": 1}} | how)[""]
        assert point.failure is None


def test_a_struct_has_the_compilers_layout(project):
    (call,) = build(project, FEATURES["nested"])[""].kernels[0].parameters
    members = {member.name: (offset, member.layout) for offset, member in call.layout.members}
    assert {name: offset for name, (offset, _) in members.items()} == {
        "pad": 0,
        "in": 8,
        "out": 40,
        "strides": 48,
        "mode": 56,
    }
    assert [member.name for _, member in members["in"][1].members] == ["n", "x", "y", "a"]
    assert (call.layout.size_bytes, members["mode"][1].enumerators) == (64, {"Off": 0, "On": 4})


@pytest.mark.parametrize(
    ("text", "entry", "words"),
    [
        (
            SAXPY.replace("x", "X").replace("IdX.X", "Idx.x").replace("Dim.X", "Dim.x"),
            {},
            "asks for 'X'.*Did you mean 'x'",
        ),
        (SAXPY.replace("const float* x", "const double* x"), {}, "`double const\\* x`, but the array is float32"),
        (SAXPY.replace("int n", "char n"), {}, "cannot hold 1008"),
        (SAXPY, {"args": ["x", "a", "y", "out", "n"]}, "`float a`, but is given an array"),
        (SAXPY, {"args": ["a", "x", "y", "out", "n", "n"]}, "has 6 values"),
        (SAXPY, {"args": {"alpha": "a"}}, "unknown parameter 'alpha'"),
        (SAXPY, {"constants": {"gain": "a"}}, "`constants:` unknown variable 'gain'"),
        ("__constant__ float few[8];" + SAXPY, {"constants": {"few": "x"}}, "x has 4,032 bytes, and few holds 32"),
        ("__constant__ int few[8];" + SAXPY, {"constants": {"few": "taps"}}, "the array is float32"),
        (
            "struct S { float a; int pad; };\n__global__ void k(S s) {}",
            {},
            r"asks for 'pad'.*args: \{s: \{pad: VALUE\}\}",
        ),
        ("#include <cuda.h>\n__global__ void k(const __grid_constant__ CUtensorMap map) {}", {}, "takes a tensor map"),
        ("template <int N> __global__ void k() {}", {}, "needs a value for N"),
        ("__global__ void k(int n) {}\n__global__ void k(float a) {}", {}, r'overloaded.*"k\(int\)" or "k\(float\)"'),
        (MAIN, {"kernel": "main"}, "main is a host function.*`function:`"),
        (MAIN, {"compiler": "nvrtc"}, "Remove `compiler: nvrtc`"),
        ("const int TILE = 8;" + SAXPY, {"params": {"TILE": 4}}, "The param TILE is a macro"),
        ('#include "lost.cuh"' + SAXPY, {}, "lost.cuh was not found"),
        (MAIN.replace("y[i]", "nope"), {}, r'\Ak\.cu\(5\): error: identifier "nope" is undefined(?!(?s:.*)vector)'),
    ],
)
def test_a_mistake_is_found_at_build(project, nvcc, text, entry, words):
    failure = build_text(project, text, **entry).failure
    assert failure.status == "build_failed" and re.search(words, failure.message), failure.message


def test_without_nvcc_host_code_is_unavailable_and_a_typo_is_a_typo(project, no_nvcc):
    host, typo = (build_text(project, text).failure for text in (MAIN, SAXPY.replace("y[i]", "nope")))
    assert (host.status, typo.status) == ("unavailable", "build_failed")
    assert "Install the CUDA toolkit" in host.message and '"nope"' in typo.message
    assert build(project, launcher("plain"))[""].failure.status == "unavailable"


def test_constant_memory_that_nothing_fills_is_reported(project):
    assert "ops::gain" in " ".join(build(project, kernel("from_constants", constants={"table": "taps"}))[""].warnings)


@pytest.mark.parametrize("how", [{"threads": "n", "block": 256}, {"function": "go"}], ids=["kernel", "launcher"])
def test_a_sweep_that_changes_nothing_is_reported(project, nvcc, how):
    text = SAXPY.replace("y[i]", "y[i] * ITEMS") + "void go(float* out) { saxpy<<<1, 1>>>(0, out, out, out, 1); }"
    entry = {"source": "k.cu", "params": {"ITEMS": [2, 8]}} | how

    def warnings(text):
        return "".join(" ".join(point.warnings) for point in build(project.write({"k.cu": text}), entry).values())

    assert warnings(text) == ""
    said = warnings("#define ITEMS 1" + text)
    assert "k.cu:1 overrides the param ITEMS" in said and "ITEMS=2 and ITEMS=8" in said


def test_points_that_differ_only_in_their_launch_share_a_compilation(project):
    points = build(
        project.write({"k.cu": SAXPY}), {"source": "k.cu", "threads": "n", "block": "B", "params": {"B": [32, 64]}}
    )
    assert len({point.kernels[0].cubin for point in points.values()}) == 1
    assert [point.warnings for point in points.values()] == [[], []]


@pytest.mark.parametrize("name", LAUNCHERS)
def test_a_launcher_builds_with_only_the_kernels_that_it_reaches(project, nvcc, name):
    points = build(project, LAUNCHERS[name]).values()
    for point in points:
        assert (point.failure, point.warnings) == (None, [])
        assert ["saxpy<float>" in each.kernel for each in point.resources] == [True]
    assert len({point.launcher.library for point in points}) == 1


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (launcher("plane"), "does not name one host function.*Did you mean 'plain'"),
        (launcher("spin"), "spin is a kernel"),
        (launcher("plain", args={"x": "n"}), r"plain\(\) declares `float const\* x`, but is given an? int"),
        (launcher("needs_another_file"), r"uses defined_elsewhere\(\), which it does not define"),
    ],
)
def test_a_launchers_mistake_is_found_at_build(project, nvcc, entry, words):
    assert re.search(words, build(project, entry)[""].failure.message)


def test_a_launcher_links_the_other_files_in_its_flags(project, nvcc):
    project.write({"more code/other.cpp": "void defined_elsewhere() {}"})
    assert build(project, launcher("needs_another_file", flags=["more code/other.cpp"]))[""].failure is None


def test_a_file_that_only_the_flags_name_is_followed(project):
    variant = {"source": "k.cu", "threads": "n", "block": 32, "flags": "-include first.h"}
    seen = []
    for value in (1, 2):
        project.write({"k.cu": "static_assert(VALUE == 1);" + SAXPY, "first.h": f"#define VALUE {value}"})
        seen.append(
            project.copy("tests/cuda").configure(s=STUDY | {"variants": {"v": variant}}).judge().variants["v"].status
        )
    assert seen == ["not_measured", "build_failed"]


def test_a_library_is_found_in_a_wheel_or_else_named(project, nvcc, tmp_path, monkeypatch):
    library = libraries.Library("Toy", "cutoy.h", r"cutoy\.h", ("cutoy",), "nvidia-cutoy", "libcutoy-dev")
    monkeypatch.setattr(libraries, "LIBRARIES", (library,))
    project.write({"k.cu": "#include <cutoy.h>\nvoid go(float* out) { cutoyFill(out); }"})
    entry = {"source": "k.cu", "function": "go", "flags": "-lcutoy"}
    failure = build(project, entry)[""].failure
    assert failure.status == "unavailable" and "pip install nvidia-cutoy" in failure.message

    wheel = tmp_path / "site packages/nvidia/toy"
    for folder in ("include", "lib"):
        (wheel / folder).mkdir(parents=True)
    (wheel / "include/cutoy.h").write_text('extern "C" void cutoyFill(float*);')
    compile_c = ["gcc", "-shared", "-xc", "-", "-Wl,-soname,libcutoy.so.1", "-o", wheel / "lib/libcutoy.so.1"]
    subprocess.run(compile_c, input=b"void cutoyFill(float* out) {}", check=True)
    monkeypatch.setattr(sys, "path", [*sys.path, str(wheel.parent.parent)])
    built = build(project, entry)[""]
    assert built.failure is None
    assert f"{wheel}/lib/libcutoy.so.1" in subprocess.check_output(
        ["ldd", project.folder / built.launcher.library], text=True
    )


def test_a_host_file_saved_on_windows_builds_beside_its_header(project, nvcc):
    project.write({"my src/k.cuh": SAXPY})
    (project.folder / "my src/k.cu").write_bytes('#include <vector>\r\n#include "k.cuh"\r\n'.encode("utf-16"))
    assert build(project, {"source": "my src/k.cu", "threads": "n", "block": 32})[""].failure is None


def test_a_studys_flags_are_its_variants_default(project):
    project.write({"k.cu": "static_assert(WHO == 1);" + SAXPY})
    entry = {"source": "k.cu", "threads": "n", "block": 32, "compiler": "nvrtc"}
    assert build(project, entry, flags="-DWHO=1")[""].failure is None
    assert "static assertion" in build(project, entry | {"flags": "-DWHO=2"}, flags="-DWHO=1")[""].failure.message


@pytest.mark.parametrize(
    ("flags", "gpu", "chosen"),
    [
        ("-arch=native", "sm_90", "sm_90"),
        ("-arch sm_86", "sm_90", "sm_90"),
        ("-arch=sm_80", "sm_89", "sm_80"),
        ("-gencode arch=compute_80,code=sm_80 -gencode=arch=compute_90a,code=sm_90a", "sm_90", "sm_90a"),
        ("-arch=sm_100a", "sm_90", "sm_100a"),
    ],
)
def test_the_architecture_is_one_that_the_gpu_runs(flags, gpu, chosen):
    assert read_flags(flags.split()).architecture(gpu) == chosen


@pytest.mark.parametrize(
    ("entry", "words"),
    [
        (kernel("in_clusters", cluster=3), "no multiple of"),
        (launcher("plain", block=32), "a launcher variant has no 'block'"),
        (launcher("plain", compiler="nvrtc"), "cannot build host code"),
        (launcher("plain", args=[{"a": "1 +"}]), "not an arithmetic expression"),
    ],
)
def test_a_mistake_in_the_entry_stops_the_run(project, entry, words):
    with pytest.raises(KernelrankError, match=words):
        build(project, entry)


def test_a_problem_that_needs_the_gpu_still_gives_its_names(project):
    project.write(
        {
            "gpu.py": "def inputs(n):\n    raise RuntimeError('no GPU')\n    return {'x': 1}\ndef reference(x):\n    return {'out': x}"
        }
    )
    project.write({"k.cu": "__global__ void good(double* x, float* out) {}\n__global__ void bad(float* z) {}"})
    good, bad = (build(project, kernel(name, source="k.cu"), problem="gpu.py")[""].failure for name in ("good", "bad"))
    assert good is None and "asks for 'z'" in bad.message


@pytest.mark.parametrize(
    ("text", "words"),
    [
        ("import no_such_gpu_library\ndef run(x, outt): pass", "v.py:2: run() asks for 'outt'"),
        ("def run(x, state): pass", "run() asks for 'state'"),
        ("def setup(n, B): pass\ndef run(x, state, other=1, *, out, **more): pass", None),
        ("def adapt(f): return lambda x: f(x)\n@adapt\ndef run(anything): pass", None),
    ],
)
def test_a_python_variants_names_are_checked_at_build(project, text, words):
    failure = build(project.write({"v.py": text}), {"source": "v.py", "params": {"B": 1}})[""].failure
    assert failure is None if words is None else words in failure.message


def test_a_mistake_is_a_row_of_the_report_with_no_gpu(project):
    project.copy("tests/cuda").configure(s=STUDY | {"variants": {"good": FEATURES["members"], "bad": kernel("nested")}})
    assert [variant.status for variant in project.judge().variants.values()] == ["not_measured", "build_failed"]


def test_an_exported_file_compiles_alone_with_a_param_that_breaks_its_headers(project, nvcc, monkeypatch):
    text = "// Tiles.\n#include <random>\nstatic_assert(_Tp == 4);" + SAXPY
    build_text(project, text, params={"_Tp": 4})
    monkeypatch.chdir(project.folder)
    exported = defaults.with_params("k.cu", text, load_studies()["s"].variants["v"], {"only": {"_Tp": 4}}, "It won.")
    project.write({"exported.cu": exported})
    subprocess.run([nvcc, "-cubin", "exported.cu"], check=True)
    assert (project.folder / "exported.cubin").exists()
