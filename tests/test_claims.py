"""Sharing a card: the locks, and checks that fail only because of a neighbour."""

import contextlib
import select
import subprocess
import sys
import time
from pathlib import Path

import pytest

from kernelrank.device import claims
from kernelrank.device.cards import Card
from kernelrank.formats.measurements import Machine
from kernelrank.formats.profile import Measurements
from kernelrank.stages import build
from kernelrank.stages.jobs import write_job
from kernelrank.store import layout
from kernelrank.support import serial
from support import DOUBLING, kernelrank, mock_cards

CARDS = [Card(uuid, "model", None, uuid) for uuid in ("first", "second")]


@pytest.fixture
def rival(tmp_path, monkeypatch):
    """Starts another process that wants the first card."""
    monkeypatch.setenv("KERNELRANK_LOCKS", str(tmp_path))

    def start(statement):
        code = f"from kernelrank.device.claims import *\ncard = Card('first', 'model', None, 'first')\n{statement}"
        pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True}
        return subprocess.Popen([sys.executable, "-u", "-c", code], **pipes)

    return start


def claiming(seats):
    return f"with claim_card([card], {seats}): print('got it')"


@pytest.mark.parametrize("seats", [1, 4])
def test_a_whole_card_is_held_against_everyone(rival, seats):
    with claims.claim_card(CARDS) as one, claims.claim_card(CARDS) as other:
        assert [one, other] == CARDS
        late = rival(claiming(seats))
        assert "Waiting for another" in late.stderr.readline()
    assert late.communicate()[0] == "got it\n"


def test_seats_fill_evenly_and_run_out(rival):
    with contextlib.ExitStack() as held:
        assert [held.enter_context(claims.claim_card(CARDS, 2)) for _ in range(4)] == 2 * CARDS
        late = rival(claiming(2))
        assert "Waiting for another" in late.stderr.readline()
    assert late.communicate()[0] == "got it\n"


def test_a_whole_card_waits_for_the_seated_and_lets_nobody_else_sit_down(rival):
    def seat_of_a_newcomer():
        with claims.claim_card(CARDS, 4) as card:
            return card

    with claims.claim_card(CARDS, 4), claims.claim_card(CARDS, 4):
        timing = rival(claiming(1))
        while seat_of_a_newcomer() == CARDS[0]:
            assert timing.poll() is None
            time.sleep(0.02)
        with pytest.raises(subprocess.TimeoutExpired):
            timing.wait(0.2)
    assert timing.communicate()[0] == "got it\n"


def test_checks_share_their_turn_and_a_profiler_waits_for_them(rival):
    checks = [rival("SharedLock([lock_path(card)]); print('in'); input()") for _ in range(2)]
    assert [check.stdout.readline() for check in checks] == ["in\n", "in\n"]
    profiler = rival("print('queued'); SharedLock([lock_path(card)]).keep_alone()")
    assert profiler.stdout.readline() == "queued\n"
    for check in checks:
        with pytest.raises(subprocess.TimeoutExpired):
            profiler.wait(0.2)
        check.communicate("\n")
    profiler.communicate()
    assert profiler.returncode == 0


def test_counting_waits_for_those_who_set_up_and_then_keeps_the_card(rival):
    steps = (
        "turn = SharedLock([lock_path(card)]); print('set up'); input(); turn.keep_alone(); print('counting'); input()"
    )
    counter, other = rival(steps), rival("SharedLock([lock_path(card)]); print('set up'); input()")
    assert [each.stdout.readline() for each in (counter, other)] == ["set up\n"] * 2
    print(file=counter.stdin, flush=True)
    assert select.select([counter.stdout], [], [], 0.3)[0] == []
    other.communicate("\n")
    assert counter.stdout.readline() == "counting\n"
    late = rival("print('queued'); SharedLock([lock_path(card)])")
    assert late.stdout.readline() == "queued\n"
    with pytest.raises(subprocess.TimeoutExpired):
        late.wait(0.3)
    assert [each.communicate("\n")[1] for each in (counter, late)] == ["", ""]


