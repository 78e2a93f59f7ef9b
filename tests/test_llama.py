"""The Llama in plain torch, on a small configuration."""

import pytest

from modelled import ENV, model_study, site_study, statuses

torch = pytest.importorskip("torch")

SMALL = {"hidden": 256, "intermediate": 96, "layers": 2, "kv_heads": 2, "vocabulary": 50, "context": 16}
# Each key head serves two neighbouring query heads.
ATTEND = """
    import torch

    def run(queries, keys, values):
        keys, values = (each.float().{} for each in (keys, values))
        weights = (queries.float()[:, :, None] @ keys.mT / 8).softmax(-1)
        return (weights @ values).flatten(1).to(queries.dtype)
"""


def test_it_gives_the_logits_of_transformers_llama():
    transformers = pytest.importorskip("transformers")
    from kernels.llama import model

    torch.manual_seed(0)
    ours, tokens = model.load(**SMALL, dtype=torch.float32), torch.randint(50, (3, 7))
    for norm in (each for each in ours.modules() if isinstance(each, model.AddNorm)):
        torch.nn.init.uniform_(norm.weight, 0.5, 3)
    shape = {"hidden_size": 256, "intermediate_size": 96, "num_hidden_layers": 2, "vocab_size": 50}
    heads = {"num_attention_heads": 4, "num_key_value_heads": 2, "rope_theta": model.ROPE_BASE}
    theirs = transformers.LlamaForCausalLM(transformers.LlamaConfig(rms_norm_eps=model.EPSILON, **shape, **heads))
    weights = {"model.embed_tokens": ours.embedding.weight, "lm_head": ours.head.weight, "model.norm": ours.norm.weight}
    for place, layer in enumerate(ours.layers):
        names = [f"self_attn.{each}_proj" for each in "qkvo"] + [f"mlp.{each}_proj" for each in ("gate", "up", "down")]
        parts = [*layer.qkv.weight.split([256, 128, 128]), layer.mix.weight, *layer.mlp.gate_up.weight.chunk(2)]
        own = dict(zip(names, [*parts, layer.mlp.down.weight], strict=True))
        own |= {"input_layernorm": layer.attention_norm.weight, "post_attention_layernorm": layer.mlp_norm.weight}
        weights |= {f"model.layers.{place}.{name}": each for name, each in own.items()}
    theirs.load_state_dict({f"{name}.weight": each for name, each in weights.items()})

    with torch.no_grad():
        cache = model.inputs(ours, batch=3)
        steps = [ours(tokens[:, place], cache["keys"], cache["values"], place) for place in range(7)]
        torch.testing.assert_close(torch.stack(steps, 1), theirs(tokens).logits)


def test_its_attention_is_a_site_on_a_part_of_the_cache(project):
    files = {"right.py": ATTEND.format("repeat_interleave(2, 1)"), "wrong.py": ATTEND.format("repeat(1, 2, 1, 1)")}
    project.copy("kernels/llama").write(files).configure(
        m=model_study({"b2": SMALL | {"batch": 2, "position": 9}}, ours=["attend"])
        | {"model": "kernels/llama/model.py"},
        attend=site_study("Attend", right="right.py", wrong="wrong.py"),
    ).run(env=ENV)
    model, site = project.summary()["studies"].values()

    assert statuses(site) == {"original": "ok", "right": "ok", "wrong": "wrong"}
    assert statuses(model) == {"eager": "ok", "ours": "ok"}
    assert model["variants"]["ours"]["applied"]["attend"]["fallbacks"] == 0
