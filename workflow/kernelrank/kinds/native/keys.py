"""The keys that kernels and host launchers share: what they are given, and how they are compiled."""

from dataclasses import dataclass
from typing import Annotated, Any, Literal

from pydantic import BeforeValidator, WithJsonSchema

from kernelrank.config import expressions
from kernelrank.config.place import Place, located
from kernelrank.config.schema import Entry, RunKeys, Texts, Words, short_for
from kernelrank.formats.measurements import Values

SCRATCH_DTYPES = [
    *(f"{sign}int{bits}" for sign in ("", "u") for bits in (8, 16, 32, 64)),
    *("float16", "float32", "float64", "bfloat16", "float8_e4m3fn", "float8_e5m2", "complex64", "bool"),
]

# An argument is a name or an expression; for a struct, a list or a mapping of arguments. `args` is a list or a mapping.
Arguments = Annotated[
    list[Any] | dict[str, Any],
    BeforeValidator(lambda value: value if isinstance(value, list | dict) else [value]),
    WithJsonSchema({"type": ["string", "number", "boolean", "array", "object"]}),
]


class ScratchEntry(Entry):
    shape: Texts
    dtype: str = "float32"
    start: Literal["poison", "zero"] = "poison"


class NativeKeys(RunKeys):
    args: Arguments | None = None
    scratch: dict[str, Annotated[ScratchEntry, short_for("shape", ScratchEntry)]] = {}
    constants: dict[str, Any] = {}
    flags: Words = []
    compiler: Literal["nvrtc", "nvcc"] | None = None


@dataclass(frozen=True)
class Scratch:
    shape: list[str]
    dtype: str
    start: str

    def shape_at(self, values: Values) -> tuple[int, ...]:
        return tuple(expressions.whole(text, values) for text in self.shape)


def shared_fields(entry: NativeKeys, place: Place) -> dict[str, Any]:
    for name, item in entry.scratch.items():
        (place / "scratch" / name / "dtype").require(item.dtype, SCRATCH_DTYPES, "dtype")
    for symbol, argument in entry.constants.items():
        if not all(part.isidentifier() for part in symbol.split("::")):
            raise (place / "constants" / symbol).error("expected the name of a __constant__ variable")
        with located(place / "constants" / symbol):
            names_in(argument)
    scratch = {name: Scratch(item.shape, item.dtype, item.start) for name, item in entry.scratch.items()}
    return {"scratch": scratch, "constants": entry.constants, "flags": entry.flags}


def names_in(argument: Any) -> set[str]:
    """Raises if one of its texts is no expression."""
    if isinstance(argument, list | dict):
        return {
            name for each in (argument.values() if isinstance(argument, dict) else argument) for name in names_in(each)
        }
    return set() if argument is None or is_qualified(argument) else expressions.names(argument)


def is_qualified(text: str) -> bool:
    """Whether it is an enumerator such as Mode::Fast."""
    return "::" in text and all(part.isidentifier() for part in text.split("::"))
