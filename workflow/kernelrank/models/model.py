"""A model's file: loading it, drawing its inputs, and running one step that can be run again."""

import contextlib
import copy
import fnmatch
import functools
import inspect
from collections.abc import Callable, Iterator, Sequence
from typing import Any
from unittest import mock

import torch

from kernelrank.checking.in_torch import made_on
from kernelrank.config.variant import PARAMETERS
from kernelrank.dispatch import naming
from kernelrank.formats.measurements import Values
from kernelrank.support import nesting, usercode

Named = dict[str, Any]
Arguments = tuple[tuple[str, Any], ...]
# Besides what a step returns: the tensors that it puts into its inputs' objects, and the model's own that it changes.
RESULT, REBOUND, STATE, GRADIENTS = "out", "after", "model_state", "gradients"
WEIGHTS_SEED, UPSTREAM_SEED = 0, 1 << 32
COMPILED = (
    "load() returns a compiled module, whose sites cannot be seen or replaced. Return the plain module, and add a "
    "variant with `reference: compiled`."
)


def tensors_in(named: Named) -> Named:
    return {name: each for name, each in nesting.flattened(named, torch.is_tensor).items() if torch.is_tensor(each)}


def outlined(name: str, value: Any, tensors: Named) -> Any:
    """The outline of a value, whose tensors are added to `tensors`."""
    return nesting.split(name, value, lambda each: nesting.holds(each, torch.is_tensor), torch.is_tensor, tensors)


def is_broadcast(tensor: Any) -> bool:
    """Such a tensor cannot be written to."""
    return any(not step and length > 1 for step, length in zip(tensor.stride(), tensor.shape, strict=True))


def objects_in(named: Named) -> Named:
    """The values that have a life of their own, such as a cache, and that a call may fill or hand back."""
    plain = (torch.Tensor, bool, int, float, str, type(None), torch.dtype, torch.device)

    def is_object(value: Any) -> bool:
        return any(map(is_object, value)) if isinstance(value, tuple) else not isinstance(value, plain)

    return {name: value for name, value in named.items() if is_object(value)}


def rebound(objects: Named, before: Named) -> Named:
    """The tensors that these objects hold now, and did not hold before."""
    return {name: each for name, each in tensors_in(objects).items() if each is not before.get(name)}


def stripped(result: Any, objects: Named, mark: Callable[[str], Any] = lambda _: None) -> Any:
    """A result as containers of tensors. An input's object in it is replaced by its mark."""
    for name in (name for name, each in objects.items() if each is result):
        return mark(name)
    whole = nesting.opened(result, lambda each: torch.is_tensor(each) or any(each is o for o in objects.values()))
    return nesting.mapped_items(whole, lambda item: stripped(item, objects, mark))


def only_tensors(value: Any) -> Any:
    """A stripped result with None in place of all else."""
    if torch.is_tensor(value) or not nesting.holds(value, torch.is_tensor):
        return value if torch.is_tensor(value) else None
    return nesting.plain(nesting.mapped_items(value, only_tensors))


def asking(function: Callable[..., Any], size: Values, names: Named) -> Callable[[], Any]:
    return usercode.bind(function, naming.with_torch_dtypes(function, size) | names)


