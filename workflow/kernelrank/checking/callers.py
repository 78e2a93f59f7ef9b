"""Calling the functions of a problem.py that works on the arrays of NumPy, or of a device's library."""

import contextlib
from collections.abc import Iterator, Mapping
from typing import Any

import numpy as np

from kernelrank.checking.tensors import Tensor, adopt, is_array
from kernelrank.device import devices
from kernelrank.device.base import Device
from kernelrank.formats.measurements import Values
from kernelrank.support import nesting, usercode
from kernelrank.support.dtypes import DType

Arrays = dict[str, Tensor]
VARIED = "varied parameters"


class Caller:
    """Calls the functions of a problem.py, for one size and seed. Torch problems and public formats subclass it."""

    # The name of a public format whose own check must pass as well.
    authority = ""
    may_be_random = True  # as far as its last run shows
    is_bare = False  # the reference returns its only output, and no dict
    widest: DType | None = None

    def __init__(self, module: Any, size: Values, seed: int, device: Device) -> None:
        self.module, self.size, self.seed, self.device = module, size, seed, device
        self.writable: tuple[str, ...] = ()  # known once the reference has run
        self.nests: dict[str, Any] = {}  # the outlines of the inputs that are containers
        self.results: dict[str, Any] = {}  # of all outputs, once the reference has run

    def has(self, name: str) -> bool:
        return hasattr(self.module, name)

    @property
    def by_element(self) -> bool:
        """Whether outputs are compared with the reference's, element by element."""
        return not self.has("check")

    def function(self, name: str) -> Any:
        if not callable(function := getattr(self.module, name, None)):
            raise TypeError("the file does not define this function")
        return function

    def call(self, name: str, arrays: Arrays, others: dict[str, Any], copied: bool = False) -> Any:
        function = self.function(name)
        wanted = usercode.wanted_names(function)
        takes_all = wanted - {*nesting.roots(arrays), *others, *self.size, "xp", "rng"}
        needed = [key for key in arrays if takes_all or nesting.root(key) in wanted]
        available = nesting.assembled(self.nests, {key: self.present(name, arrays[key], copied) for key in needed})
        xp = self._side(name).xp
        rng = {"rng": xp.random.default_rng(self.seed)} if name == "inputs" else {}
        return usercode.bind(function, self.size | others | available | rng | ({"xp": xp} if "xp" in wanted else {}))()

    def _side(self, name: str) -> Device:
        """A function that asks for `xp` works on the study's device; any other gets NumPy."""
        return self.device if "xp" in usercode.wanted_names(self.function(name)) else devices.HOST

    def present(self, name: str, tensor: Tensor, copied: bool) -> Any:
        """`tensor` as the kind of array that the problem's function of this name works on."""
        moved = tensor.to(self._side(name))
        array = (moved.copy() if copied and moved is tensor else moved).typed()
        return array.view(type=_narrow(type(array), self.widest)) if self.widest else array

    def reference(self, inputs: Arrays, scalars: dict[str, Any]) -> Arrays:
        return self.adopted(self.flat(self.call("reference", inputs, scalars, copied=True)))

    def flat(self, result: Any) -> dict[str, Any]:
        outputs, self.results = nesting.outputs(result, is_array)
        self.is_bare = not isinstance(result, Mapping)
        if not outputs:
            raise TypeError('it must return its outputs, such as {"out": ...}')
        return outputs

    def adopted(self, outputs: Mapping[str, Any]) -> Arrays:
        arrays = {}
        for name, value in outputs.items():
            try:
                arrays[name] = adopt(value).to(self.device)
            except (TypeError, ValueError) as error:
                raise TypeError(f"{name}: {error}") from None
        return arrays

    def neutral_parameters(self) -> dict[str, tuple[float, int]]:
        """The value and the length of a model's that are all ones or zeros. The scalar `VARIED` lists those to vary."""
        return {}

    def weights_size(self) -> float:
        """The largest root mean square among the floats that the reference holds itself, or 0 if it has none."""
        return 0.0

    @contextlib.contextmanager
    def weights_moved(self, amount: float, seed: int) -> Iterator[None]:
        """In the block, those are off by about this share, and by at least one step."""
        yield

    @contextlib.contextmanager
    def narrowed(self, dtype: DType) -> Iterator[None]:
        """In the block, the reference gets this type where it asks for a wider float."""
        self.widest = dtype
        try:
            yield
        finally:
            self.widest = None

    def upstream(self, inputs: Arrays, scalars: dict[str, Any], dtypes: Mapping[str, Any]) -> Arrays:
        """The outputs' gradients, as further inputs. `dtypes` are those that outputs() declares."""
        return {}

    def coarse(self, inputs: Arrays, scalars: dict[str, Any], references: Arrays) -> dict[str, str]:
        """The float32 outputs that the reference has just computed in a narrower type, with that type's name."""
        return {}

    def nudged(self, inputs: Arrays, amount: float, seed: int) -> Arrays:
        """Float inputs, with each element off by about this share."""
        rng, nudged = self.device.xp.random.default_rng(seed), {}
        for name, tensor in inputs.items():
            values = tensor.numbers()
            nudged[name] = adopt((values * (1 + amount * rng.standard_normal(values.size))).reshape(tensor.data.shape))
        return nudged


def _narrow(array_class: Any, widest: DType) -> type:
    def astype(array: Any, dtype: Any, *others: Any, **options: Any) -> Any:
        is_wider = np.dtype(dtype).kind == "f" and np.dtype(dtype).itemsize > widest.itemsize
        return array_class.astype(array, widest if is_wider else dtype, *others, **options)

    return type("Narrow", (array_class,), {"astype": astype})
