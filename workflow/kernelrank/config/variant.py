"""What every variant has, and the interface that each kind of variant fills in."""

import functools
import json
from collections.abc import Callable
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, ClassVar, Self

from kernelrank.config.expressions import evaluate
from kernelrank.config.place import Place
from kernelrank.config.schema import CommonKeys, StudyEntry
from kernelrank.dispatch.table import Code
from kernelrank.formats.builds import Build, Failure, PointBuild
from kernelrank.formats.measurements import Value, Values
from kernelrank.formats.profile import Profiles
from kernelrank.support import code_text, dependencies, files, nesting
from kernelrank.support.errors import VariantError
from kernelrank.support.files import slug

# Besides its inputs, `fixed` may name all of them, or a model's parameters.
ALL, PARAMETERS = "all", "parameters"


@dataclass(frozen=True)
class Tolerance:
    """An element passes if |got - expected| <= atol + rtol * |expected|, or by another variant's error."""

    rtol: float | None = None  # None: by `like`, or else the default for the dtype
    atol: float | None = None  # None: rtol times the root mean square of the expected values
    like: str | None = None
    times: float | None = None
    outputs: dict[str, "Tolerance"] = field(default_factory=dict)

    def of(self, output: str) -> "Tolerance":
        return self.outputs.get(output) or self.outputs.get(nesting.root(output), self)

    @property
    def yardsticks(self) -> list[str]:
        """The variants whose errors it goes by."""
        return list(dict.fromkeys(each.like for each in (self, *self.outputs.values()) if each.like))


@dataclass(frozen=True)
class Metric:
    """A number that a program prints."""

    pattern: str
    unit: str | None  # a unit of time, or "per_s" for a rate


@dataclass(frozen=True)
class Dialect:
    """How a study's problem is written. The default is a problem.py on NumPy or CuPy."""

    in_torch: bool = False
    gradients: tuple[str, ...] = ()  # the inputs that have one
    format: str = ""  # a public one, in place of problem.py
    workloads: str = ""  # the file of a format that keeps them apart
    in_call: bool = False  # it is the functions and arguments of `api.bench`
    model: str = ""  # the file of a model, in place of problem.py
    site: str = ""  # the part of that model which the study is of
    capture: str = ""  # the folder with that site's calls
    fixed: tuple[str, ...] = ()  # that site's masks and plain values, which the harder checks leave alone
    trained: tuple[str, ...] = ()  # what a model's step finds the gradients of

    def line(self, key: str, value: Any) -> str:
        """How its author gives a key this value."""
        return f"`{key}={value!r}`" if self.in_call else f"`{key}: {_in_yaml(value)}`"


def _in_yaml(value: Any) -> str:
    if isinstance(value, dict):
        return "{" + ", ".join(f"{_in_yaml(key)}: {_in_yaml(item)}" for key, item in value.items()) + "}"
    if isinstance(value, list):
        return f"[{', '.join(map(_in_yaml, value))}]"
    return f"{value:g}" if isinstance(value, float) else value if str(value).isidentifier() else json.dumps(value)


@dataclass(frozen=True)
class Site:
    """Where a variant is built, and for which GPU."""

    arch: str
    folder: Path  # for this key alone
    lasting: Path  # outlives keys, so that make and CMake can build incrementally
    problem: str | None = None
    sizes: dict[str, Values] = field(default_factory=dict)  # all at which it is checked, the smallest first
    cache: Path | None = None  # shared by the project's variants
    dialect: Dialect = Dialect()

    def lasting_for(self, label: str) -> Path:
        return (self.lasting / (slug(label) if label else "")).resolve()


