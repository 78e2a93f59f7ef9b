"""The steady clock beside an independent script, on one GPU.

python -m benchmarks.steady
"""

from collections.abc import Callable, Iterator

import torch
from benchmarks import plain_graph
from torch.nn import functional

from kernelrank import api
from kernelrank.device import claims

SHARE, FLOOR_US = 0.05, 0.4

Function = Callable[..., torch.Tensor]


def drawn(*shape: int) -> torch.Tensor:
    return torch.randn(shape, device="cuda", dtype=torch.bfloat16)


def rms_norm(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    return functional.rms_norm(x, weight.shape, weight)


def swiglu(x: torch.Tensor, weight: torch.Tensor) -> torch.Tensor:
    gate, up = functional.linear(x, weight).chunk(2, -1)
    return functional.silu(gate) * up


def in_steps(x: torch.Tensor) -> torch.Tensor:
    return x * torch.rsqrt(x.float().square().mean(-1, keepdim=True) + 1e-5).to(x.dtype)


def kernels() -> Iterator[tuple[str, str, Function, list[torch.Tensor]]]:
    """Each with what it mostly does, and its arguments."""
    yield "Add, 2 × 4096", "copies", torch.add, [drawn(2, 4096), drawn(2, 4096)]
    for rows in (1, 512, 8192):
        yield f"RMSNorm, {rows} × 4096", "copies", rms_norm, [drawn(rows, 4096), drawn(4096)]
    for rows in (2048, 16384, 128256):
        yield f"Matrix by vector, {rows} × 2048", "reads", functional.linear, [drawn(1, 2048), drawn(rows, 2048)]
    for side in (2048, 8192):
        yield f"Outer product, {side}²", "writes", torch.outer, [drawn(side), drawn(side)]
    for side in (1024, 4096):
        yield f"Matrix product, {side}³", "computes", torch.matmul, [drawn(side, side), drawn(side, side)]
    yield "Softmax, 131072 × 4096", "copies", lambda x: x.softmax(1), [drawn(131072, 4096)]
    yield "SwiGLU, 16384 × 2048", "launches 3", swiglu, [drawn(1, 2048), drawn(16384, 2048)]
    yield "RMSNorm in steps, 64 × 4096", "launches 7", in_steps, [drawn(64, 4096)]


def main() -> None:
    print(torch.cuda.get_device_name(), "\n\n| Kernel | Mostly | `steady`, µs | Script, µs | Difference | Status |")
    print("| --- | --- | ---: | ---: | ---: | --- |")
    for name, kind, function, arguments in kernels():
        frame = api.bench({"it": function}, *arguments, fixed="all")
        ours = 1e3 * frame["final_ms"].iloc[0]
        with claims.claim_gpu():
            theirs = plain_graph.time_us(function, arguments)
        status = "pass" if abs(ours - theirs) <= max(SHARE * theirs, FLOOR_US) else "fail"
        print(f"| {name} | {kind} | {ours:.2f} | {theirs:.2f} | {ours / theirs - 1:+.1%} | {status} |", flush=True)


if __name__ == "__main__":
    main()
