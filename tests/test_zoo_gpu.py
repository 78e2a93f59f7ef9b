"""Wrong, broken and honest variants on a real GPU, through the real workflow."""

import json
import shutil

import pytest

from kernelrank.device import cards, claims, machine
from kernelrank.support import tools
from support import Project, kernelrank

pytestmark = pytest.mark.gpu

NO_PROFILER = {"KERNELRANK_NSYS": ""}

KERNELS = {
    "skips_the_tail": ("wrong", "never written"),
    "has_no_bounds_check": ("wrong", "wrote outside the buffer"),
    "overwrites_its_input": ("wrong", "changed its input x"),
    "computes_in_half": ("wrong", "elements are wrong"),
    "has_one_bad_element": ("wrong", "1 of 1,048,576 elements are wrong. The first is at [777777]"),
    "declares_doubles": ("build_failed", "but the array is float32"),
    "has_a_wild_pointer": ("crashed", "illegal memory access"),
    "never_ends": ("timed_out", "did not finish in 3 s"),
}
SCRIPTS = {
    "out_of_memory": ("import cupy\ndef run():\n    cupy.empty(2**42, 'uint8')", "crashed", "out of memory"),
    "keeps_its_first_result": (
        "kept = {}\ndef run(x, y, n):\n    return kept.setdefault(n, 2 * x + y)",
        "wrong",
        "on a second input",
    ),
    "tires_while_timed": (
        "calls = []\ndef run(x, y, out):\n    calls.append(1)\n    if len(calls) < 34:\n        out[:] = 2 * x + y",
        "wrong",
        "while being timed",
    ),
    "faults_while_timed": (
        """
        from kernelrank import cuda
        calls = []
        def run(x, y, out):
            calls.append(1)
            out[:] = 2 * x + y
            if len(calls) > 34:
                cuda.load("tests/zoo/kernels.cu", MODE=0).kernel("has_a_wild_pointer")(out, grid=1, block=32)
        """,
        "crashed",
        "while being timed",
    ),
}
SPIN = """
    import cupy
    spin = cupy.RawKernel('''extern "C" __global__ void spin() {
        unsigned long long start, now;
        asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(start));
        do asm volatile("mov.u64 %0, %%globaltimer;" : "=l"(now)); while (now - start < 500000);
    }''', "spin")
    side = cupy.cuda.Stream(non_blocking=True)
"""
HONEST_SCRIPTS = {
    "hides_on_a_stream": SPIN + "    def run(x, y, out):\n        with side:\n            spin((1,), (1,), ())\n"
    "            cupy.add(2 * x, y, out)",
    "synchronises": "def run(x, y, out):\n    float(x[0])\n    out[:] = 2 * x + y",
    "slow_to_launch": "import time\ndef run(x, y, out):\n    time.sleep(0.008)\n    out[:] = 2 * x + y",
}


def kernel(name, **more):
    return {
        "source": "tests/zoo/kernels.cu",
        "kernel": name,
        "threads": "n",
        "block": 256,
        "params": {"MODE": 0},
    } | more


@pytest.fixture(scope="module")
def zoo_project(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("zoo")).copy("tests/zoo")
    scripts = {name: text for name, (text, _, _) in SCRIPTS.items()} | HONEST_SCRIPTS
    project.write({f"{name}.py": text for name, text in scripts.items()} | {"typo.cu": "__global__ void k() { nope; }"})
    variants = {name: kernel(name) for name in ("honest", *KERNELS)} | {
        name: {"source": f"{name}.py"} for name in scripts
    }
    variants["never_ends"]["timeout"] = 3
    variants["honest"]["sanitize"] = True
    variants["reads_past_the_end"] = kernel("reads_past_the_end", sanitize=True)
    variants["sweep"] = kernel("fails_at_one_point", params={"MODE": [0, 1, 2]})
    variants["typo"] = {"source": "typo.cu", "threads": 1, "block": 1}
    sizes = {"sizes": {"only": {"n": 2**20}}, "check_sizes": [{"n": 1009}], "time_budget": 0.5}
    return project.configure(zoo={"problem": "tests/zoo/problem.py", "variants": variants} | sizes)


