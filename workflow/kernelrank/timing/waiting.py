"""How long the host keeps this process waiting for a core. That is outside noise, and no cost of a variant's."""

import contextlib
import os
from collections.abc import Callable, Iterator
from pathlib import Path


@contextlib.contextmanager
def watched() -> Iterator[Callable[[], float]]:
    """Gives a function that tells the longest that any thread has waited since its last call, in ms.

    One thread is enough to stall a run, since the others then wait for it.
    """
    totals_ns: dict[int, int] = {}

    def waited_ms() -> float:
        before = dict(totals_ns)
        for descriptor in before:
            with contextlib.suppress(OSError):  # its thread has ended
                totals_ns[descriptor] = int(os.pread(descriptor, 100, 0).split()[1])
        return max((totals_ns[each] - before[each] for each in before), default=0) / 1e6

    with contextlib.ExitStack() as stack:
        for path in Path("/proc/self/task").glob("*/schedstat"):
            with contextlib.suppress(OSError):
                totals_ns[stack.enter_context(path.open("rb", buffering=0)).fileno()] = 0
        yield waited_ms
