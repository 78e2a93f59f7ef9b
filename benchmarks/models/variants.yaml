# What kernelrank predicts that a kernel saves a model, beside what it saves:
# snakemake --cores all report --config variants=benchmarks/models/variants.yaml
studies:
  chain:
    model: kernels/llama/model.py
    sizes: {b1: {batch: 1}}
    variants:
      plain: &in_graph {reference: eager, graph: true}
      norm: {<<: *in_graph, apply: [chain_norm]}
      mlp: {<<: *in_graph, apply: [chain_mlp]}
      rope: {<<: *in_graph, apply: [chain_rope]}
      attention: {<<: *in_graph, apply: [chain_attention]}
      all: {<<: *in_graph, apply: [chain_norm, chain_mlp, chain_rope, chain_attention]}
  chain_norm:
    site: {study: chain, at: AddNorm}
    variants:
      original: &eager {reference: eager}
      fused: {source: kernels/llama/add_norm.py}
  chain_mlp:
    site: {study: chain, at: MLP}
    variants:
      original: *eager
      fused: {source: kernels/llama/swiglu.py, params: {ROWS: [32, 64], STAGES: 4}}
  chain_rope:
    site: {study: chain, at: RotateAndAppend}
    variants:
      original: *eager
      fused: {source: kernels/llama/rope_append.py}
  chain_attention:
    site: {study: chain, at: Attend}
    variants:
      original: *eager
      split: {source: kernels/llama/split_attention.py, params: {SPLITS: [4, 16]}}

  prefill:
    model: benchmarks/models/llama.py
    sizes: {prompt: {batch: 4, tokens: 2048, decodes: false}}
    variants:
      plain: *eager
      ours: {<<: *eager, apply: [prefill_norm]}
  prefill_norm:
    site: {study: prefill, at: LlamaRMSNorm}
    variants: &rms_norms
      original: *eager
      fused: {source: benchmarks/models/rms_norm.py}

  decode:
    time_budget: 20  # the host sets the pace, and needs many rounds
    model: benchmarks/models/llama.py
    sizes: {token: {batch: 4, tokens: 512, decodes: true}}
    variants:
      plain: *eager
      ours: {<<: *eager, apply: [decode_norm]}
      graph: *in_graph
      ours_in_graph: {<<: *in_graph, apply: [decode_norm]}
  decode_norm:
    site: {study: decode, at: LlamaRMSNorm}
    variants: *rms_norms

  bert:
    model: benchmarks/models/bert.py
    sizes: {batch: {batch: 16, tokens: 512}}
    gradients: [parameters]
    variants:
      plain: *eager
      ours: {<<: *eager, apply: [bert_gelu]}
  bert_gelu:
    site: {study: bert, at: NewGELUActivation}
    variants:
      original: *eager
      fused: {source: benchmarks/models/gelu.py}

  resnet:
    model: benchmarks/models/resnet.py
    sizes: {batch: {batch: 64}}
    variants:
      plain: *eager
      ours: {<<: *eager, apply: [resnet_pool]}
      graph: *in_graph
      ours_in_graph: {<<: *in_graph, apply: [resnet_pool]}
  resnet_pool:
    site: {study: resnet, at: MaxPool2d}
    variants:
      original: *eager
      fused: {source: benchmarks/models/max_pool.py}
