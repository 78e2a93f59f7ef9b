"""Which value each parameter gets: the same choice at build, where it finds mistakes, and on the GPU."""

import contextlib
import math
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from typing import Any

from kernelrank.compilers.arguments import UNKNOWN, DeviceArray, converter, size_bytes
from kernelrank.compilers.targets import Wanted
from kernelrank.config import expressions
from kernelrank.config.variant import Site
from kernelrank.formats.builds import Constant, Parameter
from kernelrank.formats.measurements import Values
from kernelrank.kinds import signature
from kernelrank.kinds.native import NativeVariant
from kernelrank.kinds.native.keys import is_qualified, names_in
from kernelrank.support import dtypes
from kernelrank.support.errors import VariantError, suggestion, unknown

Args = list[Any] | dict[str, Any] | None

LITERALS = {"true": True, "false": False, "True": True, "False": False, "nullptr": None, "NULL": None, "null": None}
STREAM = "CUstream_st*"
# The types of libraries' handles, and the functions that make them. A new handle works on the default stream.
HANDLES = {
    "cublasContext*": "cublasCreate_v2",
    "cublasLtContext*": "cublasLtCreate",
    "cudnnContext*": "cudnnCreate",
    "cusolverDnContext*": "cusolverDnCreate",
    "cusparseContext*": "cusparseCreate",
}


def is_supplied(parameter: Parameter) -> bool:
    return parameter.type == STREAM or parameter.type in HANDLES


@dataclass(frozen=True)
class Names:
    """What arguments may name. Unless `complete`, problem.py may have others, which could not be found out."""

    values: Mapping[str, Any]
    complete: bool = True

    def arguments(self, parameters: list[Parameter], args: Args, asker: str) -> list[Any]:
        """A value for each parameter; or the parameter itself, if it gets its default argument or a handle."""
        written = _by_position(parameters, args, asker)
        return [
            self.written(written[position], parameter, asker)
            if position in written and not is_supplied(parameter)
            else self._by_name(parameter, asker)
            for position, parameter in enumerate(parameters)
        ]

    def written(self, argument: Any, parameter: Parameter, asker: str, key: str = "args") -> Any:
        layout = parameter.layout
        if isinstance(argument, list | dict):
            if not layout or not layout.members:
                raise _mistake(f"`{key}:` gives several values for `{parameter.type} {parameter.name or ''}`")
            members = [member for _, member in layout.members]
            if isinstance(argument, dict):
                return self.arguments(members, argument, f"`{parameter.type}` of {asker}")
            kinds = [members[min(position, len(members) - 1)] for position in range(len(argument))]
            return [self.written(each, kind, asker, key) for each, kind in zip(argument, kinds, strict=True)]
        if argument in self.values:
            return self.values[argument]
        if argument is None or argument in LITERALS or (argument == "0" and dtypes.pointee(parameter.type)):
            return LITERALS.get(argument)
        if is_qualified(argument) or (layout and argument in (layout.enumerators or ())):
            return argument
        for name in names_in(argument):
            if name not in self.values and self.complete:
                raise self._unknown(f"`{key}:`", name)
            if self.values.get(name, UNKNOWN) is UNKNOWN:
                return UNKNOWN
        try:
            return expressions.evaluate(argument, self.values)
        except expressions.ExpressionError as error:
            raise _mistake(f"`{key}:` {error}") from None

    def _by_name(self, parameter: Parameter, asker: str) -> Any:
        if is_supplied(parameter):  # the timed stream is the default one, whose handle is null
            return None if parameter.type == STREAM else parameter
        if parameter.name in self.values:
            return self.values[parameter.name or ""]
        if parameter.default or not self.complete:
            return parameter if parameter.default else UNKNOWN
        if parameter.type == "CUtensorMap_st":
            raise _mistake(
                f"{asker} takes a tensor map, which host code must build. Name its launcher with `function:`."
            )
        if parameter.name is None:
            raise _mistake(f"{asker} has a `{parameter.type}` whose name cannot be read. List `args:`.")
        layout = parameter.layout
        members = [member for _, member in layout.members] if layout and layout.length is None else []
        if {member.name for member in members} <= set("xyzw"):  # a vector's x is not the input x
            raise self._unknown(asker, parameter.name, f"args: {{{parameter.name}: VALUE}}")
        for member in members:
            if member.name not in self.values and not member.layout and member.type != STREAM:
                owner = f"`{parameter.type} {parameter.name}` of {asker}"
                raise self._unknown(owner, str(member.name), f"args: {{{parameter.name}: {{{member.name}: VALUE}}}}")
        return [self._by_name(member, asker) for member in members]

    def _unknown(self, asker: str, name: str, example: str | None = None) -> VariantError:
        same_letters = [known for known in self.values if known.lower() == name.lower()]
        hint = f"Did you mean {same_letters[0]!r}?" if same_letters else suggestion(name, self.values)
        remedy = f"Say what to pass with `{example}`." if example else ""
        said = f"{asker} asks for {name!r}, but the names here are: {', '.join(self.values)}."
        return _mistake(" ".join(filter(None, (said, hint, remedy))))

    def wanted(self, name: str | None, key: str, args: Args, point: Values) -> Wanted:
        """What the compiler needs to choose an overload, fill in a template, and keep the defaults that are used."""

        def dtype(argument: Any) -> str | None:
            value = self.values.get(argument) if isinstance(argument, str) else None
            return value.dtype if isinstance(value, DeviceArray) else None

        spelled: Values = {
            each: str(value).lower() if isinstance(value, bool) else value for each, value in point.items()
        }
        given = {each: dtype(each) for each in self.values}
        given |= {each: dtype(argument) for each, argument in args.items()} if isinstance(args, dict) else {}
        listed = tuple(map(dtype, args)) if isinstance(args, list) else ()
        return Wanted(name and expressions.fill(name, spelled), key, given, listed)

    def check(self, parameters: list[Parameter], args: Args, asker: str) -> None:
        for parameter, value in zip(parameters, self.arguments(parameters, args, asker), strict=True):
            if value is not UNKNOWN and not isinstance(value, Parameter):
                converter(parameter, asker)(value)

    def constant(self, constant: Constant, written: dict[str, Any]) -> Any:
        """The array that is copied into it, or else its bytes as a NumPy scalar."""
        declared = constant.declared
        argument = written[declared.name or ""]
        value = self.written(argument, declared, "the file", "constants")
        if not isinstance(value, DeviceArray):
            return value if value is UNKNOWN else converter(declared, "the file")(value)
        converter(Parameter(declared.name, declared.type.partition(" [")[0] + "*"), "the file")(value)
        if value.nbytes > (room := size_bytes(declared)):
            raise _mistake(f"`constants:` {argument} has {value.nbytes:,} bytes, and {declared.name} holds {room:,}")
        return value


