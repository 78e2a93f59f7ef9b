"""Models that others wrote, unchanged."""

import pytest

from modelled import EAGER, ENV, model_study, site_study, statuses

pytest.importorskip("torch")
pytest.importorskip("transformers")

GPT = """
    import torch
    from transformers import AutoModelForCausalLM

    def load():
        return AutoModelForCausalLM.from_pretrained("distilbert/distilgpt2").eval()

    def inputs(tokens):
        return {"input_ids": torch.randint(50257, (1, tokens))}
"""
GELU = """
    import torch

    def run(input):
        return torch.nn.functional.gelu(input, approximate="{}")
"""
LLAMA = """
    import torch
    from transformers import LlamaConfig, LlamaForCausalLM, StaticCache

    def load():
        shape = dict(hidden_size=64, intermediate_size=128, num_hidden_layers=2, num_attention_heads=4)
        return LlamaForCausalLM(LlamaConfig(vocab_size=200, num_key_value_heads=2, **shape)).eval()

    def inputs(model, batch):
        cache = StaticCache(model.config, max_cache_len=32)
        with torch.no_grad():
            model(torch.randint(200, (batch, 9)), past_key_values=cache)
        return {"input_ids": torch.randint(200, (batch, 1)), "past_key_values": cache}
"""
ROTARY = """
    import torch

    def run(q, k, cos, sin):
        def turned(x):
            first, second = x.chunk(2, -1)
            return x * cos[:, None] + torch.cat([{}], -1) * sin[:, None]

        return turned(q), turned(k)
"""
BERT = """
    import torch
    from transformers import BertConfig, BertForMaskedLM

    def load():
        shape = dict(hidden_size=32, intermediate_size=64, num_hidden_layers=1, num_attention_heads=4)
        return BertForMaskedLM(BertConfig(vocab_size=200, **shape)).train()

    def inputs(batch):
        ids = torch.randint(200, (batch, 12))
        return {"input_ids": ids, "attention_mask": (torch.arange(12) < 9).expand(batch, 12).long(), "labels": ids.clone()}
"""
SAME = "def run(original, **named):\n    return original(**named)\n"


def test_a_pretrained_language_model_takes_a_right_activation_and_refuses_a_wrong_one(project):
    """GPT-2 was trained with the approximation, and the exact GELU is off by up to 5e-4."""
    project.write({"model.py": GPT, "tanh.py": GELU.format("tanh"), "exact.py": GELU.format("none")}).configure(
        m=model_study({"short": {"tokens": 6}}, ours=["gelu"]),
        gelu=site_study("NewGELUActivation", tanh="tanh.py", exact="exact.py"),
    ).run(env=ENV)
    studies = project.summary()["studies"]
    applied = studies["m"]["variants"]["ours"]["applied"]["gelu"]

    assert statuses(studies["gelu"]) == {"original": "ok", "tanh": "ok", "exact": "wrong"}
    assert statuses(studies["m"]) == {"eager": "ok", "ours": "ok"}
    assert (applied["calls"], applied["fallbacks"]) == (6, 0)
    assert {"GPT2MLP", "GPT2Attention"} <= {row["at"] for row in studies["m"]["steps"]["short"]["sites"]}


def test_a_decode_step_with_a_static_cache_has_sites_that_are_modules_and_functions(project):
    files = {"right.py": ROTARY.format("-second, first"), "wrong.py": ROTARY.format("second, first"), "same.py": SAME}
    project.write(files | {"model.py": LLAMA}).configure(
        m=model_study({"b2": {"batch": 2}}, turned=["rotary"], attended=["attention"]),
        rotary=site_study("modeling_llama.apply_rotary_pos_emb", right="right.py", wrong="wrong.py"),
        attention=site_study("LlamaAttention", same="same.py"),
    ).run(env=ENV)
    studies = project.summary()["studies"]
    applied = [each for variant in studies["m"]["variants"].values() for each in variant["applied"].values()]

    assert statuses(studies["rotary"]) == {"original": "ok", "right": "ok", "wrong": "wrong"}
    assert {*statuses(studies["attention"]).values(), *statuses(studies["m"]).values()} == {"ok"}
    assert [(each["calls"], each["fallbacks"]) for each in applied] == [(2, 0), (2, 0)]


def test_a_training_step_with_dropout_and_a_site_that_returns_a_tuple(project):
    project.write({"model.py": BERT, "same.py": SAME}).configure(
        m=model_study({"b2": {"batch": 2}}, ours=["attention"]) | {"gradients": ["parameters"]},
        attention=site_study("BertSelfAttention", same="same.py"),
    ).run(env=ENV)
    studies = project.summary()["studies"]

    assert {*statuses(studies["attention"]).values(), *statuses(studies["m"]).values()} == {"ok"}
    assert "grad_query_weight" in [each["name"] for each in studies["attention"]["shapes"]["b2"]["outputs"]]


@pytest.mark.gpu
def test_a_decode_step_runs_with_its_winners_in_a_graph(project):
    study, in_graph = model_study({"b2": {"batch": 2}}), EAGER | {"graph": True}
    study["variants"] |= {"graph": in_graph, "ours": in_graph | {"apply": ["rotary"]}}
    project.write({"model.py": LLAMA, "right.py": ROTARY.format("-second, first")}).configure(
        m=study, rotary=site_study("modeling_llama.apply_rotary_pos_emb", right="right.py")
    ).run()
    study = project.summary()["studies"]["m"]

    assert set(statuses(study).values()) == {"ok"}
    assert study["steps"]["b2"]["clock"] == "gpu"
    assert study["variants"]["ours"]["applied"]["rotary"]["fallbacks"] == 0
