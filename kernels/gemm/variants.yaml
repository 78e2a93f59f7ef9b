# yaml-language-server: $schema=../../config/variants.schema.json
# snakemake --cores all report --config variants=kernels/gemm/variants.yaml
studies:
  gemm:
    problem: kernels/gemm/problem.py
    arrays: torch
    sizes:
      skinny: {m: 128, n: 14336, k: 4096}  # 128 tokens through the widening layer of Llama 3 8B
      small: {m: 2048, n: 2048, k: 2048}
      medium: {m: 4096, n: 4096, k: 4096}
      large: {m: 8192, n: 8192, k: 8192}
    check_sizes:
      - {m: 1, n: 8, k: 8}
      - {m: 389, n: 520, k: 456}
      - {m: 2309, n: 2056, k: 72}
    baseline: cublas
    variants:
      shared_tiles: &tiles
        source: kernels/gemm/shared_tiles.cu
        grid: [n / 128, m / 128]
        block: 256
      mma_pipeline: {<<: *tiles, source: kernels/gemm/mma_pipeline.cu, block: 128, shared_bytes: 96 * 1024}
      triton_tma:
        source: kernels/gemm/triton_tma.py
        params:
          TILE_M: [64, 128, 256]
          TILE_N: [64, 128, 256]
          TILE_K: [32, 64, 128]
          BAND: [1, 4, 8, 16]
          STAGES: [2, 3, 4, 5, 6]
          WARPS: [4, 8]
        # The ring fits into shared memory, and the sums into registers.
        where: ["2 * STAGES * TILE_K * (TILE_M + TILE_N) <= 224 * 1024", "TILE_M * TILE_N <= 128 * 32 * WARPS"]
        search: 40
      wgmma_tma: &hopper
        source: kernels/gemm/wgmma_tma.cu
        function: gemm
        params: {TILE_N: [128, 256]}
      specialised: {<<: *hopper, source: kernels/gemm/specialised.cu}
      persistent: {<<: *hopper, source: kernels/gemm/persistent.cu}
      clusters: &clustered
        <<: *hopper
        source: kernels/gemm/clusters.cu
        params: {TILE_N: [128, 256], BLOCKS_SHARING: [1, 2]}
      overlapped: {<<: *clustered, source: kernels/gemm/overlapped.cu}
      cublas: {source: kernels/gemm/cublas.py}
    targets:
      - {variant: best, speedup: ">= 1.03", size: medium}
      - {variant: best, speedup: ">= 1"}
