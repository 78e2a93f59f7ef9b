"""What building a variant comes to. Recordings store `Failure` and `Resources`, so their new fields need defaults."""

from collections.abc import Callable
from dataclasses import dataclass, field, replace

from kernelrank.support.errors import Status


@dataclass(frozen=True)
class Allowance:
    """A tolerance under which a wrong variant may turn out to be right."""

    rtol: float
    atol: float | None = None
    output: str | None = None  # None: all
    seen: float = 0.0  # the error that it is for


@dataclass(frozen=True)
class Failure:
    status: Status
    message: str
    allowance: Allowance | None = None  # until it has been tried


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
    default: str | None = None  # the symbol of the code that gives its default argument
    layout: "Layout | None" = None  # of what is neither a number nor a pointer


@dataclass(frozen=True)
class Layout:
    """How the compiler lays out a struct, an array or an enum."""

    size_bytes: int
    members: list[tuple[int, Parameter]] = field(default_factory=list)  # with their offsets; of an array, the first
    length: int | None = None  # of an array
    enumerators: dict[str, int] | None = None


@dataclass(frozen=True)
class Constant:
    """A `__constant__` variable. In a cubin the symbol is its own, and in a library that of a function to find it."""

    symbol: str
    declared: Parameter


@dataclass(frozen=True)
class CompiledKernel:
    symbol: str
    cubin: str
    parameters: list[Parameter]
    resources: Resources
    constants: list[Constant] = field(default_factory=list)  # those of its cubin that are to be filled


@dataclass(frozen=True)
class HostFunction:
    symbol: str
    parameters: list[Parameter]


@dataclass(frozen=True)
class CompiledLauncher:
    library: str
    function: HostFunction
    init: HostFunction | None
    constants: list[Constant]
    resources: list[Resources]


@dataclass
class PointBuild:
    failure: Failure | None = None
    kernels: list[CompiledKernel] = field(default_factory=list)  # one for each launch
    launcher: CompiledLauncher | None = None
    resources: list[Resources] = field(default_factory=list)
    program: str | None = None
    folder: str = ""  # where a `build:` command worked
    environment: dict[str, str] = field(default_factory=dict)  # set in its process before its code is loaded
    warnings: list[str] = field(default_factory=list)  # shown with the variant

    def moved(self, move: Callable[[str], str]) -> "PointBuild":
        """With new paths for its compiled files."""
        kernels = [replace(kernel, cubin=move(kernel.cubin)) for kernel in self.kernels]
        launcher = self.launcher and replace(self.launcher, library=move(self.launcher.library))
        return replace(self, kernels=kernels, launcher=launcher)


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
