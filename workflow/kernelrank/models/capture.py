"""Running a model's steps, and keeping some real calls of one site for each of its sizes."""

import dataclasses
import pickle
from collections import Counter
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kernelrank.config.model import Subject
from kernelrank.dispatch.choosing import PLAIN
from kernelrank.formats.measurements import Values
from kernelrank.formats.sites import Captured, SiteSize
from kernelrank.models import calls, parts, samples, steps
from kernelrank.models.model import Named, tensors_in
from kernelrank.models.problems import SIZE
from kernelrank.support import nesting
from kernelrank.support.errors import KernelrankError

# Of one site. Each size keeps a call of each of these steps: the first, the one with the largest value, and the last.
STEPS = 3
MAX_BYTES = 4 << 30
# Each size is checked and timed, which takes seconds.
MAX_SIZES = 64
# What an additive mask hides with.
MASKING = -1e4


@dataclasses.dataclass
class _Size:
    exchange: calls.Exchange
    path: str
    model_size: Values
    first_seen_at: str
    arguments: dict[str, str]
    passed: list[str]
    stem: str
    calls: Counter[str] = dataclasses.field(default_factory=Counter)
    saved: int = 0
    sample: samples.Sample | None = None
    seen: int = 0  # in this step
    largest: float = -1.0


class _Recorder:
    def __init__(self, folder: Path) -> None:
        self.folder, self.sizes, self.bytes = folder, dict[str, _Size](), 0
        self.captured, self.missed = Captured(), 0
        self.step, self.size_name, self.size = 0, "", Values()
        self._is_inside = False

    def replacement(self, part: parts.Part) -> parts.Handler:
        def record(args: tuple[Any, ...], options: Named) -> Any:
            if self._is_inside:
                return part.original(*args, **options)
            self._is_inside = True
            try:
                return self._record(part, part.arguments(args, options), lambda: part.original(*args, **options))
            finally:
                self._is_inside = False

        return record

    def _record(self, part: parts.Part, arguments: Named, call: Callable[[], Any]) -> Any:
        own = part.own()
        named = own | arguments
        named = {name: named[name] for name in (*arguments, *own)}
        key, tensors = repr(calls.signature(named)), tensors_in(named)
        size = self.sizes.get(key)
        if not tensors or (size is None and (self.step or len(self.sizes) == MAX_SIZES)):
            self.missed += not self.step
            return call()
        self._note(arguments, own, tensors)
        largest = _largest(arguments) if self.step == 1 and size and size.seen else -1.0
        is_wanted = not size or not size.seen or self.step == 2 or (self.step == 1 and largest > size.largest)
        has_room = self.bytes + sum(each.nbytes for each in tensors.values()) <= MAX_BYTES
        try:
            sample = samples.taken(named) if is_wanted and has_room else None
        except (pickle.PicklingError, TypeError, AttributeError) as error:
            raise KernelrankError(f"an argument of {part.path} cannot be stored: {error}") from None
        if size is None:
            if sample is None:
                self.missed += 1
                return call()
            described = {name: _described(value) for name, value in named.items() if name != parts.MAKE}
            passed = [name for name in described if name in arguments or torch.is_tensor(named[name])]
            result, exchange = calls.observed(call, named)
            for name in (name for name in exchange.changed if tensors[name].requires_grad and torch.is_grad_enabled()):
                raise KernelrankError(
                    f"{part.path} overwrites {name} in a training step, so its gradient cannot be checked by itself. "
                    "Choose the module around it."
                )
            size = _Size(exchange, part.path, self.size, self.size_name, described, passed, str(len(self.sizes)))
            self.sizes[key] = size
        else:
            result = call()
        if sample:
            self.bytes += sample.nbytes - (size.sample.nbytes if size.sample else 0)
            size.sample, size.largest = sample, largest
        size.seen += 1
        size.calls[self.size_name] += not self.step
        return result

    def _note(self, arguments: Named, own: Named, tensors: Named) -> None:
        """Masks and plain values stay as they are in the harder checks, as integers always do."""
        found = self.captured
        fixed = [name for name, each in (own | arguments).items() if not tensors_in({name: each})]
        fixed += [nesting.root(name) for name, each in tensors.items() if _is_mask(name, each)]
        found.fixed = list(dict.fromkeys(found.fixed + fixed))
        found.weights = list(dict.fromkeys(found.weights + [name for name in own if name in tensors]))
        trained = [name for name, each in tensors.items() if each.requires_grad and torch.is_grad_enabled()]
        found.gradients = list(dict.fromkeys(found.gradients + [name for name in trained if name.isidentifier()]))

    def end_step(self) -> None:
        for size in self.sizes.values():
            if size.sample and size.saved < STEPS:
                samples.save(size.sample, self.folder, size.stem, size.saved)
                size.saved += 1
            size.sample, size.seen, size.largest = None, 0, -1.0


