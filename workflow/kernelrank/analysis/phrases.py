"""The words that stand for kernels, findings and lists in a sentence. Tables keep the exact names."""

import re
from collections.abc import Sequence

from kernelrank.analysis.kernels import lines
from kernelrank.formats.profile import Finding
from kernelrank.support.cpp_names import plain_name

# Longer names are made by compilers and templates, and nobody reads them to the end.
READABLE = 24
# What each kind of finding says of a variant.
FAULTS = {
    "allocation_in_loop": "allocates memory between its launches",
    "atomic_contention": "queues its atomics on few addresses",
    "bank_conflict": "has bank conflicts in shared memory",
    "bank_conflicts": "has bank conflicts in shared memory",
    "barrier_wait": "keeps its warps waiting at a barrier",
    "blocking_copy": "stops for synchronous copies",
    "divergence": "has warps that diverge",
    "double_precision": "computes in float64 on narrower data",
    "hidden_graph_kernels": "runs graphs whose kernels the trace does not show",
    "latency_bound": "has too few loads in flight",
    "launch_bound": "keeps the GPU waiting for the host's launches",
    "low_occupancy": "runs too few warps to hide latency",
    "pageable_copy": "copies through pageable memory",
    "register_spill": "spills registers to local memory",
    "short_graph_kernels": "runs many short kernels in its graph",
    "small_grid": "launches too few blocks to fill the GPU",
    "sync_in_loop": "waits for the GPU between its launches",
    "tail_wave": "leaves much of the GPU idle in its last wave of blocks",
    "tensor_cores_unused": "multiplies without the tensor cores",
    "uncoalesced": "makes uncoalesced accesses",
}


def fault(finding: Finding) -> str:
    """Follows the variant's name."""
    text = FAULTS.get(finding.kind) or f"shows signs of {finding.kind.replace('_', ' ')}"
    return text + (f" ({lines.place(finding.file, finding.line)})" if finding.file else "")


def kernel(name: str) -> str:
    """Without long template arguments, and cut after a word if it is still too long."""
    short = plain_name(name)
    short = short if len(short) <= READABLE and "…" not in short else short.partition("<")[0] or short
    if len(short) <= READABLE:
        return short
    ends = [word.end() for word in re.finditer(r"[A-Z]*[a-z\d]+", short) if word.end() < READABLE]
    return short[: max(ends, default=READABLE - 1)] + "…"


def listed(names: Sequence[str], most: int | None = None) -> str:
    """As in "a, b and c", or "a, b and 7 more"."""
    shown = [*names[:most], f"{len(names) - most} more"] if most and len(names) > most + 1 else names
    return " and ".join(filter(None, [", ".join(shown[:-1]), *shown[-1:]]))
