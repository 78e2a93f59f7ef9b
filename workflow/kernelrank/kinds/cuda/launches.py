"""The keys that describe a kernel launch, and what they come to."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

from pydantic import Field

from kernelrank.config import expressions
from kernelrank.config.expressions import whole
from kernelrank.config.place import Place, existing_file, located, require_placeholders
from kernelrank.config.schema import Dimensions, Entry, RunKeys, Text, Texts, Words, short_for
from kernelrank.formats.measurements import Values
from kernelrank.measure.gpu.geometry import grid_covering

# CUDA's limits on every supported GPU.
MAX_BLOCK_THREADS = 1024
MAX_BLOCK = (1024, 1024, 64)
MAX_GRID = (2**31 - 1, 65535, 65535)
SCRATCH_DTYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64", "bool"),
]


class LaunchEntry(Entry):
    source: str | None = None
    kernel: str | None = None
    block: Dimensions | None = None
    threads: Dimensions | None = None
    grid: Dimensions | None = None
    args: Texts | None = None
    shared_bytes: Text | None = None


class ScratchEntry(Entry):
    shape: Texts
    dtype: str = "float32"
    start: Literal["poison", "zero"] = "poison"


class CudaKeys(LaunchEntry, RunKeys):
    launches: Annotated[list[LaunchEntry], Field(min_length=1)] | None = None
    scratch: dict[str, Annotated[ScratchEntry, short_for("shape", ScratchEntry)]] = {}
    flags: Words = []


@dataclass(frozen=True)
class Launch:
    """One kernel launch. Dimensions and arguments are expressions."""

    source: str
    block: list[str]
    kernel: str | None = None
    threads: list[str] | None = None
    grid: list[str] | None = None
    args: list[str] | None = None
    shared_bytes: str = "0"

    def geometry(self, values: Values) -> tuple[list[int], list[int]]:
        """The grid and the block."""
        block = [whole(text, values) for text in self.block]
        if self.grid is not None:
            return [whole(text, values) for text in self.grid], block
        return grid_covering([whole(text, values) for text in self.threads or []], block), block

    def described(self) -> str:
        extent = f"grid {self.grid}" if self.grid else f"threads {self.threads}"
        shared = f"shared bytes {self.shared_bytes}" if self.shared_bytes != "0" else None
        return "; ".join(filter(None, (self.kernel, extent, f"block {self.block}", shared))).replace("'", "")


@dataclass(frozen=True)
class Scratch:
    shape: list[str]
    dtype: str
    start: str


def read_launches(entry: CudaKeys, place: Place) -> list[Launch]:
    """In a chain, the variant's own launch keys are defaults for every step."""
    launches = []
    for step, step_place in steps(entry, place):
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
        require_placeholders([launches[-1].kernel or ""], entry.params, step_place / "kernel")
    return launches


def steps(entry: CudaKeys, place: Place) -> list[tuple[LaunchEntry, Place]]:
    if entry.launches:
        return [(step, place / "launches" / index) for index, step in enumerate(entry.launches)]
    return [(entry, place)]


def check_launch(launch: Launch, values: Values, size: str, place: Place) -> None:
    extent_key = "grid" if launch.grid else "threads"
    for key, texts in (("block", launch.block), (extent_key, launch.grid or launch.threads or [])):
        with located(place / key):
            for text in texts:
                expressions.whole(text, values)
    with located(place / "shared_bytes"):
        expressions.whole(launch.shared_bytes, values)
    with located(place / "args"):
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


def read_scratch(entry: CudaKeys, place: Place) -> dict[str, Scratch]:
    for name, item in entry.scratch.items():
        (place / "scratch" / name / "dtype").require(item.dtype, SCRATCH_DTYPES, "dtype")
    return {name: Scratch(item.shape, item.dtype, item.start) for name, item in entry.scratch.items()}


def check_scratch(scratch: Scratch, values: Values, size: str, place: Place) -> None:
    with located(place):
        if any(whole(text, values) < 0 for text in scratch.shape):
            raise expressions.ExpressionError(f"the shape is negative at size {size!r}")
