"""WGSL variants, live on whatever adapter there is. Without a GPU that is Mesa's lavapipe."""

import contextlib
import json
import os
import re
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernelrank.device import cards, claims
from kernelrank.device.webgpu import adapter
from kernelrank.device.webgpu.declarations import Declarations
from kernelrank.formats.summary import load_summary
from kernelrank.kinds import load_studies
from kernelrank.store import layout
from kernelrank.support.errors import KernelrankError
from support import DOUBLING, NO_GPU, ROOT, Project, importing, kernelrank, mock_cards

HAS_ADAPTER, ADAPTER = adapter.probe()
live = pytest.mark.skipif(not HAS_ADAPTER, reason=ADAPTER)

BINDINGS = """@group(0) @binding(0) var<storage, read> x: array<f32>;
@group(0) @binding(1) var<storage, read_write> out: array<f32>;
@group(0) @binding(2) var<uniform> n: u32;
"""
DOUBLE = "if (i < n) { out[i] = 2 * x[i]; }"


def shader(body=DOUBLE, before=BINDINGS, width=64):
    """With the usual bindings, the body is on line 6."""
    return f"{before}@compute @workgroup_size({width})\nfn main(@builtin(global_invocation_id) id: vec3u) {{ let i = id.x;\n{body}\n}}\n"


def configure(project, variants, problem=DOUBLING, n=1001, **keys):
    """A variant is its text, or that and its keys."""
    entries = {}
    for name, variant in variants.items():
        text, own = variant if isinstance(variant, tuple) else (variant, {})
        usual = {"arrays": "wgpu"} if "def run" in text else {} if "grid" in own else {"threads": "n"}
        source = name + (".py" if "def run" in text else ".wgsl")
        project.write({source: text})
        entries[name] = {"source": source} | usual | own
    study = {"problem": "problem.py", "sizes": {"only": {"n": n}}, "time_budget": 0.05, "variants": entries}
    return project.write({"problem.py": problem}).configure(s=study | keys)


@live
def test_the_manuals_example_runs_and_a_second_run_measures_nothing(project):
    files = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", (ROOT / "docs/wgsl.md").read_text(), re.DOTALL))
    project.write(files).run(env=NO_GPU)
    study = project.summary()["studies"]["scale"]
    assert (study["rank_by"], study["selected"]) == ("timestamps", "one_step")
    one, two = study["variants"]["one_step"], study["variants"]["two_steps"]
    assert [point["status"] for point in one["points"]] == ["ok", "ok"] and two["status"] == "ok"
    assert one["harder_cases"] and one["about"]["idea"] == "One invocation for each element."
    assert two["about"]["files"] == ["in_two_steps.py", "scale.wgsl"]
    assert ADAPTER.startswith(one["adapter"]) and one["on_cpu"] == ("on the CPU" in ADAPTER)
    clocks = one["sizes"]["large"]["clocks_ms"]
    assert clocks.keys() == {"timestamps", "end_to_end"}
    assert 0.01 * clocks["end_to_end"] < clocks["timestamps"] < 3 * clocks["end_to_end"]
    page = project.read("results/report.html")
    assert one["adapter"] in page and "has no trace" in page
    assert project.jobs_run(env=NO_GPU) == []


@live
def test_another_programs_shaders_in_the_drivers_cache_outdate_nothing(project, tmp_path):
    env = NO_GPU | {"XDG_CACHE_HOME": str(tmp_path / "cache")}
    (tmp_path / "cache").mkdir()
    configure(project, {"v": shader()}).run(env=env)
    cached = [path for path in (tmp_path / "cache").rglob("*") if path.is_file() and "kernelrank" not in path.parts]
    for path in cached or pytest.skip("this driver caches no shaders"):
        path.write_bytes(path.read_bytes() + b"more")
    assert project.jobs_run(env=env) == []


