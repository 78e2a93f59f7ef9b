"""transformers' own Llama with a static cache, compiled. It works on the model's weights, and on the step's caches."""

from types import SimpleNamespace

import torch
from kernels.llama.model import EPSILON, HEAD, ROPE_BASE, Llama
from torch import Tensor
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache


def twin_of(model: Llama) -> LlamaForCausalLM:
    vocabulary, hidden = model.head.weight.shape
    config = LlamaConfig(
        vocab_size=vocabulary,
        hidden_size=hidden,
        intermediate_size=model.layers[0].mlp.down.in_features,
        num_hidden_layers=len(model.layers),
        num_attention_heads=hidden // HEAD,
        num_key_value_heads=model.kv_heads,
        rms_norm_eps=EPSILON,
        rope_theta=ROPE_BASE,
    )
    weights = {
        "model.embed_tokens": model.embedding.weight,
        "lm_head": model.head.weight,
        "model.norm": model.norm.weight,
    }
    names = [f"self_attn.{each}_proj" for each in "qkvo"] + [f"mlp.{each}_proj" for each in ("gate", "up", "down")]
    names += ["input_layernorm", "post_attention_layernorm"]
    for place, layer in enumerate(model.layers):
        qkv = layer.qkv.weight.split([hidden, *[model.kv_heads * HEAD] * 2])
        parts = [*qkv, layer.mix.weight, *layer.mlp.gate_up.weight.chunk(2), layer.mlp.down.weight]
        parts += [layer.attention_norm.weight, layer.mlp_norm.weight]
        weights |= {f"model.layers.{place}.{name}": each for name, each in zip(names, parts, strict=True)}
    with torch.device("meta"):
        twin = LlamaForCausalLM(config).eval()
    twin.load_state_dict({f"{name}.weight": each for name, each in weights.items()}, assign=True)
    twin.model.rotary_emb = type(twin.model.rotary_emb)(config).to(model.head.weight.device)
    return twin


def setup(model: Llama) -> SimpleNamespace:
    twin, nothing = twin_of(model), model.head.weight.new_empty(0, model.kv_heads, 0, HEAD)
    cache = StaticCache(twin.config, max_cache_len=model.context)
    for layer in cache.layers:
        layer.lazy_initialization(nothing, nothing)

    def step(tokens: Tensor, temperature: float) -> tuple[Tensor, Tensor]:
        logits = twin(tokens[:, None], past_key_values=cache).logits[:, 0]
        return logits, model.sample(logits, temperature)

    return SimpleNamespace(cache=cache, step=torch.compile(step, dynamic=False))


def reset(state: SimpleNamespace, position: int) -> None:
    for layer in state.cache.layers:
        layer.cumulative_length.fill_(position)


def run(
    state: SimpleNamespace, tokens: Tensor, keys: list[Tensor], values: list[Tensor], temperature: float
) -> tuple[Tensor, Tensor]:
    for layer, own_keys, own_values in zip(state.cache.layers, keys, values, strict=True):
        layer.keys, layer.values = own_keys, own_values
    return state.step(tokens, temperature)
