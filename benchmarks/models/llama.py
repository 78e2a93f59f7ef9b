"""transformers' Llama with 1.2 B random weights: a prompt, or one token after it with a static cache."""

import torch
from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

VOCABULARY = 128_256


def load() -> LlamaForCausalLM:
    shape = {"hidden_size": 2048, "intermediate_size": 8192, "num_hidden_layers": 16, "vocab_size": VOCABULARY}
    config = LlamaConfig(num_attention_heads=32, num_key_value_heads=8, tie_word_embeddings=True, **shape)
    return LlamaForCausalLM(config).bfloat16().eval()


def inputs(model: LlamaForCausalLM, batch: int, tokens: int, decodes: bool) -> dict[str, object]:
    prompt = {"input_ids": torch.randint(VOCABULARY, (batch, tokens)), "logits_to_keep": 1}
    if not decodes:
        return prompt | {"use_cache": False}
    cache = StaticCache(model.config, max_cache_len=2 * tokens)
    with torch.no_grad():
        model(**prompt, past_key_values=cache)
    return {"input_ids": torch.randint(VOCABULARY, (batch, 1)), "past_key_values": cache}
