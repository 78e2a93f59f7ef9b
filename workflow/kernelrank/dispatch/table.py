"""What was measured: each form of the inputs, and the code that won there."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple


def gradient_of(name: str) -> str:
    """An output's gradient is an input of the problem, and an input's is an output."""
    return f"grad_{name}"


class Layout(NamedTuple):
    shape: tuple[int, ...]
    dtype: str
    strides: tuple[int, ...]  # in elements, and 0 along a dimension of one


@dataclass(frozen=True)
class Output:
    shape: tuple[int, ...]
    dtype: str
    start: str = "poison"  # or "zero", or the input that it overwrites


@dataclass(frozen=True)
class Code:
    """How one variant is run."""

    module: str  # that has its hooks, or for compiled code the one that makes them
    library: str = "torch"
    device: str = "cpu"
    prepares: tuple[str, ...] = ()  # the inputs that its `setup` keeps something of
    alignment: int = 1  # in bytes, that its arrays' addresses must have
    details: Any = None  # of compiled code


@dataclass(frozen=True)
class Choice:
    variant: str | None = None  # None: the reference
    params: dict[str, Any] = field(default_factory=dict)
    tuned: dict[str, dict[str, str]] = field(default_factory=dict)  # kernel -> Triton's key -> its config
    compiled: bool = False  # the reference, under torch.compile
    is_movable: bool = False  # one copy of its code was right in a graph, on many sets of buffers


@dataclass(frozen=True)
class Winners:
    choices: dict[str, Choice]  # by size
    codes: dict[str, Code]  # by variant


@dataclass(frozen=True)
class Form:
    """The inputs and outputs at one size. Names are flat, as in `parts[0]`."""

    size: dict[str, Any]
    arrays: dict[str, Layout]
    scalars: dict[str, Any]
    outputs: dict[str, Output]
    results: dict[str, Any]  # the outline of each output
    choice: Choice = field(default_factory=Choice)
    timed: bool = True
    nests: dict[str, Any] = field(default_factory=dict)  # the outlines of the inputs that are containers
    upstream: tuple[str, ...] = ()  # the outputs that have a gradient


@dataclass(frozen=True)
class Table:
    study: str
    forms: dict[str, Form]  # by size
    codes: dict[str, Code]  # by variant
    problem: str | None = None  # the module with the reference
    in_torch: bool = False
    gradients: tuple[str, ...] = ()
    is_bare: bool = False  # the reference returns its only output, and no dict
    is_random: bool = False
    is_ragged: bool = False  # the outputs' shapes depend on the inputs' values, so only a variant can allocate them
    free: tuple[str, ...] = ()  # scalars that may have any value, for a variant that asks for them
    settled: dict[str, Any] = field(default_factory=dict)  # scalars that a caller may leave out, with their values
    # For a size's number that the shapes depend on: the input and the axis that have it, or None if none has.
    axes: dict[str, tuple[str, int] | None] = field(default_factory=dict)
