"""A function's time in a CUDA graph over rotating buffers, in plain torch. It shares no code with kernelrank."""

import statistics
from collections.abc import Callable, Sequence

import torch

# The buffers of one replay are this many times L2, so that they have left it when the next replay comes.
ROUNDS_OF_L2, LEAST_CALLS, MOST_BYTES = 4, 32, 8 << 30
REPLAYS = 9


def time_us(function: Callable[..., torch.Tensor], arguments: Sequence[torch.Tensor]) -> float:
    each = sum(tensor.nbytes for tensor in (*arguments, function(*arguments)))
    l2_bytes = torch.cuda.get_device_properties().L2_cache_size
    calls = min(max(LEAST_CALLS, ROUNDS_OF_L2 * l2_bytes // each), MOST_BYTES // each)
    copies = [[tensor.clone() for tensor in arguments] for _ in range(calls)]
    graph = torch.cuda.CUDAGraph()
    with torch.cuda.graph(graph):
        outputs = [function(*copy) for copy in copies]
    times_us: list[float] = []
    for _ in range(REPLAYS):
        start, stop = torch.cuda.Event(enable_timing=True), torch.cuda.Event(enable_timing=True)
        graph.replay()  # it also hides the host's time to launch the next
        start.record()
        graph.replay()
        stop.record()
        stop.synchronize()
        times_us.append(1e3 * start.elapsed_time(stop) / len(outputs))
    return statistics.median(times_us)