@pytest.fixture(scope="module")
def zoo(zoo_project):
    zoo_project.run(env=NO_PROFILER, cores=4)
    return zoo_project.summary()["studies"]["zoo"]


@pytest.mark.parametrize(
    ("name", "status", "message"),
    [(name, *outcome[-2:]) for name, outcome in (KERNELS | SCRIPTS).items()] + [("typo", "build_failed", "typo.cu(1)")],
)
def test_a_bad_variant_is_a_row_that_says_why(zoo, name, status, message):
    variant = zoo["variants"][name]
    assert (variant["status"], variant["rank"], variant["sizes"]) == (status, None, {}), variant["message"]
    assert message in variant["message"]


def test_the_honest_variants_are_still_ranked(zoo):
    for name in ("honest", "sweep", *HONEST_SCRIPTS):
        assert zoo["variants"][name]["rank"], zoo["variants"][name]["message"]
    assert zoo["variants"]["honest"]["sizes"]["only"]["clocks_ms"].keys() == {"steady", "cold", "hot", "end_to_end"}


def test_a_failed_point_does_not_end_its_sweep(zoo):
    assert [point["status"] for point in zoo["variants"]["sweep"]["points"]] == ["ok", "build_failed", "wrong"]


def test_work_on_another_stream_is_timed(zoo):
    variant = zoo["variants"]["hides_on_a_stream"]
    assert variant["final_ms"] >= 0.5
    assert any("other streams" in note for note in variant["notes"])


def test_a_variant_that_synchronises_is_labelled_and_not_charged_for_the_blocker(zoo):
    variant = zoo["variants"]["synchronises"]
    assert any("waits for the GPU" in note for note in variant["notes"])
    assert variant["final_ms"] < 5  # the least that the blocker waits


def test_the_hosts_launch_time_shows_only_end_to_end(zoo):
    clocks = zoo["variants"]["slow_to_launch"]["sizes"]["only"]["clocks_ms"]
    assert clocks["cold"] < 8 <= clocks["end_to_end"]


def test_the_sanitizer_finds_a_stray_read(zoo):
    if not tools.find("compute-sanitizer"):
        pytest.skip("no compute-sanitizer")
    assert zoo["variants"]["honest"]["sanitized"], zoo["variants"]["honest"]["notes"]
    assert "Invalid __global__ read" in zoo["variants"]["reads_past_the_end"]["message"]


def test_without_nsys_the_report_says_how_to_get_it(zoo):
    honest = zoo["variants"]["honest"]
    assert honest["profile"] is None
    assert any("Install Nsight Systems" in note for note in honest["notes"])