PACKED = """/* a /* nested */ fn comment() {} */ alias Floats = array<f32>;
struct Params { pad0: f32, shape: vec3<u32>, @align(32) factor: f32, _rest: vec2f }
struct Out { values: Floats }
const LANES = 8u;
@id(7) override ROWS = 1u;
@group(1) @binding(4) var<storage> src: Floats;
@binding(0) @group(0) var<storage, read_write> dst: Out;
@group(0) @binding(1) var<uniform> params: Params;
@group(0) @binding(1) var<storage, read_write> of_another: array<u32>;
fn read(of_another: u32) -> f32 { let src = src[of_another]; return src; }
@compute @workgroup_size(1) fn another() { of_another[0] = 1; }
"""
# Each with its status, and a pattern for its message.
MISTAKES = {
    "right": (shader(), "ok", ""),
    "by_its_length": (shader("if (i < arrayLength(&out)) { out[i] = 2 * x[arrayLength(&x) - n + i]; }"), "ok", ""),
    "renamed": (
        (
            shader(
                "let of_another = i; if (of_another < params.shape.z) { dst.values[i] = params.factor * read(i); }",
                PACKED,
                "LANES * ROWS",
            ),
            {
                "kernel": "main",
                "params": {"ROWS": 4},
                "args": {"src": "x", "dst": "out", "shape": [1, 2, "n"], "factor": "ROWS / 2"},
            },
        ),
        "ok",
        "",
    ),
    "wrong": (shader("if (i < n) { out[i] = 3 * x[i]; }"), "wrong", "1,001 of 1,001 elements are wrong"),
    "no_bounds": (shader("out[i] = 2 * x[i];"), "wrong", "out: wrote outside the buffer, 92 bytes past its end"),
    "reads_beyond": (shader("if (i < n) { out[i] = 2 * x[i] + 1e-20 * x[i + 1]; }"), "wrong", "got nan"),
    "unwritten": ((shader(), {"grid": "n // 64"}), "wrong", r"41 never written"),
    "changes_input": (
        shader("if (i < n) { out[i] = 2 * x[i]; x[i] = 0; }", BINDINGS.replace("read>", "read_write>")),
        "wrong",
        "changed its input x",
    ),
    "fragile": (shader("if (i < n) { out[i] = 2 * clamp(x[i], -7, 7); }"), "fragile", ""),
    "syntax": (shader("out[i] = y[i];"), "build_failed", r"^syntax.wgsl:6: .*`y`[\s\S]*out\[i\] = y"),
    "invalid": (shader("x[i] = 1;"), "build_failed", r"^invalid.wgsl:\d: "),
    "misnamed": (
        shader(DOUBLE.replace("out", "outs"), BINDINGS.replace("out", "outs")),
        "build_failed",
        "misnamed.wgsl:2: no array is named 'outs'.*Did you mean 'out'",
    ),
    "mistyped": (
        shader("out[i] = f32(x[i]);", BINDINGS.replace("f32", "u32", 1)),
        "build_failed",
        "mistyped.wgsl:1: x is declared as array<u32>, but the array is float32",
    ),
    "negative": (
        (shader(), {"args": {"n": "-n"}}),
        "build_failed",
        "wgsl:3: n is of type u32, which cannot hold -1001",
    ),
    "which": (shader("", PACKED), "build_failed", "say which of another, main"),
    "constant": (
        (shader(DOUBLE, BINDINGS + "const W = 64;", "W"), {"params": {"W": [32, 64]}}),
        "build_failed",
        "constant.wgsl:4: the param W cannot change a `const`",
    ),
    "long_grid": ((shader(), {"grid": "2**31"}), "build_failed", r"grid of \[2147483648\] workgroups .* at most \d"),
    "wide": (
        (shader(DOUBLE, BINDINGS + "override W: u32;", "W"), {"params": {"W": 4096}}),
        "unavailable",
        "a workgroup of 4096, and .* allows",
    ),
    "much_memory": (
        shader("s[i] = vec3f(); out[i] = s[0].x;", BINDINGS + "var<workgroup> s: array<vec3f, 1 << 16>;"),
        "unavailable",
        "1,048,576 bytes of workgroup memory",
    ),
}


@pytest.fixture(scope="module")
def mistakes(tmp_path_factory):
    return configure(Project(tmp_path_factory.mktemp("wgsl")), {n: each[0] for n, each in MISTAKES.items()}).judge()


