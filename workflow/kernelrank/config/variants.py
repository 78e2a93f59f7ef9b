"""One variant's entry, checked against its study and turned into a Variant."""

import glob
import itertools
import math
import os
import shlex
from collections.abc import Iterable, Iterator
from contextlib import contextmanager

from kernelrank.config import expressions
from kernelrank.config.document import Place
from kernelrank.config.expressions import PLACEHOLDER
from kernelrank.config.model import Kind, Launch, Metric, Program, Scratch, Tolerance, TraceFiles, Values, Variant
from kernelrank.config.schema import LaunchEntry, MetricEntry, StudyEntry, VariantEntry
from kernelrank.errors import suggestion

# Long enough for torch.compile or an autotuner on a slow host.
DEFAULT_TIMEOUT_S = 120.0
# Each point is compiled and checked at every size; a thousand already take minutes.
MAX_POINTS = 2000
# CUDA's limits on every supported GPU.
MAX_BLOCK_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)

COMMON_KEYS = {"peer", "timeout", "depends", "sizes"}
RUN_KEYS = COMMON_KEYS | {"source", "params", "where", "tolerance", "sanitize", "counters"}
KEYS: dict[Kind, set[str]] = {
    "cuda": RUN_KEYS | set(LaunchEntry.model_fields) | {"launches", "scratch", "flags"},
    "python": RUN_KEYS | {"arrays"},
    "program": RUN_KEYS | {"command", "build", "program", "cwd", "env", "metrics", "gpu", "flags"},
    "trace": COMMON_KEYS | {"trace", "range", "run"},
}
SCRATCH_DTYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64", "bool"),
]
UNIT_ENDINGS = {"per_s": "per_s", "per_second": "per_s", "seconds": "s", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
SHELL_OPERATORS = {"|", "||", ";", "&", "&&", ">", ">>", "<", "2>", "2>&1"}


def resolve_variant(name: str, study: StudyEntry, sizes: dict[str, Values], place: Place) -> Variant:
    entry = study.variants[name]
    kind = _kind(entry, place)
    for key in sorted(entry.model_fields_set - KEYS[kind]):
        raise (place / key).error(f"a {kind} variant has no {key!r}. Remove it.")
    for pattern in entry.depends:
        require_matches(pattern, place / "depends")
    tolerance = entry.tolerance or study.tolerance
    source = entry.source and existing_file(entry.source, place / "source")
    variant = Variant(
        name=name,
        kind=kind,
        sizes=[size for size in sizes if entry.sizes is None or size in entry.sizes],
        timeout_s=entry.timeout or study.timeout or DEFAULT_TIMEOUT_S,
        points=_points(entry, sizes, place),
        where=" and ".join(f"({condition})" for condition in entry.where) or None,
        source=source,
        arrays=entry.arrays,
        launches=_launches(entry, place) if kind == "cuda" else [],
        scratch={key: Scratch(item.shape, item.dtype, item.start) for key, item in entry.scratch.items()},
        flags=entry.flags,
        program=_program(entry, study, place) if kind == "program" else None,
        trace=TraceFiles([existing_file(path, place / "trace") for path in entry.trace], entry.range, entry.run)
        if entry.trace
        else None,
        tolerance=Tolerance(tolerance.rtol, tolerance.atol) if tolerance else None,
        depends=study.depends + entry.depends,
        sanitize=bool(study.sanitize if entry.sanitize is None else entry.sanitize),
        counters=bool(study.counters if entry.counters is None else entry.counters),
        peer=entry.peer,
    )
    for size in entry.sizes or []:
        (place / "sizes").require(size, sizes, "size")
    if variant.trace and len(variant.sizes) > 1:
        raise (place / "trace").error(f"a trace shows one size. Say which, as in `sizes: {variant.sizes[-1]}`.")
    if not variant.sizes:
        raise (place / "sizes").error("list at least one size, or remove the key")
    _check_at_every_size(variant, entry, {size: sizes[size] for size in variant.sizes} | study.check_sizes, place)
    return variant


def existing_file(path: str, place: Place) -> str:
    """`path` in its plain form, relative to the working directory if it lies below it."""
    for spelling in (os.path.expanduser(path), path.replace("\\", "/")):
        if os.path.isfile(spelling):
            relative = os.path.relpath(spelling)
            return os.path.normpath(spelling) if relative.startswith("..") else relative
    folder = os.path.dirname(path)
    neighbours = (
        [os.path.join(folder, name) for name in os.listdir(folder or ".")] if os.path.isdir(folder or ".") else []
    )
    hint = suggestion(path, neighbours) or "Paths start at the working directory."
    raise place.error(f"no such file: {path}. {hint}")


def require_matches(pattern: str, place: Place) -> None:
    if next(glob.iglob(pattern, recursive=True), None) is None:
        raise place.error(f"{pattern!r} matches no file. Paths start at the working directory.")


def _kind(entry: VariantEntry, place: Place) -> Kind:
    if entry.trace:
        return "trace"
    if entry.command or entry.build or entry.program:
        return "program"
    if entry.source and entry.source.endswith(".py"):
        return "python"
    if entry.launches or (entry.source and entry.source.endswith((".cu", ".cuh"))):
        return "cuda"
    raise place.error("a variant needs `source:` (a .cu or .py file), `command:` or `trace:`")


def _points(entry: VariantEntry, sizes: dict[str, Values], place: Place) -> list[Values]:
    size_names = set(next(iter(sizes.values())))
    for name in entry.params:
        if not name.isidentifier() or name in size_names:
            raise (place / "params" / name).error("a param needs a name that is an identifier, and no size's")
    choices = [list(dict.fromkeys(values)) for values in entry.params.values()]
    if (count := math.prod(map(len, choices))) > MAX_POINTS:
        raise (place / "params").error(f"the sweep has {count:,} points, and at most {MAX_POINTS:,} are allowed")
    points = [dict(zip(entry.params, values, strict=True)) for values in itertools.product(*choices)]
    used = [values for name, values in sizes.items() if entry.sizes is None or name in entry.sizes] or sizes.values()
    with _located(place / "where"):
        points = [
            point
            for point in points
            if any(all(expressions.evaluate(text, size | point) for text in entry.where) for size in used)
        ]
    if not points:
        raise (place / "where").error("no point of the sweep meets this condition")
    return points


def _launches(entry: VariantEntry, place: Place) -> list[Launch]:
    """In a chain, the variant's own launch keys are defaults for every step."""
    launches = []
    for step, step_place in _steps(entry, place):
        extent = step if step.threads or step.grid else entry
        source, block = step.source or entry.source, step.block or entry.block
        if not source or not block or bool(extent.threads) == bool(extent.grid):
            raise step_place.error("a CUDA kernel needs `source:`, `block:`, and either `threads:` or `grid:`")
        launches.append(
            Launch(
                source=existing_file(source, step_place / "source"),
                block=block,
                kernel=step.kernel or entry.kernel,
                threads=extent.threads,
                grid=extent.grid,
                args=step.args or entry.args,
                shared_bytes=step.shared_bytes or entry.shared_bytes or "0",
            )
        )
        _require_placeholders([launches[-1].kernel or ""], entry.params, step_place / "kernel")
    return launches


def _steps(entry: VariantEntry, place: Place) -> list[tuple[LaunchEntry, Place]]:
    if entry.launches:
        return [(step, place / "launches" / index) for index, step in enumerate(entry.launches)]
    return [(entry, place)]


def _program(entry: VariantEntry, study: StudyEntry, place: Place) -> Program:
    compiled = bool(entry.source and entry.source.endswith((".cu", ".cpp", ".cc", ".c")) and not entry.build)
    command = entry.command or ["{program}"]
    if entry.build and not entry.program:
        raise (place / "build").error("add `program:`, the file that the build makes, such as {build_dir}/app")
    if entry.cwd and not PLACEHOLDER.search(entry.cwd) and not os.path.isdir(entry.cwd):
        raise (place / "cwd").error(f"no such folder: {entry.cwd}")
    _refuse_shell_syntax(command, place / "command")
    try:
        lines = [shlex.split(line) for text in entry.build for line in text.replace("\\\n", " ").splitlines()]
    except ValueError as error:
        raise (place / "build").error(str(error)) from None
    build = [list(words) for line in lines for joins, words in itertools.groupby(line, "&&".__eq__) if not joins]
    _refuse_shell_syntax(itertools.chain(*build), place / "build")
    if not study.problem:  # with one, the names of its arrays are known only when it runs
        known = [*entry.params, *next(iter(study.sizes.values()), {}), "build_dir", "python"]
        known += ["program"] if entry.program or entry.source else []
        _require_placeholders(command, known, place / "command")
    return Program(
        command=command,
        build=build,
        program=entry.program or (None if compiled else entry.source),
        cwd=entry.cwd,
        env=entry.env,
        metrics={name: _metric(name, metric) for name, metric in (study.metrics | entry.metrics).items()},
        gpu=True if entry.gpu is None and compiled and str(entry.source).endswith(".cu") else entry.gpu,
    )


def _refuse_shell_syntax(words: Iterable[str], place: Place) -> None:
    if operators := SHELL_OPERATORS.intersection(words):
        raise place.error(f"no shell runs this command, so {min(operators)} cannot work. Use a script.")


def _metric(name: str, entry: MetricEntry) -> Metric:
    implied = (unit for ending, unit in UNIT_ENDINGS.items() if f"_{name.lower()}".endswith(f"_{ending}"))
    return Metric(entry.pattern, entry.unit or next(implied, None))


def _require_placeholders(texts: Iterable[str], known: Iterable[str], place: Place) -> None:
    for name in PLACEHOLDER.findall(" ".join(texts)):
        place.require(name, known, "placeholder")


def _check_at_every_size(variant: Variant, entry: VariantEntry, sizes: dict[str, Values], place: Place) -> None:
    for name, scratch in variant.scratch.items():
        (place / "scratch" / name / "dtype").require(scratch.dtype, SCRATCH_DTYPES, "dtype")
    for size_name, size in sizes.items():
        with _located(place / "where"):
            points = variant.points_at(size)
        if not points and size_name in variant.sizes:
            raise (place / "where").error(f"no point is left at size {size_name!r}. Loosen it, or list `sizes:`.")
        for point in points.values():
            for launch, (_, step_place) in zip(variant.launches, _steps(entry, place), strict=False):
                _check_launch(launch, size | point, size_name, step_place)
            for name, scratch in variant.scratch.items():
                with _located(place / "scratch" / name):
                    if any(expressions.whole(text, size | point) < 0 for text in scratch.shape):
                        raise expressions.ExpressionError(f"the shape is negative at size {size_name!r}")


def _check_launch(launch: Launch, values: Values, size: str, place: Place) -> None:
    extent_key = "grid" if launch.grid else "threads"
    for key, texts in (("block", launch.block), (extent_key, launch.grid or launch.threads or [])):
        with _located(place / key):
            for text in texts:
                expressions.whole(text, values)
    with _located(place / "shared_bytes"):
        expressions.whole(launch.shared_bytes, values)
    with _located(place / "args"):
        for text in launch.args or []:
            expressions.names(text)
    grid, block = launch.geometry(values)
    if math.prod(block) > MAX_BLOCK_THREADS or not _within(block, MAX_BLOCK):
        shape = "×".join(map(str, block))
        raise (place / "block").error(f"a block of {shape} threads cannot launch. Use 1 to {MAX_BLOCK_THREADS}.")
    if not _within(grid, MAX_GRID):
        raise (place / extent_key).error(
            f"a grid of {grid} blocks at size {size!r} cannot launch. Keep each between 1 and {list(MAX_GRID)}."
        )


def _within(dimensions: list[int], limits: tuple[int, ...]) -> bool:
    return all(1 <= dimension <= limit for dimension, limit in zip(dimensions, limits, strict=False))


@contextmanager
def _located(place: Place) -> Iterator[None]:
    try:
        yield
    except expressions.ExpressionError as error:
        raise place.error(str(error)) from None
