"""What each variant of a study came to when it was last tried. It may be deleted at any time."""

from dataclasses import dataclass, field

from kernelrank.support.errors import Status
from kernelrank.support.serial import Real


@dataclass(frozen=True)
class Tried:
    folder: str  # names all that the result depends on
    at: Real  # seconds since the epoch
    status: Status
    final_ms: float | None = None  # None if it was not ranked, or not timed at every size that counts
    # A failed attempt keeps these two from the last one that worked, so that the next can be compared with it.
    sizes_ms: dict[str, Real] = field(default_factory=dict)
    points: list[str] = field(default_factory=list)  # those that won
    clock: str = ""  # that of its times


@dataclass
class Trials:
    setting: str = ""  # a digest of the machine, the clock and the sizes
    variants: dict[str, Tried] = field(default_factory=dict)
