"""From the inputs of a call to the code that was checked for them, or to none."""

import dataclasses
import math
from collections.abc import Callable, Iterator, Sequence
from types import ModuleType
from typing import Any

from kernelrank.dispatch import arrays, written
from kernelrank.dispatch.calling import Call, Named, call_for
from kernelrank.dispatch.table import Code, Form, Table
from kernelrank.support import nesting

# Gives a variant's hooks at a form, and all of its modules.
Loader = Callable[[Code, Form], tuple[Any, Sequence[ModuleType]]]
# Gives a measured form with the size and the outputs that other inputs have, if those can be told.
Stretcher = Callable[[Form, Named], Form | None]
PLAIN = (bool, int, float, complex, str, type(None))
# A loop that passes a counter would otherwise fill the memory.
MAX_KEYS = 4096
KEYS = {
    "torch": "{0}.shape, {0}.dtype, {0}.is_contiguous() or {0}.stride(), {0}.is_cuda",
    "numpy": "{0}.shape, {0}.dtype, {0}.strides, type({0})",
    "cupy": "{0}.shape, {0}.dtype, {0}.strides, type({0})",
}

OFFSETS = {"torch": "{0}.data_ptr() % {1}", "cupy": "{0}.data.ptr % {1}"}


def is_plain(value: Any) -> bool:
    """It holds no array, and cannot change."""
    return all(map(is_plain, value)) if type(value) is tuple else type(value) in PLAIN


def scalar(value: Any) -> Any:
    """What is no array, as a form holds it. Of an object, only its class counts."""
    if type(value).__module__ == "numpy" and hasattr(value, "item"):
        return value.item()
    if isinstance(value, list | tuple):
        return tuple(map(scalar, value))
    if isinstance(value, dict):
        return tuple((key, scalar(item)) for key, item in value.items())
    return value if type(value) in PLAIN else str(value) if type(value).__name__ == "dtype" else type(value).__name__


@dataclasses.dataclass(frozen=True)
class Decision:
    form: Form | None = None  # None: nothing was checked for such inputs
    call: Call | None = None  # None: the reference runs


# A decision, and a quick test of whether it holds for other inputs.
Known = tuple[Decision, Callable[[Named], bool]]


class Chooser:
    def __init__(self, table: Table, load: Loader, stretch: Stretcher | None = None) -> None:
        """With `stretch`, inputs that were never checked go to the nearest measured size."""
        self.table, self._load, self._stretch = table, load, stretch
        self.calls = self.fallbacks = 0
        self._alignment = max((code.alignment for code in table.codes.values()), default=1)
        self._key: Callable[[Named], Any] = _never
        self._last: Known = Decision(), _never
        self._known: dict[Any, Known] = {}
        self._by_key: dict[Any, dict[Any, Known]] = {}
        self._keys: dict[str, Callable[[Named], Any]] = {}
        self._calls: dict[Any, Call] = {}

    def choose(self, inputs: Named) -> Decision:
        try:
            decision, is_alike = self._last
            if not is_alike(inputs):
                decision, _ = self._last = self._known[self._key(inputs)]
            return decision
        except (LookupError, AttributeError, TypeError):
            pass
        self._key = self._key_for(inputs)
        known = self._known = self._by_key.setdefault(self._key, {})
        if len(known) > MAX_KEYS:
            known.clear()
        if (key := self._key(inputs)) not in known:
            known[key] = self._decide(inputs), _likeness(inputs, self._alignment)
        self._last = known[key]
        return known[key][0]

    def counted(self, inputs: Named) -> Decision:
        decision = self.choose(inputs)
        self.calls += 1
        if decision.form is None:
            self.fallbacks += 1
        return decision

    def _key_for(self, inputs: Named) -> Callable[[Named], Any]:
        """For inputs with these names and kinds."""
        parts = ["len(given)"]
        for place, (name, value) in enumerate(inputs.items()):
            fields = KEYS.get(arrays.library_of(value) or "", "{0}, type({0})" if type(value) in PLAIN else "_key({0})")
            if self._alignment > 1 and type(value) not in PLAIN:
                offset = OFFSETS.get(arrays.library_of(value) or "", "tuple(_misaligned({0}, {1}))")
                fields += f", {offset}"
            parts.append(
                fields.replace("{0}", f"(v{place} := given[{name!r}])", 1).format(f"v{place}", self._alignment)
            )
        text = f"({', '.join(parts)},)"
        return self._keys.setdefault(text, written.function("given", text, _key=_key, _misaligned=_misaligned))

    def _decide(self, inputs: Named) -> Decision:
        flat = nesting.flattened(inputs, arrays.is_array)
        layouts = {name: arrays.layout_of(value) for name, value in flat.items() if arrays.is_array(value)}
        scalars = {name: scalar(value) for name, value in flat.items() if name not in layouts}
        devices = {arrays.device_of(flat[name]) for name in layouts}
        forms = [(name, form) for name, form in self.table.forms.items() if form.arrays == layouts]
        for name, form in sorted(forms, key=lambda pair: len(_differing(pair[1], scalars))):
            if decision := self._at(name, form, inputs, _differing(form, scalars), devices):
                return decision
        alike = [(name, form) for name, form in self.table.forms.items() if form.timed and _is_alike(form, layouts)]
        if self._stretch and alike:
            volume = _volume(layouts)
            name, form = min(alike, key=lambda pair: abs(math.log(_volume(pair[1].arrays) / volume)))
            if stretched := self._stretch(form, inputs):
                name = repr((name, layouts, stretched.size))
                differing = {each for each in _differing(stretched, scalars) if each not in stretched.size}
                return self._at(name, stretched, inputs, differing, devices, is_any_free=True) or Decision()
        return Decision()

    def _at(
        self, name: str, form: Form, inputs: Named, differing: set[str], devices: set[str], is_any_free: bool = False
    ) -> Decision | None:
        """A scalar may differ from the checked one only where the variant is given it."""
        if not (is_any_free or differing <= set(self.table.free)):
            return None
        if form.choice.variant is None:
            return Decision(form)
        code = self.table.codes[form.choice.variant]
        if devices != {code.device} or any(_misaligned(inputs, code.alignment)):
            return None
        key = name, tuple((each, arrays.library_of(value)) for each, value in inputs.items())
        if key not in self._calls:
            self._calls[key] = call_for(*self._load(code, form), code, form, inputs, self.table.gradients)
        call = self._calls[key]
        is_told = all(call.asks_for(nesting.root(each)) for each in differing)
        is_safe = not (self.table.is_ragged and call.filled)
        return Decision(form, call) if is_told and is_safe else None