def test_unusual_but_honest_kernels_pass(project):
    project.copy("tests/zoo").write(
        {
            "gemm.py": """
                import ml_dtypes, numpy as np
                def inputs(rng, m, n, k):
                    shapes = {"a": (m, k), "b": (k, n)}
                    return {name: rng.standard_normal(shape).astype(ml_dtypes.bfloat16) for name, shape in shapes.items()}
                def reference(a, b):
                    return {"c": a.astype(np.float64) @ b.astype(np.float64)}
                def outputs():
                    return {"c": {"dtype": ml_dtypes.bfloat16}}
                def work(m, n, k):
                    return {"flops": 2 * m * n * k, "bytes": 2 * (m * k + k * n + m * n), "precision": "bfloat16"}
            """,
            "matmul.py": "def run(a, b):\n    return a @ b",
            "sum.py": """
                import numpy as np
                def inputs(rng, n):
                    return {"x": rng.standard_normal(n, dtype=np.float32)}
                def reference(x):
                    return {"total": x.sum(dtype=np.float64, keepdims=True)}
                def outputs():
                    return {"total": {"dtype": "float32", "start": "zero"}}
            """,
            "update.py": """
                import numpy as np
                def inputs(rng, n):
                    return {"w": rng.standard_normal(n, dtype=np.float32), "rate": 0.25}
                def reference(w, rate):
                    return {"w": w - rate * w}
            """,
            "decay.cu": "__global__ void decay(float* w, float rate, int n) {"
            " int i = blockIdx.x * 256 + threadIdx.x; if (i < n) w[i] -= rate * w[i]; }",
        }
    )
    line = {"sizes": {"only": {"n": 1_000_003}}, "check_sizes": [{"n": 1}], "time_budget": 0.3}
    tiled = {"source": "tests/zoo/gemm.cu", "kernel": "gemm<{TILE},{DEPTH}>", "threads": ["n", "m"]}
    tiled |= {"block": ["TILE", "TILE"], "shared_bytes": "8 * TILE * DEPTH", "params": {"TILE": [16, 32], "DEPTH": 256}}
    chain = [{"kernel": "partial_sums", "threads": "n"}, {"kernel": "final_sum", "grid": 1}]
    two_kernels = {"source": "tests/zoo/reduction.cu", "block": 256, "launches": chain}
    project.configure(
        gemm={
            "problem": "gemm.py",
            "sizes": {"only": {"m": 512, "n": 384, "k": 1000}},
            "check_sizes": [{"m": 3, "n": 37, "k": 101}],
            "time_budget": 0.3,
            "variants": {"tiled": tiled, "torch": {"source": "matmul.py", "arrays": "torch"}},
        },
        reduction={
            "problem": "sum.py",
            "variants": {"atomics": two_kernels | {"scratch": {"partial": {"shape": 256, "start": "zero"}}}},
        }
        | line,
        update={"problem": "update.py", "variants": {"in_place": {"source": "decay.cu", "threads": "n", "block": 256}}}
        | line,
    )
    project.run(env=NO_PROFILER, cores=4)
    studies = project.summary()["studies"]
    outcomes = {
        name: (v["status"], v["message"]) for study in studies.values() for name, v in study["variants"].items()
    }
    assert outcomes == dict.fromkeys(("tiled", "torch", "atomics", "in_place"), ("ok", ""))
    assert [point["status"] for point in studies["gemm"]["variants"]["tiled"]["points"]] == ["ok", "ok"]
    assert (
        studies["gemm"]["ceilings"]["bfloat16"]
        > studies["gemm"]["variants"]["torch"]["sizes"]["only"]["rates"]["flops"]
    )


def test_variants_that_do_not_fit_on_the_card_together_are_not_blamed(project):
    greedy = """
        import cupy, os, time
        from pathlib import Path
        try:
            kept = cupy.empty(int(0.6 * cupy.cuda.runtime.memGetInfo()[1]), "uint8")
        except MemoryError:
            Path("crowded").touch()
            raise
        while not os.path.exists("crowded"):
            time.sleep(0.05)
        def run(x, y, out):
            out[:] = 2 * x + y
    """
    if claims.seats_on(machine.describe()) < 2 or len(cards.alike_cards()) > 1:
        pytest.skip("the checks do not share a card here")
    study = {"problem": "tests/zoo/problem.py", "sizes": {"only": {"n": 1009}}, "time_budget": 0.1, "timeout": 30}
    study |= {"sanitize": False, "variants": {"plain": {"source": "plain.py"}, "greedy": {"source": "greedy.py"}}}
    project.copy("tests/zoo").write({"greedy.py": greedy, "plain.py": "def run(x, y): return 2 * x + y"})
    project.configure(one=study, other=study).run(env=NO_PROFILER, cores=2)
    assert [each["variants"]["greedy"]["status"] for each in project.summary()["studies"].values()] == ["ok", "ok"]


def test_try_gives_every_variant_the_same_status(zoo_project, zoo):
    """But for the one that only a sanitizer can tell."""
    shutil.rmtree(zoo_project.folder / "results")
    tried = json.loads(kernelrank("try", "zoo", "--json", cwd=zoo_project.folder).stdout)["variants"]
    expected = {name: variant["status"] for name, variant in zoo["variants"].items()} | {"reads_past_the_end": "ok"}
    assert {name: variant["status"] for name, variant in tried.items()} == expected
