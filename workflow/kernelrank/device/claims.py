"""Who may use a card. The locks hold for every kernelrank on this host, and end with their process.

A job has a whole card, or one of its seats. Seated jobs start, check and set up side by side, and take the
card alone for what is timed or traced.
"""

import contextlib
import fcntl
import itertools
import os
import sys
import time
from collections.abc import Iterator, Sequence
from pathlib import Path

from kernelrank.device.cards import Card, alike_cards, cards, is_exclusive, taken_bytes
from kernelrank.formats.measurements import Machine
from kernelrank.support.errors import KernelrankError

# Shared by all users and projects of a host, which is why it is not under TMPDIR. Containers need a shared one.
LOCK_VARIABLE = "KERNELRANK_LOCKS"
LOCK_POLL_S = 0.1
# A check holds about ten times its largest array, and a gigabyte is large. With more seats, profilers only queue.
BYTES_PER_SEAT, MAX_SEATS = 10**10, 8


def seats_on(machine: Machine) -> int:
    """How many jobs fit into the memory that is free now, on the fullest card."""
    if not machine.gpu or any(map(is_for_one_job, alike_cards())):
        return 1
    taken = max(map(taken_bytes, alike_cards()), default=0)
    return max(1, min(MAX_SEATS, ((machine.gpu_memory_bytes or 0) - taken) // BYTES_PER_SEAT))


def under_mps() -> bool:
    """Whether NVIDIA's Multi-Process Service is running, under which one process's fault ends them all."""
    return Path(os.environ.get("CUDA_MPS_PIPE_DIRECTORY") or "/tmp/nvidia-mps", "control").exists()


def is_for_one_job(card: Card) -> bool:
    return under_mps() or is_exclusive(card)


def lock_path(card: Card, purpose: str = "turn") -> Path:
    return Path(os.environ.get(LOCK_VARIABLE) or "/tmp", f"kernelrank-{card.uuid.replace('/', '-')}.{purpose}")


def _open(path: str | Path) -> int:
    try:
        return os.open(path, os.O_RDONLY)  # it may be another user's, which O_CREAT would be refused for
    except FileNotFoundError:
        lock = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
        with contextlib.suppress(OSError):
            os.fchmod(lock, 0o644)
        return lock


@contextlib.contextmanager
def _locked(card: Card, purpose: str, mode: int) -> Iterator[None]:
    lock = _open(lock_path(card, purpose))
    try:
        fcntl.flock(lock, mode)
        yield
    finally:
        os.close(lock)


def _take(held: contextlib.ExitStack, card: Card, seat: int | None) -> bool:
    """Try to lock a seat, or with None the whole card: that bars newcomers, then waits for those who are seated."""
    try:
        if seat is None:
            held.enter_context(_locked(card, "lock", fcntl.LOCK_EX | fcntl.LOCK_NB))
            for other in range(MAX_SEATS):
                held.enter_context(_locked(card, f"seat{other}", fcntl.LOCK_EX))
        else:
            with _locked(card, "lock", fcntl.LOCK_SH | fcntl.LOCK_NB):
                held.enter_context(_locked(card, f"seat{seat}", fcntl.LOCK_EX | fcntl.LOCK_NB))
    except BlockingIOError:
        return False
    return True


@contextlib.contextmanager
def claim_card(candidates: list[Card], seats: int = 1, quiet: bool = False) -> Iterator[Card]:
    """Hold the first free card, or one of so many seats, which are filled evenly over the cards."""
    if not candidates:
        raise KernelrankError("This job needs a GPU, and none is visible. See `kernelrank doctor`.")
    places = [(card, seat if seats > 1 else None) for seat in range(seats) for card in candidates]
    with contextlib.ExitStack() as held:
        for attempt in itertools.count():
            if card := next((card for card, seat in places if _take(held, card, seat)), None):
                yield card
                return
            if not (attempt or quiet):
                print(f"Waiting for another kernelrank job to finish with the {candidates[0].name}.", file=sys.stderr)
            time.sleep(LOCK_POLL_S)


@contextlib.contextmanager
def claim_gpu(seats: int = 1, quiet: bool = False) -> Iterator[Card]:
    """Claim a card, and make it the only one that this process's children see."""
    with claim_card(alike_cards(), seats, quiet) as card:
        if "CUDA_VISIBLE_DEVICES" in os.environ or len(cards()) > 1:
            os.environ["CUDA_VISIBLE_DEVICES"] = card.selector  # CUDA and NVML number cards differently
        yield card


def claimed_card() -> Card:
    """The card that `claim_gpu` chose, in this process or in one of its ancestors."""
    return next((card for card in cards() if card.selector == os.environ.get("CUDA_VISIBLE_DEVICES")), cards()[0])


class SharedLock:
    """Among jobs that work side by side: checks, builds and set-ups share it, and timing and tracing take it alone."""

    def __init__(self, paths: Sequence[str | Path], always_shared: Sequence[str | Path] = ()) -> None:
        self._own, self._others = [*map(_open, paths)], [*map(_open, always_shared)]
        self._queue = [_open(f"{path}.queue") for path in paths[-1:]]  # shared by all who wait to be alone
        self._take(fcntl.LOCK_SH)

    def _take(self, mode: int) -> None:
        """It lets go of all before it waits for any, and takes them in one order, so two cannot block each other."""
        _flock([*self._others, *self._own], fcntl.LOCK_UN)
        _flock(self._others, fcntl.LOCK_SH)
        _flock(self._own, mode)

    def keep_alone(self) -> None:
        _flock([*self._others, *self._own], fcntl.LOCK_UN)
        _flock(self._queue, fcntl.LOCK_SH)
        self._take(fcntl.LOCK_EX)
        _flock(self._queue, fcntl.LOCK_UN)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Afterwards it lets the queue go first, so that what each does next, such as sanitizing, is done together."""
        self.keep_alone()
        yield
        _flock([*self._others, *self._own], fcntl.LOCK_UN)
        _flock(self._queue, fcntl.LOCK_EX)
        _flock(self._queue, fcntl.LOCK_UN)
        self._take(fcntl.LOCK_SH)

    def close(self) -> None:
        for lock in (*self._others, *self._own, *self._queue):
            os.close(lock)
        self._own, self._others, self._queue = [], [], []


def _flock(locks: list[int], mode: int) -> None:
    for lock in locks:
        fcntl.flock(lock, mode)
