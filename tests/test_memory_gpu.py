"""A card of which someone else has taken nearly all."""

import contextlib

import pytest

from watching import watching

pytestmark = pytest.mark.gpu

FREE_BYTES = 4 * 10**9
DOUBLING = """
    def inputs(rng, xp, n):
        return {"x": rng.standard_normal(n, dtype=xp.float32)}
    def reference(x):
        return {"out": 2 * x}
"""


@contextlib.contextmanager
def leaving(free_bytes):
    import cupy

    taken = cupy.cuda.runtime.malloc(max(cupy.cuda.runtime.memGetInfo()[0] - free_bytes, 1))
    try:
        yield
    finally:
        cupy.cuda.runtime.free(taken)


def test_more_variants_than_contexts_fit_are_ranked_on_the_size_that_fits(project):
    variants = {f"twice{number}": {"source": "twice.py"} for number in range(8)}
    sizes = {"small": {"n": 100_003}, "huge": {"n": FREE_BYTES // 4}}
    project.write({"problem.py": DOUBLING, "twice.py": "def run(x): return x + x"})
    project.configure(
        s={"problem": "problem.py", "sizes": sizes, "time_budget": 0.05, "sanitize": False, "variants": variants}
    )
    with leaving(FREE_BYTES):
        project.run(env={"KERNELRANK_NSYS": ""}, cores=8)
    study = project.summary()["studies"]["s"]
    assert study["final_sizes"] == ["small"] and all(variant["rank"] for variant in study["variants"].values())
    assert any("Size huge does not fit" in warning for warning in study["warnings"])


def test_a_watch_whose_variants_share_a_process_says_so_and_runs_no_old_code(project):
    project.write({"problem.py": DOUBLING, "base.py": "def run(x): return x + x"})
    variants = {name: {"source": f"{name}.py"} for name in ("base", "mine")}
    project.write({"mine.py": "def run(x): return 2 * x"})
    project.configure(s={"problem": "problem.py", "sizes": {"only": {"n": 100_003}}, "variants": variants})
    with leaving(29 * 10**8), watching(project, "s", "mine", env={}) as save:
        first = save({})
        assert [(each["status"], each["message"]) for each in first["variants"].values()] == [("ok", "")] * 2
        assert "timed in one process" in " ".join(first["warnings"])
        for factor, status in ((3, "wrong"), (2.0, "ok"), (4, "wrong")):
            assert save({"mine.py": f"def run(x): return {factor} * x"})["variants"]["mine"]["status"] == status
