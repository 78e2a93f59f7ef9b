"""Faults planted in tests/faults and recorded on a GPU: each comes first, and its healthy twin gets nothing."""

import lzma

import pytest

from kernelrank.profilers.nsys.opening import read_profile
from support import ROOT

TIMELINE = ["launch_bound", "blocking_copy", "sync_in_loop", "pageable_copy", "allocation_in_loop", "small_grid"]


@pytest.fixture(scope="module")
def profile(tmp_path_factory):
    folder = tmp_path_factory.mktemp("faults")
    for level in ("node", "graph"):
        (folder / level).write_bytes(lzma.decompress((ROOT / f"tests/faults/{level}.sqlite.xz").read_bytes()))
    return lambda name, level="node": read_profile([folder / level], name)


@pytest.mark.parametrize("kind", TIMELINE)
def test_a_fault_in_the_timeline(profile, kind):
    planted = profile(kind)
    (finding,) = planted.findings
    assert finding.kind == kind
    assert finding.advice and finding.evidence and 0.05 < finding.at_stake_ns / planted.split.elapsed_ns < 1
    assert profile(f"{kind} twin").findings == []


def test_graph_kernels_are_hidden_only_at_graph_level(profile):
    assert [finding.kind for finding in profile("graph", "graph").findings] == ["hidden_graph_kernels"]
    assert (profile("graph").findings, profile("graph").kernels[0].count) == ([], 40)


def test_a_memcpy_that_only_waits_is_not_blamed(profile):
    waiting = profile("sync_in_loop twin")
    assert (waiting.api[0].name, waiting.findings) == ("cudaMemcpy", [])
    assert waiting.api[0].share > 0.92 and waiting.api_split.waiting_ns > 0.95 * waiting.api_split.total_ns
    assert "the host waiting" in waiting.notes[0]


def test_the_stake_of_a_blocking_copy_is_the_idle_gpu_and_not_the_wait(profile):
    blocking = profile("blocking_copy")
    assert blocking.findings[0].at_stake_ns <= blocking.split.idle_ns < blocking.api[0].total_ns / 4