@dataclass(frozen=True, kw_only=True)
class Variant:
    """Each kind is a subclass in `kernelrank.kinds`. Other code asks for a capability, and never for the kind."""

    # The keys of its entry in variants.yaml.
    Keys: ClassVar[type[CommonKeys]]

    name: str
    kind: str = ""
    sizes: list[str]
    timeout_s: float
    points: list[Values]
    where: str | None = None
    source: str | None = None
    tolerance: Tolerance | None = None
    depends: list[str] = field(default_factory=list)
    sanitize: bool = False  # even if it would not be selected
    never_sanitize: bool = False
    prepared: list[str] = field(default_factory=list)  # besides the study's
    counters: bool = False
    own_counters: list[str] = field(default_factory=list)  # Nsight Compute metrics that the user adds
    peer: bool = False
    dialect: Dialect = Dialect()
    search: int | None = (
        None  # the most points to measure. `points` are then its finalists, or examples before it has run.
    )
    choices: dict[str, list[Value]] = field(default_factory=dict)  # of each param, where `points` are only some of all
    fixed: list[str] = field(default_factory=list)  # the inputs that the harder checks leave alone
    apply: list[str] = field(default_factory=list)  # the studies whose winners it puts into a model
    winners: dict[str, str] = field(default_factory=dict)  # the folder in which each one's lie
    graph: bool = False  # it is replayed as a CUDA graph

    def is_fixed(self, name: str) -> bool:
        """A model's own step gets only real inputs: the winners in it have met harder ones at their sites."""
        is_models_own = bool(self.dialect.model) and not (self.dialect.site or self.source)
        return is_models_own or name in (*self.fixed, *self.dialect.fixed) or self.fixed == [ALL]

    @functools.cached_property
    def labelled_points(self) -> dict[str, Values]:
        """Each point by the params that vary, such as "BLOCK=128". The only point of a plain variant is ""."""
        swept = [name for name, values in self.values.items() if len(values) > 1]
        return {" ".join(f"{name}={point[name]}" for name in swept): point for point in self.points}

    @property
    def values(self) -> dict[str, list[Value]]:
        """The values that each param takes."""
        return self.choices or {
            name: list(dict.fromkeys(each[name] for each in self.points)) for name in self.points[0]
        }

    @property
    def is_sweep(self) -> bool:
        return len(self.points) > 1 or bool(self.search)

    def only(self, points: list[Values]) -> Self:
        """With these points, under the labels that they have here."""
        return replace(self, points=points, choices=self.values)

    def points_at(self, size: Values) -> dict[str, Values]:
        points = self.labelled_points.items()
        return {label: point for label, point in points if self.runs_at(point, size)}

    def runs_at(self, point: Values, size: Values) -> bool:
        return not self.where or bool(evaluate(self.where, size | point))

    @property
    def yardsticks(self) -> list[str]:
        """The other variants that must run beside it to give its tolerance."""
        return [name for name in self.tolerance.yardsticks if name != self.name] if self.tolerance else []

    # Its entry.

    @classmethod
    def recognises(cls, entry: Any) -> bool:
        raise NotImplementedError

    @classmethod
    def own_fields(cls, entry: Any, study: StudyEntry, place: Place) -> dict[str, Any]:
        """The values of the subclass's fields."""
        raise NotImplementedError

    def validate(self, entry: Any, size: str, values: Values, place: Place) -> None:
        """Raise if the entry cannot work at this size and point."""

    def described(self) -> dict[str, str]:
        """Its own keys, as the report shows them."""
        return {}

    def remarks(self) -> list[str]:
        """What a reader of its time should know."""
        return []

    # Its capabilities.

    @property
    def on_cpu(self) -> bool:
        return False

    def without_gpu(self) -> "Variant":
        """What runs in its place where there is neither a GPU nor a recording."""
        return self

    @property
    def starts_programs(self) -> bool:
        """Whether each run is a process of its own, which gets files, and which only the host's clock can time."""
        return False

    def tunes_itself(self) -> bool:
        """Whether it chooses its kernels by timing them, which other work on the card would mislead."""
        return bool(self.search)

    @property
    def imported(self) -> bool:
        """Whether it was measured elsewhere, so that it is neither built, checked nor timed."""
        return False

    @property
    def runs_host_code(self) -> bool:
        """Whether the user's code runs on the CPU, where it may wait, allocate or use other streams."""
        return True

    @property
    def has_own_kernels(self) -> bool:
        """False only if it is certain to launch nothing but a library's."""
        return True

    @property
    def claims_kernels(self) -> bool:
        """Whether it is an entry to a benchmark, where launching only a library's kernels is worth a remark."""
        return False

    @property
    def can_be_exported(self) -> bool:
        return False

    @property
    def is_plain_reference(self) -> bool:
        return False

    @property
    def is_compiled_reference(self) -> bool:
        return False

    @property
    def always_made(self) -> bool:
        """Whether `make` must run before its key is known."""
        return False

    @property
    def metrics(self) -> dict[str, Metric]:
        return {}

    @property
    def uses_buffers(self) -> bool:
        """Whether it works on kernelrank's own arrays, and so needs a problem."""
        return not (self.starts_programs or self.imported)

    @property
    def device(self) -> str:
        """Where those arrays lie."""
        return "cuda" if self.uses_buffers and not self.on_cpu else "cpu"

    @property
    def clocks(self) -> tuple[str, ...]:
        """Those that can rank it, the usual one first. Where it has no device, the host's stands in for all."""
        return "steady", "cold", "hot", "end_to_end"

    @property
    def needs_gpu(self) -> bool:
        """Here and in `may_use_gpu`, that is a GPU with CUDA."""
        return self.device != "cpu"

    @property
    def may_use_gpu(self) -> bool:
        return not (self.on_cpu or self.imported)

    # Its files, and what else goes into its key.

    def entry_points(self) -> list[str]:
        """The files that its entry names, which may take params."""
        return [self.source] if self.source else []

    def include_folders(self) -> list[str]:
        return []

    def files(self) -> list[str]:
        """Its own source first, then what that includes or imports."""
        return dependencies.with_dependencies(self.entry_points(), self.include_folders())

    def texts(self) -> dict[str, str]:
        """Its source code by path, its own first."""
        return {path: files.read_text(path) for path in self.files() if path.endswith(code_text.SOURCE_SUFFIXES)}

    def packages(self) -> list[str]:
        """The Python packages that it needs."""
        return dependencies.imported_packages(self.files())

    def toolchain(self) -> list[str | None]:
        """Changes when a program that builds or runs it is installed or replaced."""
        return []

    def reads_can_be_listed(self) -> bool:
        """Whether its sources and Python's audit hook tell all that it reads, where no filter sees its calls."""
        return False

    def variables(self) -> list[str]:
        """The environment variables that its entry names."""
        return []

    # Its build and its runner.

    def make(self, site: Site, log: Path) -> str:
        """Run the user's own build, and return a digest of what it made."""
        raise NotImplementedError

    def build(self, site: Site) -> Build:
        """A point that does not compile is a row, and the others go on."""

        def attempt(label: str) -> PointBuild:
            try:
                return self.build_point(label, site)
            except VariantError as error:
                return PointBuild(failure=Failure(error.status, str(error)))

        return Build(dict(zip(self.labelled_points, self.for_each_point(attempt), strict=True)))

    def for_each_point(self, build: Callable[[str], PointBuild]) -> list[PointBuild]:
        return [build(label) for label in self.labelled_points]

    def build_point(self, label: str, site: Site) -> PointBuild:
        raise NotImplementedError

    def open(self, given: Any) -> Any:
        """The `Runner` for a `RunContext`, both of `kernelrank.checking.runner`."""
        raise NotImplementedError

    def exported(self, site: Site, prepares: tuple[str, ...]) -> Code | None:
        """How it is run outside the engine, at each of its points. None: it is the reference."""
        raise NotImplementedError

    def read_profiles(self) -> Profiles:
        """Of a variant that is imported."""
        raise NotImplementedError