def _mistake(message: str) -> VariantError:
    return VariantError("build_failed", message)


def _by_position(parameters: list[Parameter], args: Args, asker: str) -> dict[int, Any]:
    """A list that is shorter than the parameters leaves out streams and handles, and the last ones."""
    if isinstance(args, dict):
        names = [parameter.name for parameter in parameters]
        for name in args.keys() - set(names):
            raise _mistake(f"`args:` for {asker}: {unknown('parameter', name, filter(None, names))}")
        return {names.index(name): argument for name, argument in args.items()}
    listed = args or []
    positions = [at for at, each in enumerate(parameters) if len(listed) == len(parameters) or not is_supplied(each)]
    if len(listed) > len(positions):
        declared = ", ".join(f"{parameter.type} {parameter.name or ''}".strip() for parameter in parameters)
        raise _mistake(f"`args:` has {len(listed)} values, but {asker} takes ({declared})")
    return dict(zip(positions, listed, strict=False))


def names_at_build(variant: NativeVariant, point: Values, site: Site) -> Names:
    """At the smallest size that the point runs at, with arrays that have a dtype but no memory."""
    size = next((size for size in site.sizes.values() if variant.runs_at(point, size)), {})
    problem = signature.of_run(site, size, variant.depends)
    values: dict[str, Any] = size | point | dict.fromkeys(problem.names if problem else (), UNKNOWN)
    arrays = {}
    if problem:
        values |= problem.numbers
        arrays = {spec.name: (tuple(spec.shape), spec.dtype) for spec in problem.arrays}
    with contextlib.suppress(expressions.ExpressionError):  # with no size, as when a variant is built on its own
        arrays |= {name: (scratch.shape_at(size | point), scratch.dtype) for name, scratch in variant.scratch.items()}
    for name, (shape, dtype) in arrays.items():
        values[name] = DeviceArray(0, dtype, math.prod(shape) * dtypes.resolve(dtype).itemsize)
    return Names(values, complete=problem is not None)


def parameter_names(parameters: list[Parameter]) -> Iterator[str]:
    """The names of the parameters and of their struct members."""
    for parameter in parameters:
        yield parameter.name or ""
        yield from parameter_names([member for _, member in parameter.layout.members] if parameter.layout else [])


def passed_values(parameters: list[Parameter], args: Args, sizes: list[Values]) -> list[Values]:
    """The sizes and params that go into a call, at each size."""
    used = {*names_in(args), *parameter_names(parameters)}
    return [{name: value for name, value in values.items() if name in used} for values in sizes]
