"""What the profile stage hands on. Recordings and summaries store these too, so a new field needs a default."""

from dataclasses import dataclass, field

from kernelrank.support.serial import Real


@dataclass(frozen=True)
class Counters:
    """Nsight Compute's counters for all launches of one kernel in one run. Shares are between 0 and 1."""

    kernel: str
    duration_ns: Real
    load_sectors_per_request: float | None = None
    store_sectors_per_request: float | None = None
    sector_use: float | None = None  # bytes asked for, over bytes moved in 32-byte sectors
    achieved_occupancy: float | None = None
    theoretical_occupancy: float | None = None
    l1_hit_rate: float | None = None
    l2_hit_rate: float | None = None
    bank_conflicts: float | None = None
    shared_wavefronts: float | None = None
    dram_read_bytes: float | None = None
    dram_write_bytes: float | None = None
    sm_throughput: float | None = None
    dram_throughput: float | None = None


@dataclass(frozen=True)
class Captured:
    """Where one size and point of a variant is to be found."""

    size: str
    point: str
    trace: str
    range: str | None = None  # None: the whole trace


@dataclass
class Capture:
    parts: list[Captured] = field(default_factory=list)
    counters: dict[str, list[Counters]] = field(default_factory=dict)  # by point, at the largest size
    notes: list[str] = field(default_factory=list)