class Model:
    def __init__(self, path: str, size: Values, device: Any) -> None:
        """`size` has what `load` asks for. Random weights are the same in every process."""
        self.file, self.device = usercode.load(path), device

        def load(_: Any) -> Any:
            torch.manual_seed(WEIGHTS_SEED)
            return asking(self.file.load, size, {"device": device})()

        with torch.random.fork_rng(devices=[device] * (device.type != "cpu")):
            self.module = _from_disk_first(lambda: made_on(device, load))
        if not isinstance(self.module, torch.nn.Module):
            raise TypeError(f"load() must return a torch.nn.Module, and returned {type(self.module).__name__}")
        if hasattr(self.module, "_orig_mod") or isinstance(self.module, torch.jit.ScriptModule):
            raise TypeError(COMPILED)
        if any(each.is_inference() for each in self.module.parameters()):  # such weights cannot be shaken or watched
            self.module = copy.deepcopy(self.module)
        self.module.to(device)
        torch.cuda.empty_cache()  # of weights that were made in a wider type
        self._state = {name: (holder, key, holder[key]) for name, holder, key in self._holdings()}
        self._starts = {name: each.detach().clone() for name, each in self.state().items()}
        self._patch: Any = None
        self._upstream: dict[str, Any] = {}

    def _holdings(self) -> Iterator[tuple[str, Any, str]]:
        for path, module in self.module.named_modules():
            for holder in (module._buffers, vars(module)):
                keys = [key for key, each in holder.items() if torch.is_tensor(each) or type(each) is int]
                yield from ((f"{path}.{key}".lstrip("."), holder, key) for key in keys)

    def state(self) -> Named:
        """Its buffers, and the tensors that are plain attributes."""
        return {name: held[key] for name, (held, key, was) in self._state.items() if torch.is_tensor(was)}

    @property
    def weight_bytes(self) -> int:
        return sum(each.nbytes for each in (*self.module.parameters(), *self.module.buffers()))

    def changed_state(self) -> list[str]:
        now = self.state()
        return [n for n, was in self._starts.items() if was.shape != now[n].shape or not _is_same(was, now[n])]

    def restore(self) -> None:
        with torch.no_grad():
            for name, (holder, key, value) in self._state.items():
                holder[key] = value
                if name in self._starts and not is_broadcast(value):
                    value.copy_(self._starts[name])

    def use(self, patch: Any) -> None:
        """Variants that share a process share the weights, and each has its own winners in place only in its turn."""
        if patch is not self._patch:
            if self._patch:
                self._patch.undo()
            if patch:
                patch.install()
            self._patch = patch

    def inputs(self, size: Values, names: Named) -> Named:
        made = asking(self.file.inputs, size, names | {"model": self.module, "device": self.device, "xp": torch})()
        if not isinstance(made, dict) and not hasattr(made, "keys"):
            raise TypeError("it must return a dict of names and tensors")
        return dict(made)

    def stepper(self, size: Values, compiled: bool = False) -> Callable[..., Any]:
        """A function of the inputs."""
        step = getattr(self.file, "step", None)
        if step is None:
            return torch.compile(self.module) if compiled else self.module  # type: ignore[no-any-return]
        first, *_ = inspect.signature(step).parameters
        settled = naming.with_torch_dtypes(step, size) | {first: self.module}
        call, asked = torch.compile(step) if compiled else step, functools.cache(functools.partial(naming.asked, step))
        return lambda **inputs: call(**{name: (settled | inputs)[name] for name in asked((*settled, *inputs))})

    def leaves(self, inputs: Named, trained: Sequence[str]) -> Named:
        """By the name of its gradient, each trained tensor: an input, `parameters`, or a glob of their names."""
        parameters = {name: each for name, each in self.module.named_parameters() if each.requires_grad}
        found: Named = {}
        for name in trained:
            matches = [each for each in parameters if name == PARAMETERS or fnmatch.fnmatchcase(each, name)]
            if torch.is_tensor(inputs.get(name)):
                found[name] = inputs[name].requires_grad_()
            elif not matches:
                raise ValueError(f"`gradients` names {name!r}, which is no input, no parameter and not `{PARAMETERS}`")
            found |= {each: parameters[each] for each in matches}
        return found

    def outputs(self, step: Callable[..., Any], inputs: Named, trained: Sequence[str], state: Sequence[str]) -> Named:
        """Of one step, but for the inputs that it changes in place. `state` are the model's tensors that count."""
        objects, leaves = objects_in(inputs), self.leaves(inputs, trained) if trained else {}
        before = tensors_in(objects)
        with torch.set_grad_enabled(bool(trained)):
            result = only_tensors(stripped(step(**inputs), objects))
        now = self.state() if state else {}
        outputs = {RESULT: result, REBOUND: rebound(objects, before), STATE: {name: now[name] for name in state}}
        if trained:  # autograd's graph would tie the parameters to this run's stream
            outputs |= {GRADIENTS: self._gradients(result, leaves), RESULT: _detached(result)}
        return {name: each for name, each in outputs.items() if torch.is_tensor(each) or each}

    def _gradients(self, result: Any, leaves: Named) -> Named:
        """Of its loss, if it returns one number, and else of a fixed random sum of all that it returns."""
        ends = {name: each for name, each in tensors_in({RESULT: result}).items() if each.requires_grad}
        ends = {name: each for name, each in ends.items() if each.ndim == 0} or ends
        if not ends:
            raise ValueError("autograd finds no way from what the step returns to anything in `gradients`")
        for name, end in ends.items():
            if (key := f"{name} {end.shape}") not in self._upstream:
                rng = torch.Generator().manual_seed(UPSTREAM_SEED)
                self._upstream[key] = (torch.randn(end.shape, generator=rng) if end.ndim else torch.ones(())).to(end)
        upstream = [self._upstream[f"{name} {end.shape}"] for name, end in ends.items()]
        found = torch.autograd.grad(list(ends.values()), list(leaves.values()), upstream, allow_unused=True)
        return {name: each for name, each in zip(leaves, found, strict=True) if each is not None}


def _detached(result: Any) -> Any:
    if result is None or torch.is_tensor(result):
        return result if result is None else result.detach()
    return nesting.mapped_items(result, _detached)


def _from_disk_first(load: Callable[[], Any]) -> Any:
    """Hugging Face asks its server even for a model that is on disk, and no result that used the network is reused."""
    with contextlib.suppress(ImportError, OSError), mock.patch("huggingface_hub.constants.HF_HUB_OFFLINE", True):
        return load()
    return load()


def _is_same(first: Any, second: Any) -> bool:
    return bool(((first == second) | ((first != first) & (second != second))).all())


def load_arguments(path: str, size: Values) -> Arguments:
    """Sizes that `load` does not tell apart share one model."""
    load = getattr(usercode.load(path), "load", None)
    if not callable(load):
        raise TypeError("a model's file must define load(), which returns the module")
    return tuple((name, size[name]) for name in naming.asked(load, size))


def loaded(path: str, size: Values, device: Any) -> Model:
    return _loaded(path, load_arguments(path, size), torch.device(device))


@functools.lru_cache(1)
def _loaded(path: str, size: Arguments, device: Any) -> Model:
    return Model(path, dict(size), device)
