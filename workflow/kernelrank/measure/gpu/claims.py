"""Who may use a card. The locks hold for every kernelrank on this host, and end with their process.

A job has a whole card, or one of its seats. Seated workers start, check and set up side by side, while what
a profiler records waits for a turn of its own.
"""

import contextlib
import fcntl
import itertools
import os
import sys
import time
from collections.abc import Iterator
from pathlib import Path

from kernelrank.formats.measurements import Machine
from kernelrank.measure.gpu.cards import Card, alike_cards, cards, taken_bytes
from kernelrank.support.errors import KernelrankError

# Shared by all users and projects of a host, which is why it is not under TMPDIR. Containers need a shared one.
LOCK_VARIABLE = "KERNELRANK_LOCKS"
LOCK_FOLDER = Path(os.environ.get(LOCK_VARIABLE) or "/tmp")
LOCK_POLL_S = 0.1
# A check holds about ten times its largest array, and a gigabyte is large. With more seats, profilers only queue.
BYTES_PER_SEAT, MAX_SEATS = 10**10, 8


def seats_on(machine: Machine) -> int:
    """How many jobs fit into the memory that is free now, on the fullest card."""
    taken = max(map(taken_bytes, alike_cards()), default=0) if machine.gpu else 0
    return max(1, min(MAX_SEATS, ((machine.gpu_memory_bytes or 0) - taken) // BYTES_PER_SEAT))


def _open(card: Card, purpose: str) -> int:
    path = LOCK_FOLDER / f"kernelrank-{card.uuid.replace('/', '-')}.{purpose}"
    try:
        return os.open(path, os.O_RDONLY)  # it may be another user's, which O_CREAT would be refused for
    except FileNotFoundError:
        lock = os.open(path, os.O_RDONLY | os.O_CREAT, 0o644)
        with contextlib.suppress(OSError):
            os.fchmod(lock, 0o644)
        return lock


@contextlib.contextmanager
def _locked(card: Card, purpose: str, mode: int) -> Iterator[None]:
    lock = _open(card, purpose)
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


class Turn:
    """A lock among the jobs that sit on one card. Checks and set-ups share it; timing and tracing take it alone."""

    def __init__(self, card: Card, alone: bool) -> None:
        self._lock, self._mode = _open(card, "turn"), fcntl.LOCK_EX if alone else fcntl.LOCK_SH
        fcntl.flock(self._lock, self._mode)

    @contextlib.contextmanager
    def alone(self) -> Iterator[None]:
        """Have the card alone in this block. It gives up its share while it waits, so two cannot block each other."""
        fcntl.flock(self._lock, fcntl.LOCK_EX)
        try:
            yield
        finally:
            fcntl.flock(self._lock, self._mode)

    def keep_alone(self) -> None:
        """Have the card alone from now on."""
        self._mode = fcntl.LOCK_EX
        fcntl.flock(self._lock, self._mode)

    def stop_sharing(self) -> None:
        """Let others have the card, once this process has no more work for it and only has to end."""
        if self._mode == fcntl.LOCK_SH:
            fcntl.flock(self._lock, fcntl.LOCK_UN)

    def give_back(self) -> None:
        os.close(self._lock)
