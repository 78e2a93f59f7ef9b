"""problem.py's functions, turned into cases: inputs and what must come out of them."""

import contextlib
import dataclasses
import pickle
from collections.abc import Collection, Iterator, Mapping
from types import ModuleType
from typing import Any

import numpy as np

from kernelrank.formats.measurements import ArraySpec, Shapes, Values, Work
from kernelrank.measure import usercode
from kernelrank.measure.checking.limits import Expected
from kernelrank.measure.checking.tensors import Tensor, adopt, array_module, is_array
from kernelrank.measure.checking.workspace import Terms
from kernelrank.support import dtypes
from kernelrank.support.errors import KernelrankError

PRECISIONS = ("float64", "float32", "tf32", "float16", "bfloat16", "fp8", "int8")
# An element's movement is the largest of this many random draws, so that it is almost never small by chance.
MAX_NUDGES = 12


class Case:
    """One size with one draw of inputs, on the GPU if `gpu`. A mistake in problem.py stops the run."""

    def __init__(
        self, problem: str | ModuleType, size: Values, seed: int, gpu: bool, given: Mapping[str, Any] | None = None
    ) -> None:
        """`given` are inputs of another case, which take the place of this one's."""
        self.path = problem if isinstance(problem, str) else problem.__name__
        self.size, self.seed, self.gpu = size, seed, gpu
        self._nudges: dict[float, int] = {}
        self.yardsticks: dict[str, dict[str, float]] = {}  # variant -> output -> its error
        with self._blamed("loading it"):
            self._module = usercode.load(problem) if isinstance(problem, str) else problem
        with self._blamed("inputs()"):
            made = self._call("inputs", {}, {})
            if not isinstance(made, Mapping):
                raise TypeError("it must return a dict of names and arrays")
            drawn = {name: adopt(value).to(gpu) if is_array(value) else value for name, value in made.items()}
            self.inputs, self.scalars = _split(drawn | dict(given or {}))
        with self._blamed("reference()"):
            copies = {name: tensor.copy() for name, tensor in self.inputs.items()}
            references = self._reference(copies)
        with self._blamed("outputs()"):
            declared = self._call("outputs", self.inputs, self.scalars) if hasattr(self._module, "outputs") else {}
            for name in declared.keys() - references.keys():
                raise ValueError(f"reference() returns no {name!r}, only {', '.join(references)}")
            self._declared = {
                name for name, given in declared.items() if not isinstance(given, Mapping) or "dtype" in given
            }
            self.outputs = [self._output(name, values, declared.get(name, {})) for name, values in references.items()]
        self.expected = {
            spec.name: Expected(spec.name, references[spec.name], dtypes.resolve(spec.dtype), tuple(spec.shape))
            for spec in self.outputs
        }

    def select(self, names: Collection[str]) -> dict[str, Any]:
        return {name: value for name, value in (self.scalars | self.inputs).items() if name in names}

    def contents(self, instead: Mapping[str, Any]) -> tuple[dict[str, Tensor], Terms]:
        """What a workspace is loaded with."""
        inputs, scalars = _split(self.scalars | self.inputs | dict(instead))
        outputs = [
            dataclasses.replace(spec, shape=list(inputs[spec.start].data.shape)) if spec.start in inputs else spec
            for spec in self.outputs
        ]
        return inputs, Terms(self.seed, scalars, list(inputs), outputs)

    @property
    def can_be_sent(self) -> bool:
        """To another process, which has not loaded problem.py."""
        try:
            return usercode.MODULE_PREFIX.encode() not in pickle.dumps(self.scalars)
        except (pickle.PicklingError, TypeError, AttributeError):
            return False

    def hints(self, message: str) -> list[str]:
        """What about the problem itself may have caused a variant's failure."""
        floats = {tensor.dtype.name for tensor in self.inputs.values() if dtypes.is_float(tensor.dtype)}
        wide = [spec.name for spec in self.outputs if spec.dtype == "float64" and spec.name not in self._declared]
        hints = [
            f"The input {name} is not contiguous: inputs() gives it strides of {list(tensor.layout)} bytes."
            for name, tensor in self.inputs.items()
            if tensor.layout and "elements are wrong" in message
        ]
        if wide and floats and not floats & {"float64", "complex128"} and "float64" in message:
            hints.append(
                f"The cause may be the reference: it makes {wide[0]} float64 from {min(floats)} inputs, "
                f"as a NumPy scalar such as np.sqrt(2) does. If that is an accident, return "
                f'{{"{wide[0]}": {{"dtype": "{min(floats)}"}}}} from outputs() in {self.path}.'
            )
        return hints

    @property
    def has_check(self) -> bool:
        return hasattr(self._module, "check")

    def objection(self, got: dict[str, Tensor]) -> str | None:
        """What the problem's own check() has against these outputs."""
        try:
            answer = self._check(got)
        except Exception as error:
            with self._blamed("check()"):  # it may fail on a wrong result, but never on the reference's
                self._check({name: expected.values for name, expected in self.expected.items()})
            return usercode.explain(error)[1]
        with self._blamed("check()"):
            if not isinstance(answer, str | None):
                raise TypeError(f"it must return None, or the reason for a failure, and returned {answer!r:.60}")
        return answer

    def _check(self, got: dict[str, Tensor]) -> Any:
        gpu = self.gpu and "xp" in usercode.wanted_names(self._module.check)
        expected = {name: each.values for name, each in self.expected.items()}
        sides = {
            side: {
                name: tensor.to(gpu).copy().typed().reshape(self.expected[name].shape)
                for name, tensor in tensors.items()
            }
            for side, tensors in (("got", got), ("expected", expected))
        }
        return self._call("check", {name: tensor.copy() for name, tensor in self.inputs.items()}, self.scalars | sides)

    def shapes(self) -> Shapes:
        with self._blamed("work()"):
            work = dict(self._call("work", self.inputs, self.scalars)) if hasattr(self._module, "work") else {}
            precision = work.pop("precision", "float32")
            if work.keys() - {"bytes", "flops", "items"} or precision not in PRECISIONS:
                raise ValueError(f"it may give bytes, flops, items and a precision ({', '.join(PRECISIONS)})")
            amounts = {name: float(amount) for name, amount in work.items()}
        inputs = [ArraySpec(name, list(tensor.data.shape), tensor.dtype.name) for name, tensor in self.inputs.items()]
        return Shapes(inputs, self.outputs, Work(precision=precision, **amounts), list(self.scalars))

    def nudge(self, amount: float) -> bool:
        """Run the reference on inputs that are off by about `amount`, and note how far each output element moves."""
        count = self._nudges[amount] = self._nudges.get(amount, 0) + 1
        if count > MAX_NUDGES:
            return False
        floats = [name for name, tensor in self.inputs.items() if dtypes.is_float(tensor.dtype)]
        xp = array_module(self.gpu)
        rng = xp.random.default_rng(count)
        nudged = {name: tensor.copy() for name, tensor in self.inputs.items()}
        for name in floats:
            values = self.inputs[name].numbers()
            values = values * (1 + amount * rng.standard_normal(values.size))
            nudged[name] = adopt(values.reshape(self.inputs[name].data.shape))
        try:
            moved = self._reference(nudged) if floats else {}
        except MemoryError:  # the tolerance must not depend on how full the card is
            raise
        except Exception:  # it may insist on the inputs' exact values or dtypes
            moved = {}
        for name, expected in self.expected.items():
            if not dtypes.is_float(expected.dtype) or expected.share_and_nudge[1] != amount:
                continue
            if name in moved and moved[name].data.size == expected.values.data.size:
                distance = xp.abs(moved[name].numbers() - expected.values.numbers())
                expected.movement = xp.fmin(xp.fmax(distance, expected.movement), expected.most_movement)
            else:
                expected.movement = amount * expected.scale
        if not moved:
            self._nudges[amount] = MAX_NUDGES
        return True

    def _call(self, name: str, arrays: dict[str, Tensor], scalars: dict[str, Any]) -> Any:
        """A function that asks for `xp` works on the GPU where there is one; any other gets NumPy."""
        function = getattr(self._module, name, None)
        if not callable(function):
            raise TypeError("the file does not define this function")
        wanted = usercode.wanted_names(function)
        gpu = self.gpu and "xp" in wanted
        xp = array_module(gpu)
        needed = arrays if wanted - {*arrays, *scalars, *self.size, "xp", "rng"} else wanted & arrays.keys()
        available = {key: arrays[key].to(gpu).typed() for key in needed}
        rng = {"rng": xp.random.default_rng(self.seed)} if name == "inputs" else {}
        return usercode.bind(function, self.size | scalars | available | rng | ({"xp": xp} if "xp" in wanted else {}))()

    def _reference(self, inputs: dict[str, Tensor]) -> dict[str, Tensor]:
        result = self._call("reference", inputs, self.scalars)
        if not isinstance(result, Mapping) or not result:
            raise TypeError('it must return a dict of names and arrays, such as {"out": ...}')
        return {name: adopt(value).to(self.gpu) for name, value in result.items()}

    def _output(self, name: str, reference: Tensor, declared: Any) -> ArraySpec:
        fields = ("shape", "dtype", "start")
        given = dict(declared) if isinstance(declared, Mapping) else dict(zip(fields, declared, strict=False))
        if given.keys() - set(fields):
            raise ValueError(f"{name!r} may have {', '.join(fields)}, but has {', '.join(given)}")
        start = given.get("start", name if name in self.inputs else "poison")
        if start not in ("poison", "zero", *self.inputs):
            raise ValueError(f'the start of {name!r} must be "poison", "zero" or an input ({", ".join(self.inputs)})')
        model = self.inputs.get(start, reference)
        shape = [int(length) for length in np.atleast_1d(given.get("shape", model.data.shape))]
        dtype = dtypes.resolve(given.get("dtype", model.dtype))
        if np.prod(shape) != reference.data.size:
            raise ValueError(f"{name!r} has shape {shape}, but reference() gives {list(reference.data.shape)}")
        if start in self.inputs and (tuple(shape), dtype) != (model.data.shape, model.dtype):
            raise ValueError(f"{name!r} starts as the input {start!r}, so it needs that shape and dtype")
        return ArraySpec(name, shape, dtype.name, start)

    @contextlib.contextmanager
    def _blamed(self, doing: str) -> Iterator[None]:
        try:
            yield
        except KernelrankError:
            raise
        except (Exception, SystemExit) as error:
            message = usercode.explain(error)[1]
            where = "" if message.startswith(f"{self.path}:") else f"{self.path}: "
            size = ", ".join(f"{name}={value}" for name, value in self.size.items())
            raise KernelrankError(f"{where}{message} (in {doing}, with {size or 'no sizes'})") from None


def _split(values: dict[str, Any]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    arrays = {name: value for name, value in values.items() if isinstance(value, Tensor)}
    return arrays, {name: value for name, value in values.items() if name not in arrays}
