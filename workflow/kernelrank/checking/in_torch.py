"""Calling the functions of a problem.py that works on torch's tensors, and differentiating its reference."""

import contextlib
import functools
import math
import random
import weakref
from collections.abc import Callable, Iterable, Iterator, Mapping
from typing import Any

import numpy as np
import torch

from kernelrank.checking import mixed_precision
from kernelrank.checking.callers import Arrays, Caller
from kernelrank.checking.limits import TF32
from kernelrank.checking.tensors import Tensor, adopt
from kernelrank.config.variant import Dialect
from kernelrank.device.base import Device
from kernelrank.dispatch.naming import with_torch_dtypes
from kernelrank.dispatch.table import gradient_of
from kernelrank.formats.measurements import Values
from kernelrank.support import dtypes, nesting, usercode

# TF32 moves a result by some 3e-4 of its size, and another order of summation by a hundredth of that.
TF32_SHARE = 3e-5
# The outputs' gradients are drawn from another stream of numbers than the inputs, or the two would be equal.
UPSTREAM_SEEDS, WEIGHT_SEEDS = 1 << 32, 2 << 32
# Weights are worked on in pieces of about so many elements, since that takes several arrays of float32.
PIECE = 1 << 24

# By problem and size.
_coarse: "weakref.WeakKeyDictionary[Any, dict[str, dict[str, str]]]" = weakref.WeakKeyDictionary()


class Generator(torch.Generator):  # type: ignore[misc]
    """`rng` serves as torch's `generator=`, and also has the methods that it has in any other problem."""

    numbers: np.random.Generator

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("numbers"), name)


