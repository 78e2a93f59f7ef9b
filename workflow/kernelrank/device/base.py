"""What the checks, the clocks and the engine ask of a device. The defaults are those of one with no queue of work."""

import contextlib
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from kernelrank.device.cards import Card
from kernelrank.formats.builds import Resources
from kernelrank.support.dtypes import DType

# An array of the device's library, `xp`.
Array = Any
Shape = tuple[int, ...]


class Census(NamedTuple):
    """The true elements of a mask."""

    total: int
    first: int = 0  # both only where there are any
    last: int = 0


@dataclass
class Footprint:
    """What some code took on the device: the memory that it allocated, and the kernels that it launched."""

    peak_bytes: int = 0
    resources: list[Resources] = field(default_factory=list)


class Graph(NamedTuple):
    replay: Callable[[], object]
    nodes: int
    memory: object  # what its calls allocated, which must live as long as it does


class Device(ABC):
    name: str  # as torch spells it
    has_clock = False  # of its own, beside the host's
    process_bytes = 0  # of its memory, for each process that uses it

    # Arrays.

    @property
    @abstractmethod
    def xp(self) -> Any:
        """The module with NumPy's functions for its arrays."""

    @abstractmethod
    def holds(self, value: Any) -> bool:
        """Whether this is an array of `xp`, or one that `xp` can view. It starts nothing."""

    @abstractmethod
    def is_plain(self, value: Any) -> bool:
        """Whether this is an array of `xp`, and of no subclass."""

    @abstractmethod
    def to_host(self, array: Array) -> Array: ...

    @abstractmethod
    def address(self, array: Array) -> int: ...

    @abstractmethod
    def view(self, address: int, shape: Shape, strides: Shape, dtype: DType, owner: Any) -> Array:
        """An array on memory that `owner` keeps alive. Its first element lies at `address`."""

    @abstractmethod
    def fill(self, array: Array, byte: int) -> None: ...

    @abstractmethod
    def copy(self, to: Array, source: Array) -> None:
        """Both are contiguous. No other Python thread runs meanwhile."""

    @abstractmethod
    def differs(self, pairs: Iterable[tuple[Array, Array]]) -> bool:
        """Whether any of these pairs of contiguous arrays differ in a byte."""

    @abstractmethod
    def census(self, mask: Array) -> Census: ...

    def largest_error(
        self, got: Array, expected: Array, dtypes: tuple[DType, DType], limits: tuple[float, float, Any], scale: float
    ) -> float | None:
        """A shortcut for floats that are all finite and within their limits. None leaves it to the general code.

        `limits` are the relative term, the absolute term and the movement: a number, or an array and its dtype.
        """
        return None

    def root_mean_square(self, array: Array, dtype: DType) -> float | None:
        """A shortcut for floats that are all finite."""
        return None

    # Memory.

    @abstractmethod
    def allocate_shared(self, nbytes: int) -> tuple[Array, Any]:
        """Bytes, and a handle by which another process can map them."""

    @abstractmethod
    def map_shared(self, handle: Any, nbytes: int) -> Array: ...

    @abstractmethod
    def free_and_total_bytes(self) -> tuple[int, int]: ...

    def is_short(self, free_share: float) -> bool:
        free, total = self.free_and_total_bytes()
        return free < free_share * total

    def make_room(self, always: bool = False) -> None:
        """Have this process's libraries give back the memory that they keep, if another may need it."""
        return

    def allocate_exactly(self) -> None:
        """Stop pooling memory. A sanitizer sees a stray access only if it leaves the allocation."""
        return

    def allocated_bytes(self) -> int:
        return 0

    @contextlib.contextmanager
    def watching(self) -> Iterator[Footprint]:
        yield Footprint()

    # Streams and clocks.

    can_fence = False
    has_one_queue = False  # so that no work can escape its clock

    def synchronise(self) -> None:
        """Wait for all queued work, and let no other Python thread add any meanwhile."""
        return

    def next_stream(self) -> int:
        """Streams to take in turn. The default stream, 0, waits for them, and they wait for it."""
        return 0

    def flush_cache(self) -> None:
        return

    def fill_cache(self, written: float) -> None:
        """With other data, as a long row of calls leaves it: this share of it is yet to be written back."""
        return

    def aside(self) -> contextlib.AbstractContextManager[int]:
        """In the block, the array libraries queue their work on the stream that is captured, which it gives."""
        raise NotImplementedError

    def captured(self, work: Callable[[], object], to_time: bool = False) -> Graph:
        """What `work` queues, without running it. Raises UncapturableError."""
        raise NotImplementedError

    def replay_cost_ms(self) -> float:
        """What `time_ms` reads beyond its work, for a graph that was captured `to_time`."""
        raise NotImplementedError

    def time_ms(
        self,
        run: Callable[[], Any],
        blocker_s: float | None,
        fenced: bool = False,
        at_stop: Callable[[], None] | None = None,
        stream: int = 0,
    ) -> tuple[float, bool]:
        """The time of `run` on the device's own clock, and whether the blocker gave up before it was all queued.

        With `fenced`, no stream starts before the clock does, and it stops only when they are all done. What `at_stop`
        queues comes straight after the stop.
        """
        raise NotImplementedError

    def empty_launch_ms(self) -> float | None:
        return None

    def ceiling(self, name: str) -> float | None:
        """The best rate of "bytes", "l2" or a precision's operations, per second. None if it has no such unit."""
        return None

    def energy_j(self) -> float | None:
        """A counter that only grows."""
        return None

    @contextlib.contextmanager
    def counted(self, marked: bool) -> Iterator[None]:
        """Have an attached profiler count the block's launches. If `marked`, one before them shows their start."""
        yield

    # Health, and living with other processes.

    def start(self) -> None:
        return

    def warm(self) -> None:
        """Begin, in a variant's process, what would otherwise begin in its turn."""
        return

    def adapter(self) -> tuple[str, bool]:
        """What it runs on, where the machine's description does not say, and whether that is software on the CPU."""
        return "", False

    @contextlib.contextmanager
    def borrowed(self) -> Iterator[Card | None]:
        """In a process of the user's: give the card that it is using, and afterwards leave it none of our memory."""
        yield None

    def is_healthy(self) -> bool:
        """False after an error that only a new process recovers from, such as an illegal address."""
        return True

    @property
    def allows_processes(self) -> bool:
        return True

    @property
    def shares_faults(self) -> bool:
        """Whether one process's fault spoils the others too."""
        return False

    def step_aside(self) -> None:
        """Leave all of the cache to the next process, whatever this one has reserved of it."""
        return

    def step_back(self) -> None:
        return