@live
@pytest.mark.parametrize("name", MISTAKES)
def test_a_shader_gets_its_verdict(mistakes, name):
    variant, (_, status, pattern) = mistakes.variants[name], MISTAKES[name]
    assert variant.status == status and re.search(pattern, variant.message), variant.message


@live
def test_an_array_beyond_the_largest_binding_is_named(project):
    small = BINDINGS.replace("<storage, read> x: array<f32>", "<uniform> x: array<vec4f, 4>")
    (variant,) = configure(project, {"v": shader("out[i] = x[0].x;", small)}, n=2**16).judge().variants.values()
    assert variant.status == "unavailable" and re.search(
        "v.wgsl:1: x has 262,144 bytes, and .* allows", variant.message
    )


LOOKUP = """
    import numpy as np

    def inputs(rng, n):
        keys = np.sort(rng.choice(4 * n, n, replace=False)).astype(np.uint32)
        return {"keys": keys, "values": rng.integers(1, 99, n, np.int32), "queries": rng.integers(0, 4 * n, n, np.uint32)}

    def reference(keys, values, queries):
        at = np.minimum(np.searchsorted(keys, queries), keys.size - 1)
        hit = keys[at] == queries
        return {"found": np.where(hit, values[at], -1), "hits": np.array([hit.sum()], np.int32)}

    def outputs():
        return {"hits": {"start": "zero"}}
"""
SEARCH = """@group(0) @binding(0) var<storage> keys: array<u32>;
@group(0) @binding(1) var<storage> values: array<i32>;
@group(0) @binding(2) var<storage> queries: array<u32>;
@group(0) @binding(3) var<storage, read_write> found: array<i32>;
@group(0) @binding(4) var<storage, read_write> hits: atomic<i32>;
override n: u32;
"""
LOWER_BOUND = """if (i >= n) { return; }
    var low = 0u; var high = n;
    while (low < high) { %s }
    found[i] = -1;
    if (low < n && keys[low] == queries[i]) { found[i] = values[low]; atomicAdd(&hits, 1); }"""
HALVING = "let middle = (low + high) / 2; if (keys[middle] < queries[i]) { low = middle + 1; } else { high = middle; }"


@live
def test_a_binary_search_beats_a_scan_and_an_off_by_one_is_wrong(project):
    variants = {
        "scan": shader(LOWER_BOUND % "if (keys[low] >= queries[i]) { break; } low++;", SEARCH),
        "binary": shader(LOWER_BOUND % HALVING, SEARCH),
        "off_by_one": shader(LOWER_BOUND % HALVING.replace("high = middle", "high = max(middle, 1) - 1"), SEARCH),
    }
    study = configure(project, variants, LOOKUP, n=3001).judge()
    assert [each.status for each in study.variants.values()] == ["ok", "ok", "wrong"]
    assert study.selected == "binary" and study.variants["binary"].speedup > 3


CALL = "wgsl.dispatch('double.wgsl', threads=n, x=x, out=out, n=n)"
READ = "np.frombuffer(wgsl.device().queue.read_buffer(x.buffer, 0, x.nbytes), x.dtype)"


def python(run, more=""):
    return f"import os, time\nimport numpy as np\nfrom kernelrank import wgsl\ndef run(x, out, n, state=None):\n    {run}\n{more}"