class _Narrow(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    def __init__(self, widest: Any) -> None:
        super().__init__()
        self._widest = widest

    def _narrowed(self, value: Any) -> Any:
        is_wider = isinstance(value, torch.dtype) and value.is_floating_point and value.itemsize > self._widest.itemsize
        return self._widest if is_wider else value

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        if cast := {torch.Tensor.float: torch.float32, torch.Tensor.double: torch.float64}.get(function):
            function, arguments = torch.Tensor.to, (*arguments, cast)
        options = {name: self._narrowed(value) for name, value in (options or {}).items()}
        return function(*map(self._narrowed, arguments), **options)


class HostFirst(torch.overrides.TorchFunctionMode):  # type: ignore[misc]
    """torch refuses a bad probability with an exception on the host, and on a GPU by ending the context."""

    ASSERTING = ("multinomial", "binary_cross_entropy", "bernoulli", "bernoulli_", "poisson")

    def __torch_function__(self, function: Any, _: Any, arguments: Any = (), options: Any = None) -> Any:
        if getattr(function, "__name__", "") in self.ASSERTING:
            on_host = [each.detach().cpu().float() if isinstance(each, torch.Tensor) else each for each in arguments]
            function(*on_host, **{key: each for key, each in (options or {}).items() if isinstance(each, int | str)})
        return function(*arguments, **(options or {}))


class TorchCaller(Caller):
    def __init__(self, module: Any, size: Values, seed: int, device: Device, dialect: Dialect) -> None:
        super().__init__(module, size, seed, device)
        self.dialect = dialect
        self.torch_device = torch.device(device.name if getattr(torch, device.name).is_available() else "cpu")
        self.weights: Callable[[], Iterable[Any]] = tuple  # those that the reference holds itself
        self._autocasts = set[Any]()  # the dtypes, in the reference's last run

    def _float_weights(self) -> list[Any]:
        return [each.data for each in self.weights() if each.is_floating_point() and each.numel()]

    def weights_size(self) -> float:
        def squares(weight: Any) -> float:
            return sum(float(each.float().square().sum()) for each in _pieces(weight))

        return max((math.sqrt(squares(each) / each.numel()) for each in self._float_weights()), default=0.0)

    def _free_bytes(self) -> int:
        self.device.make_room()
        return self.device.free_and_total_bytes()[0]

    @contextlib.contextmanager
    def weights_moved(self, amount: float, seed: int) -> Iterator[None]:
        """The true ones wait on the host, if they would take half of what the device has free."""
        rng, weights = torch.Generator(self.torch_device).manual_seed(WEIGHT_SEEDS + seed), self._float_weights()
        is_short = bool(weights) and self._free_bytes() < 2 * sum(each.nbytes for each in weights)
        with contextlib.ExitStack() as stack:
            for piece in (each for weight in weights for each in _pieces(weight)):
                stack.callback(piece.copy_, piece.to("cpu" if is_short else piece.device, copy=True))
                noise = torch.randn(piece.shape, generator=rng, device=self.torch_device).to(piece.device)
                piece.copy_(piece * (1 + max(amount, torch.finfo(piece.dtype).eps) * noise))
            yield

    def call(self, name: str, arrays: Arrays, others: dict[str, Any], copied: bool = False) -> Any:
        if name == "inputs":
            return made_on(self.torch_device, lambda device: self.invoke("inputs", self.seeded(device)))
        tensors = {key: self.present(name, each, copied) for key, each in arrays.items()}
        return self.invoke(name, others | nesting.assembled(self.nests, tensors))

    def seeded(self, device: Any) -> dict[str, Any]:
        """Seed the global generators, and give what inputs() may ask for to draw from."""
        random.seed(self.seed)
        np.random.seed(self.seed)
        torch.manual_seed(self.seed)
        rng = Generator(device)
        rng.manual_seed(self.seed)
        rng.numbers = np.random.default_rng(self.seed)
        return {name: value for name, value in {"rng": rng, "seed": self.seed}.items() if name not in self.size}

    def invoke(self, name: str, names: dict[str, Any]) -> Any:
        function = self.function(name)
        own = {
            key: value
            for key, value in {"xp": torch, "device": self.torch_device}.items()
            if key in usercode.wanted_names(function)
        }
        return usercode.bind(function, own | with_torch_dtypes(function, self.size) | names)()

    def present(self, name: str, tensor: Tensor, copied: bool) -> Any:
        """A copy has the strides that the input came with, unless its elements overlap."""
        view = tensor.as_torch().to(self.torch_device)
        if copied and tensor.layout and min(tensor.layout) > 0:
            strides = [step // tensor.dtype.itemsize for step in tensor.layout]
            return torch.empty_strided(view.shape, strides, dtype=view.dtype, device=self.torch_device).copy_(view)
        return view.clone() if copied else view

    def _forward(self, inputs: Arrays, scalars: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The reference's own copies of the inputs, and its outputs."""
        tensors = {name: self.present("reference", tensor, copied=True) for name, tensor in inputs.items()}
        for name in self.dialect.gradients:
            if name not in tensors or not dtypes.is_float(inputs[name].dtype):
                floats = [each for each, tensor in inputs.items() if dtypes.is_float(tensor.dtype)]
                raise ValueError(
                    f"`gradients` names {name!r}, but the inputs that can have one are: {', '.join(floats)}"
                )
            tensors[name].requires_grad_()
        with (
            torch.set_grad_enabled(bool(self.dialect.gradients) or torch.is_grad_enabled()),
            _Narrow(_torch_dtype(self.widest)) if self.widest else contextlib.nullcontext(),
        ):
            return tensors, self.flat(self.invoke("reference", scalars | nesting.assembled(self.nests, tensors)))

    def reference(self, inputs: Arrays, scalars: dict[str, Any]) -> Arrays:
        before = self._generators()
        with mixed_precision.autocasts() as self._autocasts:
            tensors, outputs = self._forward(inputs, scalars)
        # On a GPU, the order of atomic operations also differs from run to run, and no variant need follow that.
        self.may_be_random = self.torch_device.type == "cpu" or not all(map(torch.equal, before, self._generators()))
        self.note_changes(inputs, tensors)
        if wanted := self.dialect.gradients:
            pairs = [(y, tensors[gradient_of(name)].to(y.dtype)) for name, y in _differentiable(outputs).items()]
            ends, upstream = zip(*pairs, strict=True)
            gradients = torch.autograd.grad(ends, [tensors[name] for name in wanted], upstream, allow_unused=True)
            for name, gradient in zip(wanted, gradients, strict=True):
                if gradient is None:
                    raise ValueError(f"autograd finds no way from its outputs to {name}")
                outputs[gradient_of(name)] = gradient
                self.results[gradient_of(name)] = nesting.Slot(gradient_of(name))
        references = self.adopted(outputs)
        del tensors, outputs
        self.device.make_room()
        return references

    def _generators(self) -> list[Any]:
        return [each.get_rng_state() for each in (torch, *[torch.cuda] * (self.torch_device.type == "cuda"))]

    def note_changes(self, inputs: Arrays, copies: dict[str, Any]) -> None:
        """Note which inputs the reference changed. A problem.py has no need to, since it declares them."""

    def upstream(self, inputs: Arrays, scalars: dict[str, Any], dtypes: Mapping[str, Any]) -> Arrays:
        if not self.dialect.gradients:
            return {}
        outputs = _differentiable(self._forward(inputs, scalars)[1])
        for name in {*outputs, *map(gradient_of, (*outputs, *self.dialect.gradients))} & {*inputs, *scalars}:
            raise ValueError(f"with `gradients`, {name!r} names an output or a gradient. Give the input another name.")
        rng = torch.Generator(self.torch_device).manual_seed(self.seed + UPSTREAM_SEEDS)
        return {
            gradient_of(name): adopt(
                torch.randn(y.shape, generator=rng, device=self.torch_device).to(
                    _torch_dtype(dtypes.get(name, y.dtype))
                )
            ).to(self.device)
            for name, y in outputs.items()
        }

    def coarse(self, inputs: Arrays, scalars: dict[str, Any], references: Arrays) -> dict[str, str]:
        """Through autocast, or through TF32, which torch's convolutions use on a GPU by default."""
        names = [name for name, each in references.items() if each.dtype == np.float32]
        known, key = _coarse.setdefault(self.module, {}), str(self.size)
        narrowest = max(self._autocasts, key=lambda each: torch.finfo(each).eps, default=None)
        if key not in known and names and (narrowest or self.torch_device.type == "cuda"):
            known[key] = dict.fromkeys(
                self._moved_by_float32(inputs, scalars, {name: references[name] for name in names}),
                dtypes.resolve(narrowest).name if narrowest else TF32,
            )
        return known.get(key, {})

    def _moved_by_float32(self, inputs: Arrays, scalars: dict[str, Any], references: Arrays) -> list[str]:
        is_autocast = bool(self._autocasts)
        try:
            with mixed_precision.in_float32():
                exact = self.reference(inputs, scalars)
        except Exception as error:
            if not is_autocast or usercode.is_out_of_memory(error):
                raise
            return list(references)  # a kernel in it, such as FlashAttention, takes only 16 bits
        norm = functools.partial(torch.linalg.vector_norm, dtype=torch.float32)
        pairs = {name: (each.as_torch(), exact[name].as_torch()) for name, each in references.items()}
        return [name for name, (a, b) in pairs.items() if a.shape == b.shape and norm(a - b) > TF32_SHARE * norm(b)]

    def nudged(self, inputs: Arrays, amount: float, seed: int) -> Arrays:
        """The inputs with small random errors, in their own dtypes, since torch refuses to mix dtypes."""
        rng, nudged = torch.Generator(self.torch_device).manual_seed(seed), {}
        for name, tensor in inputs.items():
            values = tensor.as_torch().to(self.torch_device)
            noise = torch.randn(values.shape, generator=rng, device=self.torch_device)
            wide = values if values.element_size() >= noise.element_size() else values.float()
            moved = adopt(torch.addcmul(wide, wide, noise.to(wide.dtype), value=amount).to(values.dtype))
            nudged[name] = Tensor(moved.data, moved.dtype, tensor.layout)
        return nudged


def made_on(device: Any, make: Callable[[Any], Any]) -> Any:
    """Its tensors are made on the GPU with no `device=`. Code that then fails, as `.numpy()` does, gets the CPU.

    A lack of memory is no such failure. The CPU draws other numbers, so they would depend on how full the card is.
    """
    if device.type != "cpu":
        try:
            with device:
                return make(device)
        except (RuntimeError, TypeError, ValueError) as error:
            if usercode.is_out_of_memory(error):
                raise
    with torch.device("cpu") as host:
        return make(host)


def _pieces(weight: Any) -> Any:
    return torch.atleast_1d(weight).chunk(math.ceil(weight.numel() / PIECE))


def _differentiable(outputs: dict[str, Any]) -> dict[str, Any]:
    found = {name: value for name, value in outputs.items() if getattr(value, "requires_grad", False)}
    if not found:
        raise ValueError("autograd finds no way from its outputs to the inputs in `gradients`")
    return found


def _torch_dtype(dtype: Any) -> Any:
    return getattr(torch, dtypes.torch_name(dtypes.resolve(dtype)))
