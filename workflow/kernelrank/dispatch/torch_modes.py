"""What surrounds a call in a torch model: autocast, and a checkpoint that will run the call again."""

import contextlib
from collections.abc import Callable, Iterator, Mapping
from typing import Any

from kernelrank.dispatch import arrays
from kernelrank.support import nesting

# Among the values of a site's call that is made under autocast, such as "bfloat16 on cuda".
AUTOCAST = "_autocast"


def autocast_now() -> dict[str, str]:
    torch = arrays.module("torch")
    for device in filter(torch.is_autocast_enabled, ("cuda", "cpu")):
        return {AUTOCAST: f"{str(torch.get_autocast_dtype(device)).removeprefix('torch.')} on {device}"}
    return {}


def as_called(function: Callable[..., Any], named: Mapping[str, Any]) -> Callable[..., Any]:
    """The function, under the autocast that a call with these values was made in."""
    if AUTOCAST in named:
        dtype, device = named[AUTOCAST].split(" on ")
        function = arrays.module("torch").autocast(device, arrays.dtype_in("torch", dtype))(function)
    return function


@contextlib.contextmanager
def rehearsal(named: Mapping[str, Any]) -> Iterator[None]:
    """For an extra call with these values. A checkpoint's second run, which lacks it, must save and draw the same."""
    flat = nesting.flattened(dict(named), arrays.is_array).values()
    trained = [each for each in flat if arrays.library_of(each) == "torch" and each.requires_grad]
    with contextlib.ExitStack() as stack:
        if trained and (torch := arrays.module("torch")).is_grad_enabled():
            stack.enter_context(torch.random.fork_rng({each.device for each in trained if each.is_cuda}))
            stack.enter_context(torch.autograd.graph.saved_tensors_hooks(torch.Tensor.detach, lambda each: each))
        yield