@live
def test_python_variants_are_isolated_and_cannot_hide_work(project):
    write = "wgsl.device().queue.write_buffer(out.buffer, 0, 2 * values)"
    variants = {
        "slow_to_record": python(
            "time.sleep(0.02); state()", f"def setup(x, out, n): return {CALL.replace('dispatch', 'bind')}"
        ),
        "on_the_host": python(f"values = {READ}; time.sleep(0.02); {write}"),
        "remembers": python(
            f"values = {READ}; time.sleep(0.02 * (values.tobytes() != state[0])); state[0] = values.tobytes(); {write}",
            "def setup(): return [None]",
        ),
        "prepares": python(
            "wgsl.dispatch('double.wgsl', threads=n, x=state, out=out, n=n)",
            f"def setup(x, n):\n    copy = wgsl.zeros(n)\n    wgsl.device().queue.write_buffer(copy.buffer, 0, {READ})\n    return copy",
        ),
        "returns": python("return wgsl.zeros(n)"),
        "misspelt": python(CALL.replace("out=", "oot=")),
        "four_sides": python(CALL.replace("threads=n", "grid=[1] * 4")),
        "hangs": (python("time.sleep(600)"), {"timeout": 3}),
        "dies": python("os.abort()"),
    }
    found = configure(project.write({"double.wgsl": shader()}), variants, fixed="all").judge().variants
    assert [each.status for each in found.values()] == [
        *["ok"] * 4,
        "wrong",
        *["build_failed"] * 2,
        "timed_out",
        "crashed",
    ]
    clocks = found["slow_to_record"].sizes["only"].clocks_ms
    assert clocks["timestamps"] < 10 < clocks["end_to_end"]
    assert found["on_the_host"].final_ms > 19 and found["remembers"].final_ms > 19
    assert found["prepares"].rank is None and "it works on x in setup()" in found["prepares"].message
    assert "Ask for the outputs by name" in found["returns"].message
    assert "unknown name 'oot'. Did you mean 'out'?" in found["misspelt"].message


@live
def test_work_in_place_is_restored_and_ranked_with_numpy_on_the_hosts_clock(project):
    problem = DOUBLING + "\n    def outputs():\n        return {'out': {'start': 'x'}}\n"
    variants = {
        "in_numpy": ("def run(out):\n    out *= 2\n", {"arrays": "numpy"}),
        "in_place": shader("if (i < n) { out[i] *= 2; }"),
        "aliased": shader(),
        "on_cuda": ("def run(out):\n    out *= 2\n", {"arrays": "cupy"}),
    }
    configure(project, variants, problem).run()
    study = load_summary(project.folder / layout.SUMMARY).study("s")
    variant, at = study.variants["in_place"], study.variants["in_place"].sizes["only"]
    assert study.rank_by == "end_to_end" and variant.rank and "timestamps" in at.clocks_ms
    assert at.median_ms == pytest.approx(at.clocks_ms["end_to_end"], rel=0.5)
    assert any("ranked on the host's time" in note for note in variant.notes)
    assert study.variants["on_cuda"].status == ("ok" if cards.cards() else "not_measured")
    assert "Declare both `read_write`" in study.variants["aliased"].message


@pytest.mark.parametrize("lacking", ["wgpu", pytest.param("adapter", marks=live)])
def test_what_is_missing_is_named_with_its_command(project, lacking):
    configure(project, {"shader": shader(), "python": python("pass")})
    project.write({"hidden/wgpu.py": "raise ImportError"})
    env, remedy = {
        "wgpu": (importing(project.folder / "hidden"), "pip install 'kernelrank[wgpu]'"),
        "adapter": (dict.fromkeys(("VK_ICD_FILENAMES", "VK_DRIVER_FILES"), "none"), "apt install mesa-vulkan-drivers"),
    }[lacking]
    project.run(env=env | NO_GPU)
    for variant in project.summary()["studies"]["s"]["variants"].values():
        assert variant["status"] == "unavailable" and remedy in variant["message"]
    said = kernelrank("doctor", cwd=project.folder, env=env | NO_GPU).stdout
    assert re.search(f"^absent +WebGPU .*{re.escape(remedy)}", said, re.MULTILINE)


def test_timestamps_are_never_ranked_against_cudas_clocks(project, monkeypatch):
    monkeypatch.chdir(project.folder)
    variants = {"wgsl": shader(), "cupy": ("def run(x): return 2 * x", {"arrays": "cupy"})}
    configure(project, variants)
    assert load_studies()["s"].rank_by == "end_to_end"
    for clock, lacking in (("cold", "wgsl"), ("timestamps", "cupy")):
        configure(project, variants, rank_by=clock, baseline=lacking)
        with pytest.raises(KernelrankError, match=f"'{lacking}' has no {clock} clock.*Rank by end_to_end"):
            load_studies()


