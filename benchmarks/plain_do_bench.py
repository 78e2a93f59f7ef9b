"""What an author runs without kernelrank: one kernel and torch under do_bench at three sizes, with no check.

python benchmarks/plain_do_bench.py embedding|softmax, in a folder that has the studies' kernels
"""

import functools
import runpy
import sys
from pathlib import Path

import torch
from triton.testing import do_bench


def embedding() -> None:
    import cupy

    module = cupy.RawModule(
        code=Path("kernels/embedding/coalesced_1d.cu").read_text(), name_expressions=["coalesced_1d"]
    )
    kernel = module.get_function("coalesced_1d")
    for tokens, vocab, dim in ((4096, 10000, 512), (32768, 50257, 768), (262144, 128000, 1024)):
        indices = torch.randint(vocab, (tokens,), device="cuda", dtype=torch.int32)
        table, out = torch.randn(vocab, dim, device="cuda"), torch.empty(tokens, dim, device="cuda")
        arguments = (*(array.data_ptr() for array in (indices, table, out)), *map(cupy.uint32, (tokens, vocab, dim)))
        print(do_bench(functools.partial(kernel, (tokens * dim // 256,), (256,), arguments)))
        print(do_bench(functools.partial(torch.nn.functional.embedding, indices, table)))


def softmax() -> None:
    run = runpy.run_path("kernels/softmax/v1_baseline.py")["run"]
    for rows, columns in ((4096, 1024), (16384, 4096), (1024, 131072)):
        x = torch.randn(rows, columns, device="cuda")
        print(do_bench(functools.partial(run, x, torch.empty_like(x), rows, columns, 1024, 2)))
        print(do_bench(functools.partial(torch.softmax, x, 1)))


if __name__ == "__main__":
    {"embedding": embedding, "softmax": softmax}[sys.argv[1]]()
