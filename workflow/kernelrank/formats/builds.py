"""What building a variant comes to. Recordings store `Failure` and `Resources`, so their new fields need defaults."""

from dataclasses import dataclass, field

from kernelrank.support.errors import Status


@dataclass(frozen=True)
class Failure:
    status: Status
    message: str


@dataclass(frozen=True)
class Resources:
    """What the compiler gave one kernel."""

    kernel: str
    registers: int
    shared_bytes: int = 0
    spill_bytes: int = 0
    stack_bytes: int = 0


@dataclass(frozen=True)
class Parameter:
    name: str | None
    type: str  # as C++ spells it, typedefs resolved


@dataclass(frozen=True)
class CompiledKernel:
    symbol: str
    cubin: str
    parameters: list[Parameter]
    resources: Resources


@dataclass
class PointBuild:
    failure: Failure | None = None
    kernels: list[CompiledKernel] = field(default_factory=list)  # one for each launch
    resources: list[Resources] = field(default_factory=list)
    program: str | None = None
    folder: str = ""  # where a `build:` command worked
    environment: dict[str, str] = field(default_factory=dict)  # set in its process before its code is loaded
    warnings: list[str] = field(default_factory=list)  # shown with the variant


@dataclass
class Build:
    points: dict[str, PointBuild]

    def only(self, labels: list[str]) -> "Build":
        return Build({label: self.points[label] for label in labels})


@dataclass(frozen=True)
class Product:
    """What a `build:` command made."""

    digest: str | None = None
    failure: Failure | None = None