def test_profilers_set_up_side_by_side_and_record_one_at_a_time(rival):
    steps = (
        "turn = SharedLock([lock_path(card)]); print('set up'); input()\nwith turn.alone(): print('recording'); input()"
    )
    first, second = rival(steps + "\nturn.close(); input()"), rival(steps + "\nturn.close(); input()")
    assert [each.stdout.readline() for each in (first, second)] == ["set up\n"] * 2

    def next_to_record(*waiting):
        return [each for each in waiting if each.stdout in select.select([p.stdout for p in waiting], [], [], 0.5)[0]]

    print(file=first.stdin, flush=True)
    assert next_to_record(first) == []
    print(file=second.stdin, flush=True)
    (recording,) = next_to_record(first, second)
    waiting = second if recording is first else first
    assert next_to_record(waiting) == []
    print(file=recording.stdin, flush=True)
    assert waiting.stdout.readline() == "recording\n"
    assert [each.communicate("\n\n")[1] for each in (waiting, recording)] == ["", ""]


@pytest.mark.parametrize(("gigabytes", "seats"), [(None, 1), (8, 1), (24, 2), (85, 8), (150, 8)])
def test_a_small_card_is_not_shared(monkeypatch, gigabytes, seats):
    monkeypatch.setattr(claims, "alike_cards", list)
    assert claims.seats_on(Machine(gpu="model", gpu_memory_bytes=gigabytes and gigabytes * 10**9)) == seats


# "crowded" fails unless the whole card is held. The other bad points fail in the first process that runs them.
FAILS_ONCE = """
    import contextlib, fcntl, os, time
    def run(x, MODE):
        if MODE == "crowded":
            with contextlib.suppress(BlockingIOError), open("kernelrank-GPU-0-mock.lock") as lock:
                fcntl.flock(lock, fcntl.LOCK_SH | fcntl.LOCK_NB)
                raise MemoryError
        elif MODE != "right" and not os.path.exists(MODE):
            open(MODE, "w")
            if MODE == "wrong":
                return 3 * x
            if MODE == "slow":
                time.sleep(60)
            raise MemoryError if MODE == "full" else RuntimeError("an illegal memory access was encountered")
        return 2 * x
"""


@pytest.mark.parametrize(
    ("seats", "statuses"),
    [(4, ["ok", "ok", "ok", "wrong", "crashed", "ok"]), (1, ["ok", "crashed", "timed_out", "wrong", "crashed", "ok"])],
)
def test_only_what_a_neighbour_can_cause_is_checked_again_alone(project, seats, statuses):
    modes = ["right", "full", "slow", "wrong", "fault", "crowded"]
    variant = {"source": "v.py", "arrays": "numpy", "timeout": 1, "params": {"MODE": modes}}
    project.write({"problem.py": DOUBLING, "v.py": FAILS_ONCE})
    project.configure(s={"problem": "problem.py", "sizes": {"only": {"n": 8}}, "variants": {"v": variant}})
    with contextlib.chdir(project.folder):
        plan, _ = project.plan()
        (built, variant_job), (folder, job), *_ = plan.jobs.items()
        job.gpus, job.seats, job.machine = 1, seats, Machine(gpu="A")  # the variant runs on the CPU, but claims a card
        write_job(built, variant_job), write_job(folder, job), build.build(Path(built))
        done = kernelrank("stage", "measure", layout.output("measure", folder), env=mock_cards("A", project.folder))
        assert done.returncode == 0, done.stderr
        points = serial.load(Path(folder, layout.CHECKS), Measurements).checks["v"].points
    assert [point.failure.status if point.failure else "ok" for point in points.values()] == statuses


def test_a_turn_that_is_given_back_goes_to_whoever_waits(rival):
    turn = claims.SharedLock([claims.lock_path(CARDS[0])])
    late = rival("print('queued'); SharedLock([lock_path(card)]).keep_alone(); print('got it')")
    assert late.stdout.readline() == "queued\n"
    with pytest.raises(subprocess.TimeoutExpired):
        late.wait(0.2)
    turn.close()
    assert (late.stdout.readline(), late.wait()) == ("got it\n", 0)


def test_after_its_turn_a_job_lets_all_who_wait_have_theirs(rival):
    steps = "turn = SharedLock([lock_path(card)]); print('in'); input()\nwith turn.alone(): print('timing'); input()"
    jobs = [rival(steps + "\nprint('sanitizing'); input()") for _ in range(3)]
    assert [each.stdout.readline() for each in jobs] == ["in\n"] * 3
    for each in jobs:
        print(file=each.stdin, flush=True)
    for _ in jobs:
        time.sleep(0.2)
        (ready,) = select.select([each.stdout for each in jobs], [], [], 30)[0]
        assert ready.readline() == "timing\n"
        print(file=next(each for each in jobs if each.stdout is ready).stdin, flush=True)
    assert [each.communicate("\n")[0] for each in jobs] == ["sanitizing\n"] * 3
