"""row_bands as a PyTorch custom op, with a shape rule and a gradient.
The GPU runs the same kernel; what the wrapper costs shows on the end-to-end clock.
"""

from typing import Any

import torch

from kernelrank import cuda

BLOCK, BANDS = 128, 128


@torch.library.custom_op("kernelrank::embedding", mutates_args=(), device_types="cuda")
def embedding(indices: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    (vocab, dim), tokens = table.shape, indices.numel()
    out = table.new_empty((*indices.shape, dim))
    if out.numel():
        kernel = cuda.load("row_bands.cu", BLOCK=BLOCK, BANDS=BANDS).kernel()
        aligned = (
            table.contiguous() if table.data_ptr() % 16 == 0 else table.clone(memory_format=torch.contiguous_format)
        )
        stream = torch.cuda.current_stream().cuda_stream
        kernel(
            indices.contiguous(), aligned, out, tokens, vocab, dim, threads=(tokens, BANDS), block=BLOCK, stream=stream
        )
    return out


@embedding.register_fake
def _shape(indices: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return table.new_empty((*indices.shape, table.shape[1]))


def _save(ctx: Any, inputs: tuple[torch.Tensor, torch.Tensor], output: torch.Tensor) -> None:
    ctx.save_for_backward(inputs[0])
    ctx.shape = inputs[1].shape


def _gradient(ctx: Any, upstream: torch.Tensor) -> tuple[None, torch.Tensor]:
    """Indices outside the table add to a spare row, which is dropped."""
    indices, (vocab, dim) = ctx.saved_tensors[0].flatten(), ctx.shape
    rows = torch.where((indices >= 0) & (indices < vocab), indices, vocab)
    return None, upstream.new_zeros((vocab + 1, dim)).index_add(0, rows, upstream.reshape(-1, dim))[:vocab]


embedding.register_autograd(_gradient, setup_context=_save)


def run(indices: torch.Tensor, table: torch.Tensor) -> torch.Tensor:
    return torch.ops.kernelrank.embedding(indices, table)
