"""problem.py's functions, turned into cases: inputs and what must come out of them."""

import contextlib
import copy
import dataclasses
import pickle
from collections.abc import Callable, Collection, Iterator, Mapping
from typing import Any

import numpy as np

from kernelrank.checking.callers import Caller
from kernelrank.checking.limits import Expected
from kernelrank.checking.reruns import Reruns
from kernelrank.checking.tensors import Tensor, adopt, flat_inputs, is_array
from kernelrank.checking.workspace import Terms
from kernelrank.formats.measurements import ArraySpec, Shapes, Values, Work
from kernelrank.support import dtypes, nesting, usercode
from kernelrank.support.errors import KernelrankError, NoRoomError, ProblemError

PRECISIONS = ("float64", "float32", "tf32", "float16", "bfloat16", "fp8", "int8")
# Timing and profiling draw inputs that are unlike the two of the check.
CHECK_SEEDS, TIMING_SEED = (0, 1), 2


class Case:
    """One size with one draw of inputs."""

    def __init__(self, path: str, load: Callable[[], Caller], size: Values, given: Mapping[str, Any]) -> None:
        """`load` gives the problem at this size and seed. `given` are another case's inputs, in place of its own."""
        self.path, self.size = path, size
        with self._blamed("loading it"):
            caller = self._caller = load()
        self.seed, self.device = caller.seed, caller.device
        with self._blamed("inputs()"):
            made = caller.call("inputs", {}, {})
            if not isinstance(made, Mapping):
                raise TypeError("it must return a dict of names and arrays")
            flat, caller.nests = flat_inputs(made)
            drawn = {name: adopt(value).to(self.device) if is_array(value) else value for name, value in flat.items()}
            self.inputs, self.scalars = _split(drawn | {name: value for name, value in given.items() if name in drawn})
        self._declare()
        with self._blamed("reference()"):
            upstream = caller.upstream(self.inputs, self.scalars, self._dtypes)
            self.inputs |= {name: given.get(name, tensor) for name, tensor in upstream.items()}
        self.upstream = list(upstream)  # the inputs that are the outputs' gradients
        self._expect()

    def _declare(self) -> None:
        with self._blamed("outputs()"):
            listed = self._caller.call("outputs", self.inputs, self.scalars) if self._caller.has("outputs") else {}
            self._declared = {name: _fields(name, fields) for name, fields in listed.items()}
            self._dtypes = {name: fields["dtype"] for name, fields in self._declared.items() if "dtype" in fields}

    def _expect(self) -> None:
        self.yardsticks: dict[str, dict[str, float]] = {}  # variant -> output -> its error
        self.overruled: dict[str, str] = {}  # variant -> what a public format's check has against it
        self.distribution: Any = None  # of its random outputs, once that has been drawn
        with self._blamed("reference()"):
            references = self._caller.reference(self.inputs, self.scalars)
            self.results, self.is_bare = dict(self._caller.results), self._caller.is_bare
            coarse = self._caller.coarse(self.inputs, self.scalars, references)
        with self._blamed("outputs()"):
            for name in self._declared.keys() - references.keys() - self.results.keys():
                raise ValueError(f"reference() returns no {name!r}, only {', '.join(self.results)}")
            self.outputs = [self._output(name, reference) for name, reference in references.items()]
        self.expected = {
            spec.name: Expected(
                spec.name,
                references[spec.name],
                dtypes.resolve(spec.dtype),
                tuple(spec.shape),
                computed_in=coarse.get(spec.name),
            )
            for spec in self.outputs
        }
        self.reruns = Reruns(self._caller, self.inputs, self.scalars, self.expected)

    def changed(self, instead: Mapping[str, Any]) -> "Case":
        """The same draw, with other values for some inputs."""
        case = copy.copy(self)
        case.inputs, case.scalars = _split(self.scalars | self.inputs | dict(instead))
        case._declare()
        case._expect()
        case.reruns.random = set(self.random)
        return case

    @property
    def names(self) -> set[str]:
        """Of its inputs, as functions ask for them."""
        return {*nesting.roots(self.inputs), *self.scalars}

    def select(self, names: Collection[str]) -> dict[str, Any]:
        return {name: value for name, value in (self.scalars | self.inputs).items() if nesting.root(name) in names}

    def neutral_parameters(self) -> dict[str, tuple[float, int]]:
        return self._caller.neutral_parameters()

    def contents(self, instead: Mapping[str, Any]) -> tuple[dict[str, Tensor], Terms]:
        """What a workspace is loaded with."""
        inputs, scalars = _split(self.scalars | self.inputs | dict(instead))
        outputs = [
            dataclasses.replace(spec, shape=list(inputs[spec.start].data.shape)) if spec.start in inputs else spec
            for spec in self.outputs
        ]
        caller = self._caller
        return inputs, Terms(self.seed, scalars, list(inputs), outputs, caller.writable, caller.nests, self.results)

    @property
    def can_be_sent(self) -> bool:
        """Whether its scalars can be unpickled in another process, which has not loaded problem.py."""
        try:
            return usercode.MODULE_PREFIX.encode() not in pickle.dumps((self.scalars, self._caller.nests))
        except (pickle.PicklingError, TypeError, AttributeError):
            return False

    def hints(self, message: str) -> list[str]:
        """What about the problem itself may have caused a variant's failure."""
        floats = {tensor.dtype.name for tensor in self.inputs.values() if dtypes.is_float(tensor.dtype)}
        wide = [spec.name for spec in self.outputs if spec.dtype == "float64" and spec.name not in self._dtypes]
        hints = [
            f"The input {name} is not contiguous: inputs() gives it strides of {list(tensor.layout)} bytes."
            for name, tensor in self.inputs.items()
            if tensor.layout and "elements are wrong" in message
        ]
        if wide and self.is_editable and floats and not floats & {"float64", "complex128"} and "float64" in message:
            hints.append(
                f"The cause may be the reference: it makes {wide[0]} float64 from {min(floats)} inputs, "
                f"as a NumPy scalar such as np.sqrt(2) does. If that is an accident, return "
                f'{{"{wide[0]}": {{"dtype": "{min(floats)}"}}}} from outputs() in {self.path}.'
            )
        return hints

    @property
    def is_editable(self) -> bool:
        """Whether it is a problem.py of the user's own."""
        return self.path.endswith(".py") and not self.authority

    @property
    def several_answers(self) -> str:
        """The way to allow them, if there is one."""
        way = "give problem.py a check()" if self.is_editable else "" if self.authority else "give bench() a `check=`"
        return way and f"If several answers are right, as with ties, {way}."

    @property
    def has_check(self) -> bool:
        """Whether the problem's own check takes the place of the comparison by element."""
        return not self._caller.by_element

    @property
    def authority(self) -> str:
        return self._caller.authority

    def objection(self, got: dict[str, Tensor]) -> str | None:
        """What the problem's own check() has against these outputs."""
        try:
            answer = self._check(got)
        except Exception as error:
            with self._blamed("check()"):  # it may fail on a wrong result, but never on the reference's
                if usercode.is_out_of_memory(error):
                    raise
                self._check({name: expected.values for name, expected in self.expected.items()})
            return usercode.explain(error)[1]
        with self._blamed("check()"):
            if not isinstance(answer, str | None):
                raise TypeError(f"it must return None, or the reason for a failure, and returned {answer!r:.60}")
        return answer

    def _check(self, got: dict[str, Tensor]) -> Any:
        def presented(name: str, tensor: Tensor) -> Any:
            array = self._caller.present("check", Tensor(tensor.data, tensor.dtype), True)
            return array.reshape(self.expected[name].shape)

        expected = {name: each.values for name, each in self.expected.items()}
        sides = {
            side: nesting.assembled(self.results, {name: presented(name, each) for name, each in tensors.items()})
            for side, tensors in (("got", got), ("expected", expected))
        }
        return self._caller.call("check", self.inputs, self.scalars | sides, copied=True)

    def shapes(self) -> Shapes:
        with self._blamed("work()"):
            work = dict(self._caller.call("work", self.inputs, self.scalars)) if self._caller.has("work") else {}
            precision = work.pop("precision", "float32")
            if work.keys() - {"bytes", "flops", "items"} or precision not in PRECISIONS:
                raise ValueError(f"it may give bytes, flops, items and a precision ({', '.join(PRECISIONS)})")
            amounts = {name: float(amount) for name, amount in work.items()}
        inputs = [ArraySpec(name, list(tensor.data.shape), tensor.dtype.name) for name, tensor in self.inputs.items()]
        return Shapes(inputs, self.outputs, Work(precision=precision, **amounts), list(self.scalars))

    def again(self) -> dict[str, Tensor]:
        with self._blamed("reference()"):
            return self._caller.reference(self.inputs, self.scalars)

    @property
    def random(self) -> set[str]:
        return self.reruns.random

    def _output(self, name: str, reference: Tensor) -> ArraySpec:
        """What outputs() says of a container holds for each array in it."""
        given = self._declared.get(name) or self._declared.get(nesting.root(name), {})
        start = given.get("start", name if name in self.inputs else "poison")
        start += name.removeprefix(nesting.root(name)) if start in self._caller.nests else ""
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
            kind = NoRoomError if usercode.is_out_of_memory(error) else ProblemError
            raise kind(f"{where}{message} (in {doing}, with {size or 'no sizes'})") from None


def _fields(name: str, declared: Any) -> dict[str, Any]:
    """The shape, dtype and start that outputs() gives for one output, as a mapping or as a tuple."""
    fields = ("shape", "dtype", "start")
    given = dict(declared) if isinstance(declared, Mapping) else dict(zip(fields, declared, strict=False))
    if given.keys() - set(fields):
        raise ValueError(f"{name!r} may have {', '.join(fields)}, but has {', '.join(given)}")
    return given


def _split(named: dict[str, Any]) -> tuple[dict[str, Tensor], dict[str, Any]]:
    arrays = {name: value for name, value in named.items() if isinstance(value, Tensor)}
    return arrays, {name: value for name, value in named.items() if name not in arrays}
