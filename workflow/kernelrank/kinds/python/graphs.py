"""A variant's run, captured once and replayed as a CUDA graph."""

from collections.abc import Callable
from typing import Any

import torch

from kernelrank.support import usercode
from kernelrank.support.errors import VariantError

# Libraries compile, tune and allocate in their first runs, and a capture allows none of that.
WARM_UPS = 3


def captured(work: Callable[[], Any], restore: Callable[[], None]) -> Callable[[], Any]:
    """A function that replays `work`, and returns what that returned."""
    stream, graph = torch.cuda.Stream(), torch.cuda.CUDAGraph()
    for _ in range(WARM_UPS):
        restore()
        torch.cuda.synchronize()
        with torch.cuda.stream(stream):
            work()
        torch.cuda.synchronize()
    restore()
    torch.cuda.synchronize()
    try:
        with torch.cuda.graph(graph, stream=stream):
            result = work()
    except RuntimeError as error:
        if usercode.is_out_of_memory(error):
            raise
        first = error.__context__ or error  # ending a spoilt capture fails as well
        raise VariantError(
            "crashed",
            "It cannot be captured in a CUDA graph, which allows no waiting for the GPU, as in `.item()` or a copy to "
            f"the host. Remove that, or `graph: true`. {usercode.explain(first)[1]}",
        ) from None

    def replay() -> Any:
        graph.replay()
        return result

    return replay
