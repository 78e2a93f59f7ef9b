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
      warp_bands:
        source: kernels/embedding/warp_bands.cu
        grid: [tokens / (LOOK * WARPS), BANDS]
        block: [32, WARPS]
        <<: &bands
          params: {BANDS: [1, 8, 64], LOOK: [1, 4, 32], WARPS: 4}
          where: LOOK == max(BANDS / 2, 1)
      early: {source: kernels/embedding/early.cu, function: embedding, <<: *bands}
      mojo_coalesced: {source: kernels/embedding/coalesced.mojo, threads: tokens * dim, block: 256}
      mojo_strided: {source: kernels/embedding/strided.mojo, threads: [tokens, dim], block: [16, 16]}
      custom_op:
        source: kernels/embedding/custom_op.py
        arrays: torch
      torch:
        source: kernels/embedding/torch_embedding.py
        arrays: torch
      cupy_take:
        source: kernels/embedding/cupy_take.py
        peer: true
      torch_compile:
        source: kernels/embedding/torch_compile.py
        arrays: torch
        peer: true
    targets:
      - {variant: best, speedup: ">= 1.05"}
      - {variant: best, speedup: ">= 1.1", over: torch_compile}
      - &never_behind {variant: by_size, speedup: ">= 0.98", over: best_peer, size: every}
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
    counters: true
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
      - {variant: best, speedup: ">= 1.1", over: torch_compile}
      - {variant: best, roofline: ">= 95%", size: medium}
      - {variant: best, roofline: ">= 95%", size: large}
      - *never_behind

  layernorm:
    problem: kernels/layernorm/problem.py
    arrays: torch
    gradients: [x, weight, bias]
    sizes:
      small: {rows: 4096, columns: 1024}
      medium: {rows: 8192, columns: 4096}
      large: {rows: 16384, columns: 8192}
    check_sizes:
      - {rows: 1, columns: 7}
      - {rows: 1031, columns: 1021}
    baseline: eager
    variants:
      atomics: {source: kernels/layernorm/atomics.py}
      partial_sums: {source: kernels/layernorm/partial_sums.py}
      pipelined:
        source: kernels/layernorm/pipelined.py
        params: {TILE: [4096, 8192], STAGES: [2, 3]}
      eager: {source: kernels/layernorm/eager.py}
      torch_compile: {source: kernels/layernorm/torch_compile.py, peer: true}
    targets:
      - {variant: best, speedup: ">= 1.25"}
      - {variant: best, speedup: ">= 1.25", over: torch_compile}
      - *never_behind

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
      shared_tiles: &gemm_tiles
        source: kernels/gemm/shared_tiles.cu
        grid: [n / 128, m / 128]
        block: 256
      mma_pipeline: {<<: *gemm_tiles, source: kernels/gemm/mma_pipeline.cu, block: 128, shared_bytes: 96 * 1024}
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
      - {<<: *never_behind, over: cublas}

  map_get:
    <<: &map_study
      sizes:
        tiny: {entries: 2**20, batch: 4}
        few: {entries: 2**20, batch: 2**10}
        small: {entries: 2**20, batch: 2**16}
        medium: {entries: 2**24, batch: 2**20}
        large: {entries: 2**26, batch: 2**22}
      check_sizes:
        - {entries: 1, batch: 1}
        - {entries: 1009, batch: 4099}
        - {entries: 65537, batch: 257}
      final: large
      rank_by: cold
      baseline: torch
      time_budget: 0.5
    problem: kernels/map_get/problem.py
    variants:
      btree: {source: kernels/map_get/btree.py, <<: &on_cpu {arrays: numpy, sizes: [tiny, few, small]}}
      numpy: {source: kernels/map_get/numpy_array.py, <<: *on_cpu}
      torch: {source: kernels/map_get/torch_get.py, arrays: torch}
      binary_search: {source: kernels/map_get/binary_search.py}
      in_wgsl: {source: kernels/map_get/binary_search.wgsl, threads: batch / 4, sizes: [tiny, few, small]}
      indexed: {source: kernels/map_get/indexed.py}
      in_piles: {source: kernels/map_get/in_piles.py, params: {PILE_BITS: 8}}
      by_prefix: {source: kernels/map_get/by_prefix.py}
      prefix_in_piles: {source: kernels/map_get/prefix_in_piles.py, params: {PILE_BITS: [6, 7]}}
      # These two move the batch to the host beforehand, since that is where their caller has it.
      pinned: {source: kernels/map_get/from_host.py, params: {PINNED: true}, prepared: [keys]}
      pageable: {source: kernels/map_get/from_host.py, params: {PINNED: false}, prepared: [keys]}
      torch_sorted: {source: kernels/map_get/torch_sorted.py, arrays: torch, peer: true}
      cub: &cub
        source: kernels/map_get/with_cub.cu
        function: get
        flags: --extended-lambda
        scratch: {scratch: {shape: 64 * batch + entries / 4 + 2**20, dtype: int8}}
        args: {scratch_bytes: 64 * batch + entries / 4 + 2**20}
        peer: true
    targets:
      - {variant: best, speedup: ">= 1.5", size: large}
      - {variant: best, speedup: ">= 3", size: large, over: cub}
      - *never_behind
      - {variant: pinned, speedup: ">= 50", over: btree, size: small, clock: end_to_end}

  map_put:
    <<: *map_study
    problem: kernels/map_put/problem.py
    variants:
      btree: {source: kernels/map_put/btree.py, <<: *on_cpu}
      numpy: {source: kernels/map_put/numpy_array.py, <<: *on_cpu}
      torch: {source: kernels/map_put/torch_put.py, arrays: torch}
      single_thread: {source: kernels/map_put/single_thread.py, sizes: [small]}
      in_wgsl: {source: kernels/map_put/in_wgsl.py, arrays: wgpu, sizes: [tiny, few, small]}
      merge_path: {source: kernels/map_put/merge_path.py}
      shift: {source: kernels/map_put/shift.py}
      one_pass: {source: kernels/map_put/one_pass.py}
      pinned: {source: kernels/map_put/from_host.py, params: {PINNED: true}, prepared: [keys, values]}
      pageable: {source: kernels/map_put/from_host.py, params: {PINNED: false}, prepared: [keys, values]}
      torch_merged: {source: kernels/map_put/torch_merged.py, arrays: torch, peer: true}
      cub: {<<: *cub, source: kernels/map_put/with_cub.cu, function: put}
    targets:
      - {variant: best, speedup: ">= 4", size: large}
      - {variant: best, speedup: ">= 1.4", size: large, over: cub}
      - *never_behind
      - {variant: pinned, speedup: ">= 50", over: btree, size: small, clock: end_to_end}

  map_delete:
    <<: *map_study
    problem: kernels/map_delete/problem.py
    variants:
      btree: {source: kernels/map_delete/btree.py, <<: *on_cpu}
      numpy: {source: kernels/map_delete/numpy_array.py, <<: *on_cpu}
      torch: {source: kernels/map_delete/torch_delete.py, arrays: torch}
      compaction: {source: kernels/map_delete/compaction.py}
      in_piles: {source: kernels/map_delete/in_piles.py, params: {PILE_BITS: [6, 8]}}
      cub: {<<: *cub, source: kernels/map_delete/with_cub.cu, function: erase}
    targets:
      - {variant: best, speedup: ">= 2", size: large}
      - *never_behind

  map_range:
    <<: *map_study
    problem: kernels/map_range/problem.py
    variants:
      btree: {source: kernels/map_range/btree.py, <<: *on_cpu}
      numpy: {source: kernels/map_range/numpy_array.py, <<: *on_cpu}
      torch: {source: kernels/map_range/torch_range.py, arrays: torch}
      many_ranges: {source: kernels/map_range/many_ranges.py}
      no_python:
        source: kernels/map_range/no_python.cu
        function: ranges
        scratch: {firsts: {shape: batch, dtype: uint32}, in_block: {shape: batch / 1024 + 1, dtype: int64}}
      cub: {<<: *cub, source: kernels/map_range/with_cub.cu, function: ranges}
    targets:
      - {variant: best, speedup: ">= 1", size: large}
      - *never_behind

  autoencoder:
    problem: kernels/autoencoder/problem.py
    sizes:
      batch32: {batch: 32}
      batch64: {batch: 64}
    check_sizes: [{batch: 1}, {batch: 7}]
    rank_by: end_to_end
    baseline: torch
    # At a batch of 1, one activation that rounds the other way moves a gradient by a percent or so, in cuDNN too.
    tolerance: 0.02
    time_budget: 1
    categories: &kernel_categories
      input gradient: input_gradient|dgrad
      # cuDNN's Winograd weight gradient multiplies through cuBLAS, and torch sums the bias gradient itself.
      weight gradient: weight_gradient|bias_gradient|[wW]grad|xmma_gemm_.*cublas|sum_functor
      conv forward: conv_forward|fprop|convolve
      pool and upsample: pool|upsample
      activation: relu|add_bias|CUDAFunctor_add|clamp|threshold
      loss: mse
      update: sgd_update|gradient_norm|pack_weights|multi_tensor
    variants:
      cpu: {source: kernels/autoencoder/cpu.py, arrays: numpy, sizes: [batch32]}
      basic: {source: kernels/autoencoder/basic.py}
      v1_tiled: {source: kernels/autoencoder/v1_tiled.py}
      v2_fused: {source: kernels/autoencoder/v2_fused.py}
      v3_fused_tiled: {source: kernels/autoencoder/v3_fused_tiled.py}
      batched: {source: kernels/autoencoder/batched.py}
      torch: {source: kernels/autoencoder/torch_float32.py, arrays: torch, params: {CHANNELS_LAST: [false, true]}}
      torch_graph:
        source: kernels/autoencoder/torch_graph.py
        arrays: torch
        params: {CHANNELS_LAST: [false, true]}
        peer: true
      torch_tf32: {source: kernels/autoencoder/torch_tf32.py, arrays: torch, tolerance: 0.25, peer: true}
    targets:
      - {variant: v2_fused, speedup: "> 1", over: basic}
      - {variant: v2_fused, speedup: 1.5 to 2, over: v1_tiled}
      - {variant: v2_fused, memory: "< 1", over: v1_tiled}
      - {variant: v2_fused, lines_of_code: "<= 1.2", over: v1_tiled}
      - {variant: v3_fused_tiled, speedup: "> 1", over: v1_tiled}
      - {variant: best, speedup: ">= 1.2", size: batch64}
      # Eager torch can be limited by its host, so the same is asked of the GPU time alone.
      - {variant: best, speedup: ">= 1.2", size: batch64, clock: cold}
      - {variant: best, speedup: ">= 2.5", over: torch_graph}
      - *never_behind

  autoencoder_training:
    description: >-
      Whole training runs of the autoencoder, as standalone programs. The data named photograph_crops is 1,000 crops
      of one photograph from matplotlib's sample data, and is not CIFAR-10.
    # For CIFAR-10, set `data` to the folder that holds data_batch_1.bin to data_batch_5.bin.
    sizes:
      photograph crops: {data: photograph_crops, epochs: 3, batch: 50}
    metrics:
      loss: 'loss (\S+),'
      epoch_s: '(\S+) s,'
      images_per_s: '(\S+) images/s'
      loss_left: 'is (\S+) of the first'
    rank_by: images_per_s
    categories: *kernel_categories
    variants:
      v1_tiled: &trainer
        source: kernels/autoencoder_training/train_v1_tiled.cu
        flags: -std=c++17
        command: "{python} kernels/autoencoder_training/with_data.py {program} {data} {epochs} {batch} {build_dir}"
      v2_fused: {<<: *trainer, source: kernels/autoencoder_training/train_v2_fused.cu}
      v3_fused_tiled: {<<: *trainer, source: kernels/autoencoder_training/train_v3_fused_tiled.cu}
      batched: {<<: *trainer, source: kernels/autoencoder_training/train_batched.cu}
      torch_graph:
        command: "{python} kernels/autoencoder_training/train_torch.py {data} {epochs} {batch} {build_dir}"
        gpu: true
        peer: true
    targets:
      - {variant: best, loss_left: "< 1"}
      - *never_behind
      - {variant: v2_fused, loss: 0.999 to 1.001, over: v1_tiled}
      - {variant: v3_fused_tiled, loss: 0.999 to 1.001, over: v1_tiled}
      - {variant: batched, loss: 0.999 to 1.001, over: v1_tiled}
      - {variant: torch_graph, loss: 0.999 to 1.001, over: v1_tiled}

  llama:
    model: kernels/llama/model.py
    sizes:
      b1: &step {batch: 1, position: 1024, temperature: 0.8}
      b8: {<<: *step, batch: 8}
      b64: {<<: *step, batch: 64}
    timeout: 300
    sanitize: false  # the winners are sanitized at their sites
    variants:
      eager: &in_graph {reference: eager, graph: true}
      by_part: {<<: *in_graph, apply: [llama_norm, llama_mlp, llama_rope, llama_attention, llama_sample]}
      by_layer: {<<: *in_graph, apply: [llama_layer, llama_sample]}
      compiled:
        source: kernels/llama/compiled.py
        params: {MODE: [default, max-autotune-no-cudagraphs]}
        graph: true
        peer: true
      transformers: {source: kernels/llama/in_transformers.py, graph: true, peer: true}
    targets:
      - {variant: best, roofline: ">= 70%", size: b1}
      - {variant: best, speedup: ">= 1.25", over: best_peer, size: b1}
      - {variant: best, speedup: ">= 1.15", over: best_peer, size: b8}
      - {variant: best, speedup: ">= 1.15", over: best_peer, size: b64}
      - {variant: by_size, speedup: ">= 0.98", over: best_peer, size: every}
      - {variant: best, predicted_saving: 0.85 to 1.15, size: every}

  llama_mlp:
    site: {study: llama, at: MLP}
    recording: kernels/llama/sites/mlp
    variants:
      original: &eager {reference: eager}
      swiglu: {source: kernels/llama/swiglu.py, params: {ROWS: [32, 64], STAGES: 4}}
  llama_attention:
    site: {study: llama, at: Attend}
    recording: kernels/llama/sites/attention
    variants:
      original: *eager
      split: {source: kernels/llama/split_attention.py, params: {SPLITS: [2, 8, 32]}}
  llama_rope:
    site: {study: llama, at: RotateAndAppend}
    recording: kernels/llama/sites/rope
    variants:
      original: *eager
      fused: {source: kernels/llama/rope_append.py}
  llama_norm:
    site: {study: llama, at: AddNorm}
    recording: kernels/llama/sites/norm
    variants:
      original: *eager
      fused: {source: kernels/llama/add_norm.py}
  llama_sample:
    site: {study: llama, at: Sample}
    recording: kernels/llama/sites/sample
    variants:
      original: *eager
      two_draws: {source: kernels/llama/two_draws.py}
  llama_layer:
    site: {study: llama, at: Layer}
    recording: kernels/llama/sites/layer
    variants:
      original: *eager
      composed:
        source: kernels/llama/composed_layer.py
        params: {ROWS: 64, SPLITS: [2, 8, 32]}
        # Enough blocks of attention to fill the GPU a few times.
        where: &filling 32 <= SPLITS * x_0 <= 128
      whole_heads: {source: kernels/llama/whole_heads.py, params: {OVERLAP: true}}
      fused: &fused
        source: kernels/llama/fused_layer.py
        params: {SPLITS: [2, 8, 32], OVERLAP: false}
        where: *filling
      overlapped: {<<: *fused, params: {SPLITS: [2, 8, 32], OVERLAP: true}}
