"""What the stages hand to each other. Recordings store these too, so a new field needs a default."""

import datetime
from dataclasses import dataclass, field

from kernelrank.formats.builds import Failure, Resources
from kernelrank.support.serial import Real

Value = bool | int | float | str
Values = dict[str, Value]  # of a size, or of a point of a sweep
# Begins the sentence which says that a public format's own check judges a variant otherwise.
DISAGREEMENT = "The verdicts differ:"
PASSED_BY_FORMAT = "'s own check passes it."
# Begins the message of a variant that could not run through its problem's fault.
BROKEN_PROBLEM = "The problem fails:"


@dataclass(frozen=True)
class Machine:
    """Holds nothing that identifies the host or its user."""

    gpu: str | None = None
    arch: str | None = None
    gpu_memory_bytes: int | None = None
    driver: str | None = None
    cuda: str | None = None
    cpu: str | None = None
    software: dict[str, str] = field(default_factory=dict)


@dataclass(frozen=True)
class Work:
    """What problem.py's work() says that one run does."""

    bytes: float | None = None
    flops: float | None = None
    items: float | None = None
    precision: str = "float32"


@dataclass(frozen=True)
class ArraySpec:
    name: str
    shape: list[int]
    dtype: str
    start: str | None = None  # of an output: "poison", "zero" or an input's name


@dataclass(frozen=True)
class Shapes:
    """The problem at one size."""

    inputs: list[ArraySpec]
    outputs: list[ArraySpec]
    work: Work
    scalars: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Breakage:
    """A harder case that a point fails."""

    case: str
    input: str
    message: str
    is_fair: bool  # the reference passes it in the outputs' own precision


@dataclass(frozen=True)
class Observed:
    """What a variant decided in one run."""

    tuned: dict[str, dict[str, str]] = field(default_factory=dict)  # kernel -> Triton's key -> the config that it chose
    applied: dict[str, tuple[int, int]] = field(default_factory=dict)  # a site's study -> its calls and fallbacks


@dataclass
class PointCheck:
    failure: Failure | None = None
    error: float | None = None  # the largest |got - expected|, relative to |expected| plus the output's scale
    tolerance: str = ""
    passed_sizes: list[str] = field(default_factory=list)
    memory_bytes: dict[str, int] = field(default_factory=dict)
    resources: list[Resources] = field(default_factory=list)
    harder: list[str] = field(default_factory=list)  # the harder cases that it passes
    breakages: list[Breakage] = field(default_factory=list)
    observed: dict[str, Observed] = field(default_factory=dict)  # by size


@dataclass
class Check:
    points: dict[str, PointCheck]
    shapes: dict[str, Shapes] = field(default_factory=dict)
    sanitized: bool = False
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    doubts: list[str] = field(default_factory=list)  # about the study, whichever variant is checked
    prepares: list[str] = field(default_factory=list)  # the inputs that it works on outside its time
    unfit: dict[str, str] = field(default_factory=dict)  # size -> how it ran out of memory there
    opens_files: bool = False  # so many in every run that following them would slow it

    @property
    def passing(self) -> list[str]:
        return [label for label, point in self.points.items() if not point.failure]


@dataclass(frozen=True)
class Conditions:
    """The GPU's state during a run, from NVML. What the driver does not report is None."""

    sm_clock_mhz: float | None = None
    memory_clock_mhz: float | None = None
    utilisation: float | None = None
    power_w: float | None = None
    peak_power_w: float | None = None
    energy_j: float | None = None
    temperature_c: float | None = None
    added_memory_bytes: int | None = None
    added_processes: int = 0
    throttled: dict[str, Real] = field(default_factory=dict)  # reason -> share of the readings
    highest_sm_clock_mhz: float | None = None
    throttled_sm_clock_mhz: float | None = None  # the lowest while it was throttled


@dataclass
class Samples:
    """One variant at one size."""

    point: str = ""
    rounds_ms: dict[str, list[list[Real]]] = field(default_factory=dict)  # clock or metric -> round -> samples
    host_only: bool = False  # a CPU variant or a program, which only the host's clock can time
    synchronises: bool = False
    other_streams: bool = False
    copied: bool = False  # what it returns is no plain memory of its own, and is copied inside its time
    collect_ms: float | None = None  # the least time that its untimed collect() took
    repeated_ms: float | None = None  # its time on inputs that it has seen, if these samples are of new ones
    typical_ms: float | None = None  # what most calls take, if some take far longer and these samples are means
    unaudited: bool = False  # it could not be run on new inputs
    metrics: dict[str, list[list[Real]]] = field(default_factory=dict)  # name -> run -> the values printed
    energy_j: float | None = None
    power_w: float | None = None
    conditions: Conditions | None = None
    age: int = 0  # how many sets of rounds have been held without it since
    drift: Real = 0.0  # the share by which the machine's speed may have moved meanwhile
    adapter: str = ""  # WebGPU's, if it ran on one
    in_software: bool = False  # that adapter is the CPU
    calls: int = 0  # in the graph of its `steady` samples
    uncaptured: str = ""  # why it has none
    host_ms: list[Real] = field(default_factory=list)  # what a call took the host, in each round
    host_savings_ms: dict[str, Real] = field(default_factory=dict)  # an applied study -> in the calls of its site
    spread: dict[str, tuple[Real, Real]] = field(default_factory=dict)  # clock -> from run to run, as a share and in ms

    def on(self, clock: str) -> list[list[float]]:
        return self.rounds_ms.get(clock) or (self.rounds_ms.get("end_to_end", []) if self.host_only else [])


@dataclass(frozen=True)
class Screened:
    """A sweep point's time while the winner was being chosen."""

    median_ms: Real
    samples: int
    dropped: bool
    in_stream_ms: float | None = None  # its `cold` time, if the median is of a graph


@dataclass
class SizeTiming:
    variants: dict[str, Samples] = field(default_factory=dict)
    twin_of: str | None = None
    twin: Samples | None = None
    sweeps: dict[str, dict[str, Screened]] = field(default_factory=dict)
    seconds: Real = 0.0
    empty_ms: float | None = None  # the GPU time of a kernel that does nothing


def now() -> str:
    return datetime.datetime.now(datetime.UTC).isoformat(timespec="seconds")


@dataclass
class Timing:
    date: str = field(default_factory=now)
    machine: Machine = field(default_factory=Machine)
    sizes: dict[str, SizeTiming] = field(default_factory=dict)
    failures: dict[str, dict[str, Failure]] = field(default_factory=dict)  # variant -> point
    ceilings: dict[str, Real] = field(default_factory=dict)  # "bytes" or a precision -> per second
    conditions: Conditions | None = None
    warnings: list[str] = field(default_factory=list)
    own_processes: int = 1  # in how many the variants on the GPU were timed
    sanitized: dict[str, str] = field(default_factory=dict)  # variant -> why the sanitizer could not tell, or ""
    unfit: dict[str, dict[str, str]] = field(default_factory=dict)  # variant -> size -> how it ran out of memory
