# yaml-language-server: $schema=../../config/variants.schema.json
# snakemake --cores all report --config variants=kernels/llama/variants.yaml
studies:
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
