"""Models that others wrote, unchanged."""

import re

import pytest

from modelled import EAGER, ENV, in_project, model_study, site_study, statuses
from support import ROOT, kernelrank

pytest.importorskip("torch")
pytest.importorskip("transformers")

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


def test_the_tutorial_gives_a_pretrained_model_a_right_activation_and_refuses_a_wrong_one(project):
    """GPT-2 was trained with the approximate GELU. The prompt is shortened, and torch.compile left out, to save time."""
    text = (ROOT / "docs/models.md").read_text().replace("128", "6").replace("time_budget: 15", "time_budget: 0.1")
    files = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL))
    first, kernel = files.popitem()
    project.write(files)
    listing, adding = (
        kernelrank(*line.split(), cwd=project.folder, env=ENV)
        for line in re.findall(r"^kernelrank (sites .*)", text, re.M)
    )
    assert "GPT2MLP" in listing.stdout and first in adding.stdout, (listing, adding)

    config = re.sub(r"compiled: .*", "exact: {source: exact.py}", project.read("config/variants.yaml"))
    project.write(
        {first: kernel, "exact.py": kernel.replace(', approximate="tanh"', ""), "config/variants.yaml": config}
    )
    project.run(env=ENV)
    model, site = project.summary()["studies"].values()
    (applied,) = model["variants"]["with_new_gelu_activation"]["applied"].values()

    assert statuses(site) == {"original": "ok", "exact": "wrong", "first": "ok"}
    assert set(statuses(model).values()) == {"ok"} and (applied["calls"], applied["fallbacks"]) == (6, 0)
    project.run(env=ENV)
    assert "gpt_new_gelu_activation" not in [label for stage, label in project.ran if stage == "measure"]
    assert in_project(project, re.findall(r"```python\n(.*?)```", text, re.DOTALL)[-1])[-1].split()[1:4] == [
        "NewGELUActivation",
        "6",
        "0",
    ]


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