def _never(given: Named) -> bool:
    return False


def _likeness(inputs: Named, alignment: int) -> Callable[[Named], bool]:
    """A quick test for inputs like these. torch.compile's guard compares tensors in a third of the time of a key."""
    tensors = {name: value for name, value in inputs.items() if arrays.library_of(value) == "torch"}
    plain = {name: value for name, value in inputs.items() if is_plain(value)}
    if not tensors or len(tensors) + len(plain) < len(inputs):
        return _never
    try:
        guards = arrays.module("torch")._C._dynamo.guards.TensorGuards
        check = guards(*tensors.values(), dynamic_dims_sizes=None, dynamic_dims_strides=None).check
    except (AttributeError, TypeError):  # it is private to torch, and an export outlives this release
        return _never
    parts = [f"len(given) == {len(inputs)}", f"check({', '.join(f'given[{name!r}]' for name in tensors)})"]
    for number, (name, value) in enumerate(plain.items()):
        is_equal = f" or type(v) is type(plain[{number}]) and v == plain[{number}]" if type(value) in PLAIN else ""
        parts.append(f"((v := given[{name!r}]) is plain[{number}]{is_equal})")
    for name, value in tensors.items() if alignment > 1 else ():
        parts.append(f"given[{name!r}].data_ptr() % {alignment} == {value.data_ptr() % alignment}")
    return written.function("given", " and ".join(parts), check=check, plain=tuple(plain.values()))


def _key(given: Any) -> Any:
    """Of any value, at the cost of looking through it."""
    return tuple(
        (name, arrays.layout_of(value), type(value), arrays.device_of(value))
        if arrays.is_array(value)
        else (name, scalar(value))
        for name, value in nesting.flattened({"": given}, arrays.is_array).items()
    )


def _misaligned(given: Any, alignment: int) -> Iterator[int]:
    flat = nesting.flattened({"": given}, arrays.is_array).values() if alignment > 1 else ()
    return (arrays.address(each) % alignment for each in flat if arrays.is_array(each))


def _differing(form: Form, scalars: Named) -> set[str]:
    """A size's own numbers may be given, and need not be."""
    known = {name: value for name, value in form.size.items() if name in scalars} | form.scalars
    said = {name: value.removeprefix("torch.") if type(value) is str else value for name, value in scalars.items()}
    return {
        name for name in {*known, *scalars} if known.get(name, ...) not in (scalars.get(name, ()), said.get(name, ()))
    }


def _volume(layouts: Named) -> int:
    return max(sum(math.prod(each.shape) for each in layouts.values()), 1)


def _is_alike(form: Form, layouts: Named) -> bool:
    """Only the lengths may differ. What was contiguous is so here, and other strides have the same order."""

    def has_order(own: Any, other: Any) -> bool:
        if own == arrays.layout(own.shape, own.dtype):
            return bool(other == arrays.layout(other.shape, other.dtype))
        pairs = sorted(pair for pair in zip(own.strides, other.strides, strict=True) if all(pair))
        return [b for _, b in pairs] == sorted(b for _, b in pairs) and all((a == 1) == (b == 1) for a, b in pairs)

    return form.arrays.keys() == layouts.keys() and all(
        (own.dtype, len(own.shape)) == (layouts[name].dtype, len(layouts[name].shape)) and has_order(own, layouts[name])
        for name, own in form.arrays.items()
    )
