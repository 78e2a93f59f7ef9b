"""A graph's time is never held against a stream's: in a ranking, in a sweep, or at the gate."""

import contextlib

import numpy as np
import pytest

from kernelrank.analysis import compare, footing
from kernelrank.analysis.judge import judge
from kernelrank.checking.copies import Copies, bytes_of_one
from kernelrank.checking.memory import Block
from kernelrank.checking.tensors import adopt
from kernelrank.checking.workspace import Terms, Workspace
from kernelrank.device.devices import HOST
from kernelrank.formats.measurements import ArraySpec, Check, PointCheck, Samples, Screened, SizeTiming, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.formats.summary import FORMAT, Description, Summary
from kernelrank.kinds import load_studies
from support import DOUBLING

# In µs. The second has two kernels, which a graph joins more closely.
TIMES = {"one": {"steady": 4, "cold": 6}, "two": {"steady": 3, "cold": 7}}


@pytest.fixture
def judged(project):
    def judged(times, uncaptured="", **more):
        project.write({"problem.py": DOUBLING, "v.py": "def run(x): return 2 * x"})
        variants = {name: {"source": "v.py"} for name in times}
        project.configure(s={"problem": "problem.py", "sizes": {"only": {"n": 99}}, "variants": variants})
        with contextlib.chdir(project.folder):
            study = load_studies()["s"]
        rng = np.random.default_rng(0)
        samples = {
            name: Samples(
                rounds_ms={clock: (us / 1e3 * rng.normal(1, 1e-4, (12, 3))).tolist() for clock, us in clocks.items()},
                uncaptured="" if "steady" in clocks else uncaptured,
                **more,
            )
            for name, clocks in times.items()
        }
        measured = Measurements(
            Timing(sizes={"only": SizeTiming(samples)}), {n: Check({"": PointCheck()}) for n in times}
        )
        return judge(study, measured, "measured", dict.fromkeys(times, Description()))

    return judged


def ranks(result):
    return [each.rank for each in result.variants.values()]


def test_one_variant_without_a_graph_puts_all_on_the_cold_clock_and_is_named(judged):
    whole, mixed = judged(TIMES), judged(TIMES | {"waits": {"cold": 6.5}}, "it waits for the GPU")

    assert (whole.rank_by, ranks(whole), mixed.rank_by, ranks(mixed)) == ("steady", [2, 1], "cold", [1, 3, 2])
    assert any("since waits cannot be replayed in a graph (it waits for the GPU)" in each for each in mixed.warnings)


def test_an_older_recording_ranks_on_cold_without_a_word(judged):
    old = judged({name: {"cold": each["cold"]} for name, each in TIMES.items()})
    assert (old.rank_by, ranks(old)) == ("cold", [1, 2]) and not any("graph" in each for each in old.warnings)


@pytest.mark.parametrize("speedups", [False, True])
def test_the_gate_goes_by_the_clock_that_both_have(judged, speedups):
    def kinds(old, new):
        changes = compare.compare(*(Summary(FORMAT, {"s": each}) for each in (old, new)), speedups=speedups).changes
        return [change.kind for change in changes]

    old = judged({name: {"cold": each["cold"]} for name, each in TIMES.items()})
    assert kinds(old, judged(TIMES)) == kinds(judged(TIMES), old) == ["unchanged"] * 2
    assert kinds(old, judged(TIMES | {"two": {"steady": 5, "cold": 9}})) == ["unchanged", "regression"]


def test_a_sweeps_points_share_a_footing_too():
    points = {"a": Screened(4, 3, True, in_stream_ms=6), "b": Screened(3, 3, True, in_stream_ms=7)}
    assert footing.of_points(points) == points
    assert [each.median_ms for each in footing.of_points(points | {"c": Screened(5, 3, True)}).values()] == [6, 7, 5]


def test_an_interval_allows_for_what_no_round_shows(judged):
    def width(**more):
        low, high = judged(TIMES, **more).variants["two"].speedup_interval
        return high / low - 1

    assert width() < 0.001 and 0.01 < width(spread={"steady": (0.002, 0.0)}) < 0.016


def test_a_host_that_costs_more_than_the_gpu_is_named(judged):
    one, two = judged(TIMES, host_ms=[0.0035]).variants.values()
    assert not one.notes and "costs the host more than the GPU: 3.50 µs against 3.00 µs" in two.notes[0]


def test_each_copy_has_the_inputs_with_their_strides_in_memory_of_its_own():
    x, total = np.arange(24.0).reshape(4, 6).T, np.ones(5)
    workspace, outputs = Workspace(HOST), [ArraySpec("total", [5], "float64", "total")]
    workspace.load({"x": adopt(x), "total": adopt(total)}, Terms(0, {}, ["x", "total"], outputs))
    copies = Copies(workspace, Block(6 * bytes_of_one(workspace) - 1, HOST), 31)
    copies.mirror(range(5))
    arrays = [{name: each.tensor.data for name, each in own.buffers.items()} for own in copies.workspaces]
    arrays[2]["total"] += 1

    assert [own["total"][0] for own in arrays] == [1, 1, 2, 1, 1]
    assert all(np.array_equal(own["x"], x) and own["x"].strides == x.strides for own in arrays)
    copies.workspaces[2].restore()
    assert arrays[2]["total"][0] == 1
