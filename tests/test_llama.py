"""The Llama in plain torch, on a small configuration."""

import pytest
from ruamel.yaml import YAML

from modelled import ENV, model_study, site_study, statuses
from support import ROOT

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
    pytest.importorskip("transformers")
    from kernels.llama import in_transformers, model

    torch.manual_seed(0)
    ours, tokens = model.load(**SMALL, dtype=torch.float32), torch.randint(50, (3, 7))
    for norm in (each for each in ours.modules() if isinstance(each, model.AddNorm)):
        torch.nn.init.uniform_(norm.weight, 0.5, 3)
    theirs = in_transformers.twin_of(ours)

    with torch.no_grad():
        cache = model.inputs(ours, batch=3)
        steps = [ours(tokens[:, place], cache["keys"], cache["values"], place) for place in range(7)]
        torch.testing.assert_close(torch.stack(steps, 1), theirs(tokens).logits)


def test_a_step_that_samples_has_a_site_on_a_part_of_the_cache_and_its_own_work(project):
    files = {"right.py": ATTEND.format("repeat_interleave(2, 1)"), "wrong.py": ATTEND.format("repeat(1, 2, 1, 1)")}
    project.copy("kernels/llama").write(files).configure(
        m=model_study({"b2": SMALL | {"batch": 2, "position": 9, "temperature": 0.8}}, ours=["attend"])
        | {"model": "kernels/llama/model.py"},
        attend=site_study("Attend", right="right.py", wrong="wrong.py"),
    ).run(env=ENV)
    model, site = project.summary()["studies"].values()

    assert statuses(site) == {"original": "ok", "right": "ok", "wrong": "wrong"}
    assert statuses(model) == {"eager": "ok", "ours": "ok"}
    assert model["variants"]["ours"]["applied"]["attend"]["fallbacks"] == 0
    at = model["variants"]["eager"]["sizes"]["b2"]
    weights = 50 * 256 + 2 * 256 * (512 + 256 + 3 * 96) + 5 * 256
    assert at["rates"]["bytes"] * at["median_ms"] / 1e3 == pytest.approx(2 * (weights + 2 * 2 * 10 * 2 * 128))


@pytest.mark.gpu
def test_all_its_kernels_and_peers_are_right(project):
    shipped = YAML(typ="safe").load(ROOT / "config/variants.yaml")["studies"]
    studies = {name: study for name, study in shipped.items() if name.startswith("llama")}
    small = SMALL | {"intermediate": 512, "vocabulary": 5003, "context": 128, "position": 70, "temperature": 0.8}
    studies["llama"] |= {"sizes": {f"b{batch}": small | {"batch": batch} for batch in (1, 5)}, "targets": []}
    studies["llama"]["variants"]["compiled"]["params"] = {"MODE": "default"}
    quick = {name: study | {"time_budget": 0.05, "sanitize": False} for name, study in studies.items()}
    project.copy("kernels/llama").configure(**quick).run(cores=8)

    for study in project.summary()["studies"].values():
        assert set(statuses(study).values()) == {"ok"}, [each["message"] for each in study["variants"].values()]
