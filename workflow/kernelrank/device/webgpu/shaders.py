"""Compiling an entry point of a WGSL file, and giving its variables the values of their names."""

import contextlib
import functools
import math
import re
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import Any

import numpy as np

from kernelrank.device.webgpu import arrays, queue
from kernelrank.device.webgpu.arrays import Array, require_within
from kernelrank.device.webgpu.declarations import SCALARS, Declaration, Declarations, Field, Layout, can_hold
from kernelrank.support import files
from kernelrank.support.errors import VariantError, suggestion, unknown
from kernelrank.support.geometry import grid_covering

# Members of a uniform that are only there to fill it up.
PADDING = re.compile(r"_|pad(ding)?_?\d*$")


class Shader:
    def __init__(self, path: str) -> None:
        self.path, text = path, files.read_text(path)
        with self.compiling():
            self.module = queue().device.create_shader_module(code=text)
        self.declared = Declarations(text)
        self._kernels: dict[tuple[Any, ...], Kernel] = {}

    def error(self, at: Declaration, message: str) -> VariantError:
        return VariantError("build_failed", f"{self.path}:{at.line}: {message}")

    @contextlib.contextmanager
    def compiling(self, at: Declaration | None = None) -> Iterator[None]:
        """wgpu's error in the block gets the file and the line: its own, or else that of `at`."""
        queue()  # it says what is missing
        import wgpu

        try:
            yield
        except (wgpu.GPUValidationError, wgpu.GPUInternalError, wgpu.GPUPipelineError) as error:
            said = re.sub(r"\A.*?In wgpu\w+[^\n]*\s*(Shader '' |Shader )?", "", str(error), flags=re.DOTALL).strip()
            place = re.search(r"┌─ \w*:(\d+):\d+", said)
            line = f":{place[1]}" if place else f":{at.line}" if at else ""
            said = re.sub(r" *┌─.*\n", "", said).partition("\n\n\n")[0]  # the rest repeats its notes
            raise VariantError("build_failed", f"{self.path}{line}: {said}") from None

    def kernel(self, name: str | None, values: Mapping[str, Any]) -> "Kernel":
        """Those of `values` that name an `override` set it."""
        known = self.declared.entry_points
        if not known:
            raise VariantError("build_failed", f"{self.path} has no @compute function")
        if name not in known and (name or len(known) > 1):
            said = (
                unknown("kernel", name, known) if name else f"say which of {', '.join(known)} is meant, with `kernel`"
            )
            raise VariantError("build_failed", f"{self.path}: {said}")
        overrides = {n: self._override(at, values[n]) for n, at in self.declared.of("override").items() if n in values}
        if (key := (name or known[0], *overrides.items())) not in self._kernels:
            self._kernels[key] = Kernel(self, name or known[0], overrides)
        return self._kernels[key]

    def _override(self, at: Declaration, value: Any) -> float:
        implied = "i32" if self.declared.whole(at.value, {}) is not None and "." not in at.value else "f32"
        scalar = self.declared.layout(at.type or implied, {}).fields[0].scalar
        return float(self.numbers(at, Field(at.name, 0, scalar), value)[0])

    def numbers(self, at: Declaration, field: Field, value: Any) -> Any:
        """`value` in the field's type, if that can hold it."""
        dtype, listed = SCALARS[field.scalar], list(value) if isinstance(value, list | tuple) else [value]
        listed = [each.item() if isinstance(each, np.generic) else each for each in listed]
        if len(listed) == field.count and all(isinstance(each, int | float) for each in listed):
            with contextlib.suppress(OverflowError, ValueError, FloatingPointError), np.errstate(over="raise"):
                converted = np.array(listed, dtype)
                if dtype.kind == "f" or converted.tolist() == listed:
                    return converted
        type = field.scalar if field.count == 1 else f"vec{field.count}<{field.scalar}>"
        given = "an array" if isinstance(value, Array) else repr(value)
        raise self.error(at, f"{field.name} is of type {type}, which cannot hold {given}")


load = functools.cache(Shader)


