# yaml-language-server: $schema=variants.schema.json
studies:
  embedding:
    problem: kernels/embedding/problem.py
    sizes:
      small: {tokens: 4096, vocab: 10000, dim: 512}
      medium: {tokens: 32768, vocab: 50257, dim: 768}
      large: {tokens: 262144, vocab: 128000, dim: 1024}
    check_sizes:
      - {tokens: 1, vocab: 1, dim: 1}
      - {tokens: 1009, vocab: 257, dim: 131}
      - {tokens: 4099, vocab: 3, dim: 1100}
    baseline: torch
    counters: true
    variants:
      coalesced_1d:
        source: kernels/embedding/coalesced_1d.cu
        threads: tokens * dim
        block: 256
      strided_2d:
        source: kernels/embedding/strided_2d.cu
        threads: [tokens, dim]
        block: [16, 16]
      vec4:
        source: kernels/embedding/vec4.cu
        threads: tokens * (dim / 4)
        block: BLOCK
        params: {BLOCK: [128, 256, 512]}
      slabs:
        source: kernels/embedding/slabs.cu
        threads: [tokens * SLAB / 4, dim / SLAB]
        block: 256
        params: {SLAB: [32, 64, 128]}
      row_bands:
        source: kernels/embedding/row_bands.cu
        threads: [tokens, BANDS]
        block: BLOCK
        params: {BLOCK: [128, 256], BANDS: [32, 64, 128]}
      custom_op:
        source: kernels/embedding/custom_op.py
        arrays: torch
      torch:
        source: kernels/embedding/torch_embedding.py
        arrays: torch
      cupy_take:
        source: kernels/embedding/cupy_take.py
        peer: true
    targets:
      - {variant: best, speedup: ">= 1.05"}
      - {variant: coalesced_1d, speedup: "> 1", over: strided_2d}

  softmax:
    problem: kernels/softmax/problem.py
    sizes:
      small: {rows: 4096, columns: 1024}
      medium: {rows: 16384, columns: 4096}
      large: {rows: 1024, columns: 131072}
    check_sizes:
      - {rows: 1, columns: 1}
      - {rows: 37, columns: 1021}
      - {rows: 13, columns: 4093}
      - {rows: 5, columns: 100003}
      - {rows: 7, columns: 65552}
    baseline: torch
    variants:
      v1_baseline:
        source: kernels/softmax/v1_baseline.py
        arrays: torch
        params: &tiles {BLOCK_SIZE: [1024, 4096, 16384], num_warps: [2, 4, 8, 16]}
        # Each thread holds 16 or 32 elements, and a tile is not much longer than the row.
        where: &sensible ["16 <= BLOCK_SIZE / (32 * num_warps) <= 32", "BLOCK_SIZE <= max(2 * columns, 1024)"]
      v2_tiling:
        source: kernels/softmax/v2_tiling.py
        arrays: torch
        params: *tiles
        where: *sensible
      v3_coalesced:
        source: kernels/softmax/v3_coalesced.py
        arrays: torch
        params: {BLOCK_SIZE: [1024, 4096, 16384, 32768], num_warps: [2, 4, 8, 16, 32]}
        where: *sensible
      v4_optimized:
        source: kernels/softmax/v4_optimized.py
        arrays: torch
        params: {BLOCK_SIZE: [1024, 4096, 8192], num_warps: [1, 2, 4, 8, 16]}
        where: ["8 <= BLOCK_SIZE / (32 * num_warps) <= 64", "columns / 32 <= BLOCK_SIZE <= max(2 * columns - 1, 1024)"]
      cuda_cluster:
        source: kernels/softmax/cuda_cluster.cu
        grid: rows * CLUSTER
        block: BLOCK
        params: {CLUSTER: [1, 8], BLOCK: [64, 128, 256, 512, 1024], ITEMS: [4, 8, 16, 32, 64]}
        where:
          - CLUSTER * BLOCK * ITEMS == max(next_pow2(columns), 1024)
          - CLUSTER == 1 or columns > 16384
      torch:
        source: kernels/softmax/torch_softmax.py
        arrays: torch
      torch_compile:
        source: kernels/softmax/torch_compile.py
        arrays: torch
        peer: true
    targets:
      - {variant: best, speedup: ">= 1.3"}
      - {variant: best, speedup: ">= 1", over: torch_compile}
      - {variant: best, roofline: ">= 95%", size: medium}
