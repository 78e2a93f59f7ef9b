"""What a variant's entry and source say of it, for the report and the development log."""

import re

from kernelrank.config.variant import Variant
from kernelrank.formats.summary import Description
from kernelrank.support import code_text

# Found by name in the code, comments aside. The pages say so.
TECHNIQUES = {
    "shared memory": r"__shared__",
    "vector loads and stores": r"\b(?:float|u?int)4\b|\bdouble2\b",
    "warp-level exchange": r"__(?:shfl\w*|ballot|match_any|reduce_\w+)_sync",
    "atomics": r"\batomic[A-Z]|tl\.atomic_",
    "cache hints": r"__ldcs|__stcs|__ldcg|__ldlu|eviction_policy|cache_modifier|L2::",
    "unrolling": r"#\s*pragma\s+unroll|static_range",
    "asynchronous copies": r"cp\.async|memcpy_async|__pipeline_",
    "thread block clusters": r"__cluster_dims__|this_cluster|barrier\.cluster",
    "tensor cores": r"\bwmma\b|mma\.sync|wgmma|tl\.dot\b",
    "Triton": r"triton\.jit",
    "autotuning": r"triton\.autotune|cudnn\.benchmark",
    "torch.compile": r"torch\.compile",
    "a PyTorch custom op": r"torch\.library",
    "CUDA graphs": r"begin_capture|CUDAGraph|cudaGraphLaunch",
    "pinned memory": r"pinned|pin_memory|cudaMallocHost|cudaHostAlloc",
}


def describe(variant: Variant, key: str, texts: dict[str, str]) -> Description:
    """`texts` are its source files by path, its own first."""
    paths = list(texts)
    code = [line for path, text in texts.items() for line in code_text.code_lines(path, text)]
    joined = "\n".join(code)
    return Description(
        kind=variant.kind,
        idea=code_text.idea(paths[0], texts[paths[0]]) if paths else "",
        files=paths,
        lines_of_code=len(code) if paths else None,
        techniques=[name for name, pattern in TECHNIQUES.items() if re.search(pattern, joined)],
        entry=_entry(variant),
        key=key,
    )


def _entry(variant: Variant) -> dict[str, str]:
    entry = {name: _choices(variant, name) for name in variant.points[0]} | {"where": variant.where or ""}
    entry["search"] = str(variant.search or "")
    return {name: text for name, text in (entry | variant.described()).items() if text}


def _choices(variant: Variant, param: str) -> str:
    values = variant.values[param]
    return ", ".join(map(str, sorted(values, key=lambda value: (isinstance(value, str), value))))
