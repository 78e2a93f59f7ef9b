"""A cost that falls on some calls counts, and outside noise does not."""

import hashlib
import os
import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from kernelrank.timing import bursts, waiting
from studies import study
from support import DOUBLING, sleeper

CALLS = 200


def series(seed):
    rng = np.random.default_rng(seed)
    return rng, 1 + 0.02 * rng.random(CALLS), np.zeros(CALLS, bool)


@pytest.mark.parametrize("period", [2, 3, 4, 7, 25])
@pytest.mark.parametrize("load", [0, 0.1])
def test_a_periodic_cost_counts_in_full_even_on_a_loaded_host(period, load):
    for seed in range(20):
        rng, times, _ = series(seed)
        times[seed % period :: period] += 3 * period
        noise = rng.random(CALLS) < load
        found = bursts.means(times + 4 * noise, noise | (times > 2) * bool(load), on_host=True)
        assert np.median(found) == pytest.approx(4.01, rel=0.15)


def test_an_irregular_cost_counts_unless_the_core_was_taken():
    rng, times, preempted = series(0)
    slow = rng.random(CALLS) < 0.25
    assert np.mean(bursts.means(times + 12 * slow, preempted, on_host=True)) == pytest.approx(
        1.01 + 12 * slow.mean(), 0.01
    )
    assert bursts.means(times + 12 * slow, slow, on_host=True) == []


@pytest.mark.parametrize("share", [0.02, 0.1, 0.2])
def test_preemption_is_never_taken_for_a_period(share):
    for seed in range(100):
        rng, times, _ = series(seed)
        noise = rng.random(CALLS) < share
        assert bursts.means(times + 20 * noise, noise, on_host=True) == []


def test_a_disturbance_in_some_stretches_does_not_count():
    _, times, preempted = series(0)
    times[45:110:3] += 20
    assert bursts.means(times, preempted, on_host=False) == []


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="this kernel does not tell")
def test_a_thread_that_waits_for_a_core_is_seen():
    """The threads share one core, and hashing releases the interpreter, so they must wait for each other."""
    cores, data = os.sched_getaffinity(0), bytes(100 << 20)
    try:
        os.sched_setaffinity(0, [min(cores)])
        with ThreadPoolExecutor(1) as pool:
            pool.submit(int).result()
            with waiting.watched() as waited_ms:
                waited_ms()
                start, other = time.thread_time(), pool.submit(hashlib.sha512, data)
                hashlib.sha512(data), other.result()
                assert waited_ms() > 0.5e3 * (time.thread_time() - start)
    finally:
        os.sched_setaffinity(0, cores)


@pytest.mark.parametrize("period", [4, 6])
def test_a_variant_that_is_slow_at_every_nth_call_loses(project, period):
    bursty = f"import itertools, time\ncalls = itertools.count()\ndef run(x):\n    if next(calls) % {period} == 0: time.sleep({period * 0.004})\n    return 2 * x"
    project.write({"problem.py": DOUBLING, "even.py": sleeper(0.001), "bursty.py": bursty})
    variants = {name: {"source": f"{name}.py", "arrays": "numpy"} for name in ("even", "bursty")}
    result = project.configure(s={"problem": "problem.py", "sizes": {"a": {"n": 99}}, "variants": variants}).judge()
    found = result.variants["bursty"]
    assert found.rank == 2 and found.final_ms > 3.5 and "What counts is their mean" in found.warnings[0]


STALLED_BY_CHANCE = """
    import hashlib, os, zlib
    from collections import Counter
    from concurrent.futures import ThreadPoolExecutor

    os.sched_setaffinity(0, [min(os.sched_getaffinity(0))])
    calls, stalls, neighbour, data = Counter(), [], ThreadPoolExecutor(1), bytes(5 << 20)

    def run(x):
        calls[key := zlib.crc32(x)] += 1
        if calls[key] == 1 and max(calls.values()) > 10 and len(stalls) < 4:
            stalls.append(neighbour.submit(hashlib.sha512, data))
            hashlib.sha512(data), stalls[-1].result()
        return 2 * x
"""


@pytest.mark.skipif(not os.path.exists("/proc/self/schedstat"), reason="this kernel does not tell")
def test_stalls_that_happen_to_fall_on_the_first_new_inputs_are_no_remembering(project):
    variant = study(project, DOUBLING, {"v": STALLED_BY_CHANCE}, {"n": 1001}, time_budget=0.05).judge().variants["v"]

    assert variant.status == "ok" and not any("remembers" in each for each in variant.warnings)