@live
def test_beside_another_devices_clock_it_is_checked_and_timed_but_not_ranked(project):
    slow = "import time\ndef run(x):\n    time.sleep(0.02)\n    return 2 * x\n"
    wrong = shader("if (i < n) { out[i] = 3 * x[i]; }")
    variants = {"slow": (slow, {"arrays": "numpy"}), "quick": shader(), "wrong": wrong}
    configure(project, variants, rank_by="steady").run(env=NO_GPU)
    study = project.summary()["studies"]["s"]
    quick, at = study["variants"]["quick"], study["variants"]["quick"]["sizes"]["only"]

    assert (quick["status"], study["variants"]["wrong"]["status"]) == ("ok", "wrong")
    assert at["median_ms"] == pytest.approx(at["clocks_ms"]["timestamps"], rel=0.5) and at["median_ms"] < 20
    assert (quick["rank"], at["rank"], at["speedup"]) == (None, None, None)
    assert (study["selected"], study["by_size"]) == ("slow", {})
    assert "Not ranked: its clock is timestamps" in project.read("results/report.html")
    project.write({"quick.wgsl": shader(width=32)}).run(env=NO_GPU)
    project.write({"slow.py": slow.replace("2 * x", "x + x")}).run(env=NO_GPU)
    assert project.summary()["studies"]["s"]["variants"]["quick"]["status"] == "ok"
    tried = json.loads(kernelrank("try", "s", "quick", "--json", cwd=project.folder, env=NO_GPU).stdout)
    assert (tried["variants"]["quick"]["status"], tried["variants"]["quick"]["speedup"]) == ("ok", None)
    assert "quick" in kernelrank("try", "s", "quick", cwd=project.folder, env=NO_GPU).stdout


@live
def test_it_waits_while_another_study_times_on_a_card(project, tmp_path):
    env = os.environ | mock_cards(["NVIDIA H200"], tmp_path) | NO_GPU
    command = [sys.executable, "-m", "kernelrank", "try", "s"]
    with contextlib.closing(claims.SharedLock([tmp_path / "kernelrank-GPU-0-mock.turn"])) as other:
        other.keep_alone()
        trial = subprocess.Popen(command, cwd=configure(project, {"v": shader()}).folder, env=env)
        while not re.search(rf"-> FLOCK.* {trial.pid} ", Path("/proc/locks").read_text()):
            assert trial.poll() is None
            time.sleep(0.1)
    assert trial.wait() == 0


@pytest.mark.parametrize(
    ("keys", "said"),
    [
        ({"block": 64}, "a wgsl variant has no 'block'"),
        ({"threads": None}, "needs either `threads:` or `grid:`"),
        ({"threads": "m"}, "unknown name 'm'"),
        ({"args": ["x"]}, "expected a mapping"),
        ({"args": {"n": {"a": 1}}}, "expected a name, an expression"),
    ],
)
def test_a_mistake_in_the_entry_stops_the_run(project, monkeypatch, keys, said):
    monkeypatch.chdir(configure(project, {"v": (shader(), keys)}).folder)
    with pytest.raises(KernelrankError, match=said):
        load_studies()


def test_types_are_laid_out_as_wgsl_says():
    declared = Declarations("struct A { u: f32, v: vec3f, w: f16, m: mat2x3<f32>, @size(20) z: i32, last: vec2u }")
    layout = declared.layout("A", {})
    assert ([each.offset for each in layout.fields], layout.size) == ([0, 16, 28, 32, 64, 88], 96)


@live
@pytest.mark.parametrize(
    ("study", "entry"),
    [
        ("map_get", {"source": "kernels/map_get/binary_search.wgsl", "threads": "batch / 4"}),
        ("map_put", {"source": "kernels/map_put/in_wgsl.py", "arrays": "wgpu"}),
    ],
)
def test_the_sorted_maps_shaders_are_right(project, study, entry):
    awkward = [{"entries": 1, "batch": 1}, {"entries": 1009, "batch": 4099}, {"entries": 65537, "batch": 257}]
    keys = {"sizes": {"only": {"entries": 2**16, "batch": 2**10}}, "check_sizes": awkward, "time_budget": 0.05}
    project.copy("kernels/sorted_map", f"kernels/{study}")
    project.configure(s=keys | {"problem": f"kernels/{study}/problem.py", "variants": {"v": entry}})
    found = json.loads(kernelrank("try", "s", "--json", cwd=project.folder, env=NO_GPU).stdout)["variants"]["v"]

    assert found["status"] == "ok", found["message"]
