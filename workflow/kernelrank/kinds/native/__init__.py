"""What the two kinds of CUDA C++ variant, kernels and host launchers, have in common."""

import dataclasses
import shlex
import shutil
import tempfile
from collections import defaultdict
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TYPE_CHECKING, Any

from kernelrank.compilers import libraries
from kernelrank.compilers.flags import read_flags
from kernelrank.config.expressions import ExpressionError
from kernelrank.config.place import Place, located
from kernelrank.config.variant import Site, Variant
from kernelrank.dispatch.table import Code
from kernelrank.formats.builds import Build, Failure, PointBuild
from kernelrank.formats.measurements import Values
from kernelrank.kinds import signature
from kernelrank.kinds.native.keys import Scratch, names_in
from kernelrank.support import dependencies, digests, processes, serial, tools
from kernelrank.support.errors import KernelrankError

if TYPE_CHECKING:
    from kernelrank.kinds.native.exported import Loaded

# A sweep of hundreds may have as many twins, and a few show the pattern.
MAX_TWINS_SHOWN = 3
# The checks' arrays are aligned, so a kernel may count on loading so many bytes at once.
WIDEST_ACCESS_BYTES = 16


class NativeVariant(Variant):
    """No dataclass: each kind declares these fields itself, since their order is part of its key."""

    scratch: dict[str, Scratch]
    constants: dict[str, Any]
    flags: list[str]

    def validate(self, entry: Any, size: str, values: Values, place: Place) -> None:
        for name, scratch in self.scratch.items():
            with located(place / "scratch" / name):
                if min(scratch.shape_at(values), default=0) < 0:
                    raise ExpressionError(f"the shape is negative at size {size!r}")

    def described(self) -> dict[str, str]:
        constants = ", ".join(f"{symbol} from {argument}" for symbol, argument in self.constants.items())
        return {"flags": shlex.join(self.flags)} | ({"constants": constants} if constants else {})

    def remarks(self) -> list[str]:
        zeroed = any(scratch.start == "zero" for scratch in self.scratch.values())
        done = ["scratch is zeroed"] * zeroed + ["constant memory is filled"] * bool(self.constants)
        return [f"Its {what} before each run, and that is not timed." for what in done]

    def include_folders(self) -> list[str]:
        return dependencies.include_folders(self.flags)

    def toolchain(self) -> list[str | None]:
        named = dependencies.with_dependencies(read_flags(self.flags).files, self.include_folders())
        return [tools.identity("nvcc"), *libraries.installed(), *map(digests.file_digest, named)]

    def names_used(self) -> set[str]:
        """Those that `scratch` and `constants` use."""
        return names_in([self.constants, [scratch.shape for scratch in self.scratch.values()]])

    def what_runs(self, built: PointBuild, sizes: list[Values]) -> object:
        """Equal for two points that run the same code in the same way. `sizes` include the point's params."""
        raise NotImplementedError

    @property
    def can_be_exported(self) -> bool:
        return True

    def exported(self, site: Site, prepares: tuple[str, ...]) -> Code:
        """What is built goes along, so that it runs with no compiler."""
        site.folder.mkdir(parents=True, exist_ok=True)
        builds = {}
        with tempfile.TemporaryDirectory(prefix="kernelrank-") as scratch:
            for label, built in Variant.build(self, dataclasses.replace(site, folder=Path(scratch))).points.items():
                if built.failure:
                    raise KernelrankError(f"{self.name} cannot be built here: {built.failure.message}")
                builds[label] = serial.plain(built.moved(lambda path: Path(shutil.copy(path, site.folder)).name))
        details = {"variant": serial.plain(self), "builds": builds}
        library = "torch" if self.dialect.in_torch else "cupy"
        return Code(f"{__name__}.exported", library, self.device, prepares, WIDEST_ACCESS_BYTES, details)

    def loaded(self, built: PointBuild, is_movable: bool) -> "Loaded":
        raise NotImplementedError

    def for_each_point(self, build: Callable[[str], PointBuild]) -> list[PointBuild]:
        with ThreadPoolExecutor(processes.cores()) as pool:
            return list(pool.map(build, self.labelled_points))

    def build(self, site: Site) -> Build:
        build = super().build(site)
        for point in build.points.values():
            if point.failure and "is float64" in point.failure.message:
                problem = signature.of_run(site, next(iter(site.sizes.values()), {}), self.depends)
                message = "\n".join([point.failure.message, *(problem.if_float64 if problem else ())])
                point.failure = Failure(point.failure.status, message)
        built = {label: point for label, point in build.points.items() if not point.failure}
        alike: dict[str, list[str]] = defaultdict(list)
        for label, point in built.items() if len(built) > 1 and site.sizes else ():
            params = self.labelled_points[label]
            sizes = {name: size | params for name, size in site.sizes.items() if self.runs_at(params, size)}
            shapes = [scratch.shape_at(values) for scratch in self.scratch.values() for values in sizes.values()]
            constants = [params.get(name) for name in sorted(names_in(self.constants))]
            alike[repr((list(sizes), shapes, constants, self.what_runs(point, list(sizes.values()))))].append(label)
        if twins := [labels for labels in alike.values() if len(labels) > 1]:
            built[twins[0][0]].warnings.append(_twins_warning(twins))
        return build


def _twins_warning(twins: list[list[str]]) -> str:
    def listed(items: list[str], separator: str) -> str:
        return separator.join(items[:MAX_TWINS_SHOWN] + ["…"] * (len(items) > MAX_TWINS_SHOWN))

    groups = listed([listed(labels, " and ") for labels in twins], "; ")
    return f"Some points compile to the same code and launch, so only noise tells them apart: {groups}."
