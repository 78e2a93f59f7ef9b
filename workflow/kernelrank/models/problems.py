"""A model's step, and a site's captured calls, as problems in torch."""

import functools
import gc
from collections.abc import Callable
from pathlib import Path
from typing import Any

import torch

from kernelrank.checking.in_torch import TorchCaller
from kernelrank.config.variant import Dialect
from kernelrank.device.base import Device
from kernelrank.dispatch.calling import duplicate
from kernelrank.formats import sites
from kernelrank.formats.measurements import Values
from kernelrank.models import model, parts, samples
from kernelrank.models.model import REBOUND, Named, tensors_in
from kernelrank.support import nesting, serial

# Among the values of a site's size, its name. No argument has this one, and the report does not show it.
SIZE = "_size"
# Beyond the captured calls, new inputs are those with each value off by about this share.
NOVELTY = 0.05


def caller(path: str, size: Values, seed: int, device: Device, dialect: Dialect) -> TorchCaller:
    made = TorchCaller(None, size, seed, device, dialect)
    if dialect.site:
        made.module = SiteProblem(captured_site(path, dialect, str(size[SIZE]), made.torch_device), seed)
    else:
        loaded = model.loaded(path, size, made.torch_device)
        made.module, made.weights = ModelProblem(loaded, size, dialect.trained), loaded.module.parameters
    return made


def _opened(named: Named) -> Named:
    return {name: nesting.opened(value, torch.is_tensor) for name, value in named.items()}


class ModelProblem:
    def __init__(self, loaded: model.Model, size: Values, trained: tuple[str, ...]) -> None:
        self._model, self._size, self._trained = loaded, size, trained
        self._names: list[str] = []
        if work := getattr(loaded.file, "work", None):
            self.work = lambda **names: model.asking(work, size, names | {"model": loaded.module})()

    def inputs(self, **names: Any) -> Named:
        self._model.use(None)
        self._model.restore()
        made = self._model.inputs(self._size, {name: each for name, each in names.items() if name not in self._size})
        self._model.restore()
        self._names = list(made)
        return _opened(made)

    def reference(self, **names: Any) -> Named:
        loaded, inputs = self._model, duplicate({name: names[name] for name in self._names}, ())
        loaded.use(None)
        loaded.restore()
        tensors, weights = tensors_in(inputs), dict(loaded.module.named_parameters())
        versions = {name: each._version for name, each in (weights | tensors).items()}
        state = list(loaded.state())
        outputs = loaded.outputs(loaded.stepper(self._size), inputs, self._trained, state)
        for name in (name for name, each in weights.items() if name not in tensors and each._version != versions[name]):
            raise ValueError(f"the step changes the weight {name}. Leave the optimizer out, and set `gradients`.")
        changed = {name: loaded.state()[name].clone() for name in loaded.changed_state()}
        outputs = {name: each for name, each in outputs.items() if name != model.STATE}
        outputs |= {model.STATE: changed} if changed else {}
        return outputs | {name: each for name, each in tensors.items() if each._version != versions[name]}


@functools.lru_cache(1)
def _only_parts(path: str, size: model.Arguments, at: str, paths: frozenset[str], device: Any) -> dict[str, parts.Part]:
    """The rest of the model is let go, so that the processes of several sites fit on one card."""
    found = parts.find(model.Model(path, dict(size), device).module, at)
    found = [each for each in found if each.path in paths]
    gc.collect()
    torch.cuda.empty_cache()
    return {each.path: each for each in found}


class CapturedSite:
    """One size of a site, with the code that was called."""

    def __init__(self, path: str, dialect: Dialect, size: str, device: Any) -> None:
        self.captured = serial.load(Path(dialect.capture, sites.CAPTURED), sites.Captured)
        self.size, self.folder, self.device = self.captured.sizes[size], dialect.capture, device
        self.exchange = samples.load_exchange(self.folder, self.size.stem)
        arguments = model.load_arguments(path, self.size.model_size)
        called = frozenset(each.path for each in self.captured.sizes.values())
        self.part = _only_parts(path, arguments, dialect.site, called, device)[self.size.path]
        self.names = nesting.roots([*self.exchange.form.arrays, *self.exchange.form.scalars])

    def outputs(self, call: Callable[[], Any], named: Named) -> Named:
        """Of a call with these values, but for what it changes in place."""
        objects = model.objects_in(named)
        before = tensors_in(objects)
        result = model.only_tensors(model.stripped(call(), objects))
        after = model.rebound(objects, before)
        return {self.exchange.result_name: result} | ({REBOUND: after} if after else {})


captured_site = functools.lru_cache(4)(CapturedSite)


class SiteProblem:
    def __init__(self, site: CapturedSite, seed: int) -> None:
        self._site, self._seed = site, seed

    def inputs(self) -> Named:
        site, layouts = self._site, self._site.exchange.form.arrays
        outlines, tensors = samples.load(
            site.folder, site.size.stem, self._seed % site.size.samples, layouts, site.device
        )
        kept = {*site.captured.fixed, *site.captured.weights}
        for name, tensor in tensors.items() if self._seed >= site.size.samples else ():
            if tensor.is_floating_point() and not model.is_broadcast(tensor) and nesting.root(name) not in kept:
                tensor.copy_(tensor.float() * (1 + NOVELTY * torch.randn(tensor.shape, device=tensor.device)))
        return {name: nesting.filled(outline, tensors, opened=True) for name, outline in outlines.items()}

    def reference(self, **names: Any) -> Named:
        site = self._site
        named = duplicate({name: names[name] for name in site.names}, ())
        tensors, code = tensors_in(named), site.part.with_own(named)
        outputs = site.outputs(lambda: code(**named), named)
        return outputs | {name: tensors[name] for name in site.exchange.changed}

    def work(self) -> dict[str, float]:
        """Each input is read once and each output written once. A cache that it changes counts for neither."""
        form, changed = self._site.exchange.form, self._site.exchange.changed
        specs = [each for name, each in (form.arrays | form.outputs).items() if name not in changed]
        total = sum(torch.Size(each.shape).numel() * getattr(torch, each.dtype).itemsize for each in specs)
        return {"bytes": total}
