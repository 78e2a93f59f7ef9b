"""The gap between two variants, and the gate between two summaries, on made-up figures."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from kernelrank.analysis import gap, roofline
from kernelrank.formats.measurements import Machine, Work
from kernelrank.formats.summary import Breakdown, SizeResult, StudyResult, Summary, TargetResult, VariantResult
from kernelrank.render import misses
from kernelrank.support import serial
from support import kernelrank


def variant(ms, kernels=None, launches=1, noise=0.001, rank=1, speedup=1.0):
    bounds = (ms * (1 - noise), ms * (1 + noise))
    parts = Breakdown({name: time * 1e6 for name, time in (kernels or {"k": ms}).items()}, 0, 0, launches)
    at = SizeResult(ms, interval_ms=bounds, rank=rank, breakdown=parts, speedup=speedup)
    return VariantResult("ok", rank=rank, final_ms=ms, final_interval_ms=bounds, speedup=speedup, sizes={"only": at})


def study(gpu="card", n=1, categories=None, **variants):
    return StudyResult(
        "measured",
        Machine(gpu),
        "v",
        "v",
        "success",
        [],
        variants,
        sizes={"only": {"n": n}},
        categories=categories or {},
    )


def test_the_sentence_names_the_category_that_grew():
    v1 = variant(2400, {"conv_tiled": 440, "relu": 20, "backward": 1900}, launches=9000)
    v2 = variant(3480, {"conv_fused": 1540, "backward": 1900}, launches=5000, rank=2)
    found = gap.between(study(v1=v1, v2=v2, categories={"conv forward": "conv_", "activation": "relu"}), "v1", "v2")
    assert found.sentence == (
        "v1 is 1.45× faster than v2. It spends 440 ms on conv forward, against 1.54 s. "
        "It launches 9,000 kernels, against 5,000."
    )


def test_one_kernel_that_was_quicker_in_its_trace_is_not_said_to_leave_the_gpu_idle():
    ours, theirs = variant(1.42, {"ours": 1.48}), variant(1.5, {"theirs": 1.37}, rank=2)
    found = gap.between(study(ours=ours, theirs=theirs), "ours", "theirs")
    assert found.sentence.endswith("The traces do not show why: in them its work takes 1.48 ms, against 1.37 ms.")
    assert {row.name: row.slower_ns for row in found.rows}["not seen in the trace"] == pytest.approx(120_000)


def test_a_sentence_names_a_kernel_only_as_far_as_it_can_be_read():
    fused = "triton_red_fused__softmax_exp_prepare_softmax_online_sub_0"
    coded = "nvjet_sm90_tst_320x128_64x3_1x2_h_bz_coopB_TNT"

    def sentence(ours, theirs):
        pair = study(ours=variant(2, ours, 2), theirs=variant(4, theirs, 2, rank=2))
        return gap.between(pair, "ours", "theirs").sentence.partition(". ")[2]

    assert sentence({"a": 1, "b": 1}, {coded: 3.5, "c": 0.5}) == "It spends 2.00 ms in kernels, against 4.00 ms."
    assert sentence({"a": 1, "b": 1}, {"scan": 3, "b": 1}).endswith("3.00 ms, which theirs spends mostly on scan.")
    assert "in the kernel fused softmax #0, against" in sentence({fused: 1, "b": 1}, {fused: 3, "b": 1})


@pytest.mark.parametrize(
    ("kind", "bound", "actual", "unit", "advice"),
    [
        ("speedup", ">= 4", 2, "x", "v would have to take 50% less time."),
        ("speedup", ">= 500", 2, "x", "v would have to be 250× as fast."),
        ("speedup", ">= 1", 0.5, "x", "v would have to take 50% less time. slow is 2.00× faster than v."),
        ("speedup", "1 to 1.5", 2, "x", ""),
        ("time", "<= 750 us", 1, "ms", "v would have to take 25% less time."),
        ("memory", "< 1 kB", 2000, "B", ""),
    ],
)
def test_a_missed_target_is_explained_by_a_gap_only_where_the_variant_lost(kind, bound, actual, unit, advice):
    result = study(v=variant(1), slow=variant(actual if kind == "speedup" else 2, rank=2))
    over = "slow" if unit == "x" else None
    result.targets = [TargetResult(kind, bound, actual, "fail", None, unit, "", "v", over, kind, ["only"])]
    (text,) = misses.sentences(result)
    assert text.partition(f"the target is {bound}.")[2].partition(" It spends")[0].strip() == advice


KERNELS = st.dictionaries(st.sampled_from("abcdefghijklmnop"), st.floats(0.001, 100), min_size=1)


@given(KERNELS, KERNELS, st.floats(0.01, 500), st.floats(0.01, 500), st.sampled_from([{}, {"early": "[a-f]"}]))
def test_the_rows_sum_to_the_whole_difference(first, second, first_ms, second_ms, categories):
    found = gap.between(
        study(a=variant(first_ms, first), b=variant(second_ms, second, rank=2), categories=categories), "a", "b"
    )
    assert sum(row.difference_ns for row in found.rows) == pytest.approx(abs(first_ms - second_ms) * 1e6, abs=0.01)


def test_the_roofline_labels_notes_and_flags():
    ceilings = {"bytes": 1e12, "float32": 5e13}
    assert roofline.floor(Work(bytes=1e9, flops=1e9), ceilings) == (1, "memory")
    assert roofline.floor(Work(bytes=1e9, flops=1e11), ceilings) == (2, "compute")
    assert roofline.floor(Work(bytes=1e9, flops=1e11, precision="fp8"), ceilings) is None
    assert (roofline.warning({"s": 1.3}), "cache" in roofline.note({"s": 1.3}, "memory")) == (None, True)
    assert "skips work" in roofline.warning({"s": 8})


@pytest.fixture
def gate(tmp_path):
    def gate(old, new, *options):
        for name, content in (("old", old), ("new", new)):
            serial.save(tmp_path / name, Summary(1, {"s": content}))
        done = kernelrank("compare", tmp_path / "old", tmp_path / "new", *options)
        return done.returncode, done.stdout + done.stderr

    return gate


@pytest.mark.parametrize(
    ("new", "options", "status", "words"),
    [
        (variant(1.04), [], 0, "unchanged"),
        (variant(1.2, {"k": 1.0, "extra": 0.2}), [], 1, "extra is new"),
        (variant(1.2), [], 1, "k grew from 1.00 ms to 1.20 ms"),
        (variant(1.2), ["--threshold", "25"], 0, "unchanged"),
        (variant(1.2, noise=0.3), [], 0, "inconclusive"),
        (variant(0.5), [], 0, "improvement"),
        (VariantResult("wrong", "1 of 9 elements"), [], 1, "1 of 9 elements"),
        (VariantResult("not_measured"), [], 2, "nothing to compare"),
    ],
)
def test_the_gate(gate, new, options, status, words):
    code, output = gate(study(v=variant(1.0)), study(v=new), *options)
    assert (code, words in output) == (status, True), output


def test_added_and_removed_variants_are_listed_and_pass(gate):
    code, output = gate(study(v=variant(1), gone=variant(1)), study(v=variant(1), fresh=variant(9)))
    assert code == 0
    assert [line.split() for line in output.splitlines()[:2]] == [["added", "s/fresh"], ["removed", "s/gone"]]


@pytest.mark.parametrize("other", [{"gpu": "another"}, {"n": 2}])
def test_other_gpus_and_sizes_are_compared_only_by_speedup(gate, other):
    old = study(v=variant(1, speedup=2))
    assert gate(old, study(v=variant(3, speedup=2), **other))[0] == 2
    assert gate(old, study(v=variant(3, speedup=2), **other), "--speedups")[0] == 0
    assert gate(old, study(v=variant(3, speedup=1.5), **other), "--speedups")[0] == 1


@pytest.mark.parametrize(
    ("text", "words"),
    [("{", "is not a kernelrank summary"), ("[]", "is not a kernelrank summary"), ('{"format": 2}', "Upgrade")],
)
def test_what_is_no_summary_is_refused(tmp_path, text, words):
    (tmp_path / "s.json").write_text(text)
    done = kernelrank("verdict", tmp_path / "s.json")
    assert (done.returncode, words in done.stderr) == (2, True)