class Kernel:
    """An entry point, with its overrides set."""

    def __init__(self, shader: Shader, name: str, overrides: dict[str, float]) -> None:
        declared, device = shader.declared, queue().device
        self._shader, self._entry, reached = shader, declared.named[name], declared.reached_from(name)
        for at in (at for at in reached if at.keyword == "override" and not (at.value or at.name in overrides)):
            raise shader.error(at, f"the override {at.name} has no value. Give it one, as a param of that name.")
        layouts = {at.name: declared.layout(at.type, overrides) for at in reached if at.keyword == "var"}
        self._bindings = [(at, layouts[at.name]) for at in reached if "binding" in at.attributes]
        for at in (at for at, _ in self._bindings if not at.space):
            raise shader.error(at, f"{at.name} is a {at.type}, and only buffers can be bound")
        self._workgroup = declared.wholes(self._entry.attributes["workgroup_size"], overrides)
        self._require_limits(sum(layouts[at.name].size for at in reached if at.space == ["workgroup"]))
        code = " ".join(at.rest for at in reached)
        self.has_loop = bool(re.search(r"\b(for|while|loop)\b", code))
        self._measured = set(re.findall(r"\barrayLength\s*\(\s*&?\s*(\w*)", code))
        if not self._measured <= layouts.keys():  # through a pointer, which may be to any of them
            self._measured = set(layouts)
        self._places = {at.name: [self._index(at, key) for key in ("group", "binding")] for at, _ in self._bindings}
        constants = {str(self._index(declared.named[n], "id", n)): value for n, value in overrides.items()}
        with shader.compiling(self._entry):
            self._groups = [
                device.create_bind_group_layout(entries=entries)
                for entries in self._by_group(lambda at, _: {"visibility": "COMPUTE", "buffer": {"type": _access(at)}})
            ]
            self._pipeline = device.create_compute_pipeline(
                layout=device.create_pipeline_layout(bind_group_layouts=self._groups),
                compute={"module": shader.module, "entry_point": name, "constants": constants},
            )

    def _index(self, at: Declaration, attribute: str, default: Any = None) -> Any:
        if attribute not in at.attributes:
            return default
        if (number := self._shader.declared.whole(at.attributes[attribute], {})) is None:
            raise self._shader.error(at, f"write the @{attribute} of {at.name} as a plain number")
        return number

    def _by_group(self, entry: Callable[[Declaration, Layout], dict[str, Any]]) -> list[list[dict[str, Any]]]:
        count = max((group + 1 for group, _ in self._places.values()), default=0)
        groups: list[list[dict[str, Any]]] = [[] for _ in range(count)]
        for at, layout in self._bindings:
            group, binding = self._places[at.name]
            groups[group].append({"binding": binding} | entry(at, layout))
        return groups

    def _require_limits(self, shared_bytes: int) -> None:
        """wgpu does not hold what an override sets against them."""
        who, sides = f"{self._shader.path}:{self._entry.line}: {self._entry.name}", [n or 1 for n in self._workgroup]
        if any(side is not None and side < 1 for side in self._workgroup):
            raise self._shader.error(self._entry, f"a workgroup of {self._workgroup} is empty")
        said, remedy = f"{who} has a workgroup of {'×'.join(map(str, sides))}", "Make it smaller."
        require_within("max-compute-invocations-per-workgroup", math.prod(sides), said, remedy)
        for axis, side in zip("xyz", sides, strict=False):
            require_within(f"max-compute-workgroup-size-{axis}", side, said, remedy)
        said = f"{who} has {shared_bytes:,} bytes of workgroup memory"
        require_within("max-compute-workgroup-storage-size", shared_bytes, said, remedy)

    @property
    def names(self) -> set[str]:
        """All that can be given to it."""
        members = {each.name for _, layout in self._bindings if not layout.has_array for each in layout.fields}
        return (members - {""}) | self._places.keys() | self._shader.declared.of("override").keys()

    def grid(self, threads: Sequence[int] | None, grid: Sequence[int] | None) -> list[int]:
        """In workgroups."""
        if not 1 <= len(grid or threads or ()) <= 3:
            raise self._shader.error(self._entry, "a grid has one to three sides")
        if grid is None and None in self._workgroup:
            raise self._shader.error(self._entry, "its @workgroup_size is more than plain arithmetic, so give `grid`")
        counts = list(grid or grid_covering(list(threads or ()), [side or 1 for side in self._workgroup]))
        most = queue().device.limits["max-compute-workgroups-per-dimension"]
        if not all(0 <= count <= most for count in counts):
            raise self._shader.error(
                self._entry,
                f"a grid of {counts} workgroups cannot be dispatched, since each side may have at most {most:,}. "
                "Use a second dimension, larger workgroups, or a loop.",
            )
        return counts

    def bind(self, values: Mapping[str, Any], grid: list[int]) -> Callable[[], None]:
        """A function that records one dispatch."""
        own = queue()
        entries = self._by_group(lambda at, layout: {"resource": self._resource(at, layout, values)})
        with self._shader.compiling(self._entry):
            groups = [
                own.device.create_bind_group(layout=layout, entries=each)
                for layout, each in zip(self._groups, entries, strict=True)
            ]

        def dispatch() -> None:
            commands = own.encoder.begin_compute_pass()
            commands.set_pipeline(self._pipeline)
            for index, group in enumerate(groups):
                commands.set_bind_group(index, group)
            commands.dispatch_workgroups(*grid)
            commands.end()

        self._require_no_alias(values)
        return dispatch

    def _require_no_alias(self, values: Mapping[str, Any]) -> None:
        bound = [(at, values[at.name]) for at, _ in self._bindings if isinstance(values.get(at.name), Array)]
        for at, array in (each for each in bound if _access(each[0]) == "storage"):
            for other in (other for other, same in bound if same is array and _access(other) != "storage"):
                said = f"{at.name} and {other.name} are one array, which WebGPU cannot bind both to write and to read"
                raise self._shader.error(at, f"{said}. Declare both `read_write`.")

    def _resource(self, at: Declaration, layout: Layout, values: Mapping[str, Any]) -> dict[str, Any]:
        if isinstance(array := values.get(at.name), Array):
            return self._of_array(at, layout, array)
        if layout.has_array or _access(at) == "storage":
            raise self._unknown(at, at.name, "array", [n for n, each in values.items() if isinstance(each, Array)])
        packed = np.zeros(arrays.in_words(layout.size), np.uint8)
        for each in layout.fields:
            if (name := each.name or at.name) in values:
                data = self._shader.numbers(at, Field(name, 0, each.scalar, each.count), values[name]).view(np.uint8)
                packed[each.offset : each.offset + data.size] = data
            elif not PADDING.match(name):
                raise self._unknown(at, name, "number", [n for n, v in values.items() if not isinstance(v, Array)])
        return {"buffer": queue().device.create_buffer_with_data(data=packed, usage="UNIFORM|STORAGE")}

    def _unknown(self, at: Declaration, name: str, what: str, known: list[str]) -> VariantError:
        said = f"no {what} is named {name!r}. The {what}s here are: {', '.join(known) or 'none'}."
        return self._shader.error(at, f"{said} {suggestion(name, known)}".strip())

    def _of_array(self, at: Declaration, layout: Layout, array: Array) -> dict[str, Any]:
        if not any(can_hold(each, array.dtype) for each in layout.fields):
            raise self._shader.error(at, f"{at.name} is declared as {at.type}, but the array is {array.dtype.name}")
        limit = f"max-{at.space[0]}-buffer-binding-size"
        said = f"{self._shader.path}:{at.line}: {at.name} has {array.nbytes:,} bytes"
        require_within(limit, array.nbytes, said, arrays.FEWER_SIZES)
        # WebGPU hides an access beyond a binding, so that takes in the guard band, unless its length is asked for.
        most = queue().device.limits[limit] // arrays.WORD_BYTES * arrays.WORD_BYTES
        resource = array.binding | ({} if at.name in self._measured else {"size": min(array.buffer.size, most)})
        if resource["size"] < layout.size:
            raise self._shader.error(at, f"{at.type} takes {layout.size:,} bytes, but {at.name} has {array.nbytes:,}")
        return resource


def _access(at: Declaration) -> str:
    return "uniform" if at.space[0] == "uniform" else "storage" if "read_write" in at.space else "read-only-storage"