def _largest(arguments: Named) -> float:
    floats = [(name, each) for name, each in tensors_in(arguments).items() if each.is_floating_point() and each.numel()]
    return max(
        (float(each.detach().float().abs().max()) for name, each in floats if not _is_mask(name, each)), default=0.0
    )


def _is_mask(name: str, tensor: Any) -> bool:
    if tensor.dtype == torch.bool or "mask" in name.lower():
        return True
    if not tensor.is_floating_point() or isinstance(tensor, torch.nn.Parameter):
        return False
    hidden = (values := tensor.detach().float()) <= MASKING
    return bool(hidden.any() and (hidden | (values == 0)).all())


def _described(value: Any) -> str:
    if torch.is_tensor(value):
        strides = "" if value.is_contiguous() else f", with strides {list(value.stride())}"
        return f"{str(value.dtype).removeprefix('torch.')} {list(value.shape)}{strides}"
    if isinstance(value, tuple | list):
        return f"({', '.join(map(_described, value))})"
    return repr(value) if type(value) in PLAIN else f"a {type(value).__name__}"


def capture(subject: Subject, folder: Path) -> Captured:
    recorder = _Recorder(folder)

    def record(step: steps.Prepared) -> None:
        found, run = parts.find(step.model.module, subject.site), step.ready()
        recorder.captured.weight_bytes = max(recorder.captured.weight_bytes, step.model.weight_bytes)
        for part in found:
            part.replace(recorder.replacement(part))
        try:
            run()
        finally:
            for part in found:
                part.undo()
        recorder.end_step()

    for recorder.step in range(STEPS):
        for recorder.size_name, recorder.size in subject.sizes.items():
            steps.at_size(subject, recorder.size_name, recorder.step, record)
    return _summed_up(recorder, subject)


def _summed_up(recorder: _Recorder, subject: Subject) -> Captured:
    captured, limits = recorder.captured, f"A capture holds at most {MAX_SIZES} sizes and {MAX_BYTES >> 30} GiB"
    if not recorder.sizes:
        cause = (
            f"has no call with a tensor that can be captured. {limits}."
            if recorder.missed
            else "is never called in the step."
        )
        raise KernelrankError(f"the site {subject.site!r} {cause}")
    uses, numbers = Counter(each.first_seen_at for each in recorder.sizes.values()), Counter[str]()
    for size in recorder.sizes.values():
        numbers[size.first_seen_at] += 1
        name = size.first_seen_at + f" #{numbers[size.first_seen_at]}" * (uses[size.first_seen_at] > 1)
        values: Values = {SIZE: name} | size.exchange.form.size
        samples.save_exchange(size.exchange, recorder.folder, size.stem)
        captured.sizes[name] = SiteSize(
            values, dict(size.calls), size.model_size, size.path, size.stem, size.saved, size.arguments, size.passed
        )
    everywhere = set.intersection(*(set(each.exchange.form.arrays) for each in recorder.sizes.values()))
    captured.gradients = [name for name in captured.gradients if name in everywhere]
    captured.notes = [f"{recorder.missed} of its calls were left out, and run the original. {limits}."] * bool(
        recorder.missed
    )
    return captured
