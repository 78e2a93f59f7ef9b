"""A card of which someone else has taken nearly all."""

import pytest

pytestmark = pytest.mark.gpu

FREE_BYTES = 4 * 10**9
DOUBLING = """
    def inputs(rng, xp, n):
        return {"x": rng.standard_normal(n, dtype=xp.float32)}
    def reference(x):
        return {"out": 2 * x}
"""


def test_more_variants_than_contexts_fit_are_ranked_on_the_size_that_fits(project):
    import cupy

    variants = {f"twice{number}": {"source": "twice.py"} for number in range(8)}
    sizes = {"small": {"n": 100_003}, "huge": {"n": FREE_BYTES // 4}}
    project.write({"problem.py": DOUBLING, "twice.py": "def run(x): return x + x"})
    project.configure(
        s={"problem": "problem.py", "sizes": sizes, "time_budget": 0.05, "sanitize": False, "variants": variants}
    )
    taken = cupy.cuda.runtime.malloc(max(cupy.cuda.runtime.memGetInfo()[0] - FREE_BYTES, 1))
    try:
        project.run(env={"KERNELRANK_NSYS": ""}, cores=8)
    finally:
        cupy.cuda.runtime.free(taken)
    study = project.summary()["studies"]["s"]
    assert study["final_sizes"] == ["small"] and all(variant["rank"] for variant in study["variants"].values())
    assert any("Size huge does not fit" in warning for warning in study["warnings"])
