"""A model as a study: its sites, their captured calls, and the way of the winners back into it."""

import json
import re
import shutil
from dataclasses import replace

import pytest
from ruamel.yaml import YAML

from kernelrank.analysis.applying import predicted_saving_ms
from kernelrank.commands import record
from kernelrank.formats.sites import IDLE, SiteTime, Step
from kernelrank.kinds import load_studies
from kernelrank.stages.jobs import StudyJob, read_job
from kernelrank.store import keys, layout
from modelled import EAGER, ENV, in_project, model_study, site_study, statuses
from support import Project, kernelrank

pytest.importorskip("torch")

# The pauses make its MLP and its Norm slow whatever the machine does meanwhile.
MODEL = """
    import time
    import torch
    from torch import nn

    class MLP(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.up, self.down, self.scale = nn.Linear(d, 2 * d), nn.Linear(2 * d, d, bias=False), 0.5

        def forward(self, x):
            time.sleep(0.02)
            return self.scale * self.down(torch.relu(self.up(x)))

    class Norm(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.weight = nn.Parameter(torch.rand(d) + 0.5)

        def forward(self, x):
            time.sleep(0.004)
            return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5) * self.weight

    class Block(nn.Module):
        def __init__(self, d):
            super().__init__()
            self.norm, self.mlp, self.spare = Norm(d), MLP(d), nn.Tanh()

        def forward(self, x):
            return x + self.mlp(self.norm(x))

    def load(d):
        return nn.Sequential(*[Block(d) for _ in range(3)]).eval()

    def inputs(batch, d):
        return {"input": torch.randn(batch, d)}
"""
MLP = """
    import torch

    def run(x, up_weight, up_bias, down_weight, scale):
        return scale * torch.relu(x @ up_weight.T + up_bias) @ down_weight.T
"""
NORM = "import torch\ndef run(x, weight):\n    return torch.nn.functional.rms_norm(x, weight.shape, weight, 1e-5)\n"
APPENDING = """
    import torch

    class Append(torch.nn.Module):
        def forward(self, x, cache):
            cache[3] = x
            return 2 * x

    class Model(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.append = Append()

        def forward(self, x, cache):
            return self.append(x, cache)

    def load():
        return Model()

    def inputs():
        return {"x": torch.randn(16), "cache": torch.zeros(2**18, 16)}
"""


def sites(project, *options):
    return kernelrank("sites", "m", *options, cwd=project.folder, env=ENV)


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("models") / "my project")
    slow_to_start = MLP + "\n    def setup():\n        __import__('time').sleep(0.04)\n"  # no part of a step
    project.write(
        {"model.py": MODEL, "mlp.py": slow_to_start, "bad.py": MLP.replace("scale * ", ""), "norm.py": NORM}
    ).configure(
        m=model_study(ours=["mlp", "norm"]) | {"targets": [{"predicted_saving": "0.5 to 2", "size": "b8"}]},
        mlp=site_study("MLP", quick="mlp.py", bad="bad.py"),
        norm=site_study("*.norm", quick="norm.py"),
    )
    project.output = project.run(env=ENV)
    return project


def test_the_sites_add_up_to_the_step_and_the_largest_comes_first(tuned):
    found = json.loads(sites(tuned, "--json").stdout)["sites"]

    assert [(row["at"], row["calls"]) for row in found[:2]] == [("MLP", 3), ("Norm", 3)]
    assert sum(row["share"] for row in found) == pytest.approx(1)
    assert found[0]["shapes"] == ["float32[1, 24]"] and found[0]["least_ms"] < found[0]["gain_ms"]
    assert "these are the CPU's times" in sites(tuned).stdout


def test_a_site_gets_its_sizes_and_its_reference_from_the_model(tuned):
    study = tuned.summary()["studies"]["mlp"]

    assert statuses(study) == {"original": "ok", "quick": "ok", "bad": "wrong"}
    assert {size: each["variant"] for size, each in study["by_size"].items()} == {"b1": "quick", "b8": "quick"}
    assert study["sizes"]["b8"]["x_0"] == 8
    assert len(list(tuned.folder.glob("results/mlp/captures/current/*.safetensors"))) == 6


def test_the_model_runs_with_the_winners_and_saves_what_was_predicted(tuned):
    study = tuned.summary()["studies"]["m"]
    ours = study["variants"]["ours"]

    assert study["selected"] == "ours"
    assert [(each["calls"], each["fallbacks"]) for each in ours["applied"].values()] == [(6, 0), (6, 0)]
    assert ours["applied"]["mlp"]["predicted_saving_ms"] == pytest.approx(60, rel=0.3)
    assert ours["sizes"]["b8"]["saving_ms"] == pytest.approx(ours["sizes"]["b8"]["predicted_saving_ms"], rel=0.3)
    assert 0 < ours["sizes"]["b8"]["saving_error_ms"] < ours["sizes"]["b8"]["saving_ms"]
    assert re.search("Predicted +Measured +Give or take", tuned.output)
    (target,), at = study["targets"], ours["sizes"]["b8"]
    assert target["metric"] == "predicted over measured saving of ours at b8" and target["interval"]
    assert target["actual"] == pytest.approx(at["predicted_saving_ms"] / at["saving_ms"])
    assert all("Where the step goes" in tuned.read(f"results/report.{kind}") for kind in ("html", "md"))


def test_apply_changes_no_weight_counts_what_was_never_checked_and_can_be_undone(tuned):
    printed = in_project(
        tuned,
        """
        import torch, model
        from kernelrank import api

        torch.set_grad_enabled(False)
        net, checked, other = model.load(24), torch.randn(8, 24), torch.randn(5, 24)
        before, state = [net(checked), net(other)], {name: each.clone() for name, each in net.state_dict().items()}
        for nearest in (False, True):
            applied = api.apply(net, "m", nearest=nearest)
            torch.testing.assert_close([net(checked), net(other)], before)
            torch.testing.assert_close(dict(net.state_dict()), state, rtol=0, atol=0)
            applied.undo()
            net(checked)
            print(applied.calls()[["at", "calls", "fallbacks"]].values.tolist())
            assert not any("forward" in vars(each) for each in net.modules())
        """,
    )

    assert printed == ["[['MLP', 6, 3], ['*.norm', 6, 3]]", "[['MLP', 6, 0], ['*.norm', 6, 0]]"]


def test_a_model_that_is_changed_or_copied_after_apply_gives_what_it_would_without(tuned):
    printed = in_project(
        tuned,
        """
        import copy, pickle, torch, model
        from kernelrank import api

        def doubled(net):
            net[0].mlp.up.weight.mul_(2)
            return net

        changes = {
            "copied": lambda net: doubled(copy.deepcopy(net)),
            "pickled": lambda net: doubled(pickle.loads(pickle.dumps(net))),
            "swapped": lambda net: (setattr(net[0].mlp, "up", torch.nn.Linear(24, 48)), net)[1],
            "wrapped": lambda net: (setattr(net[0].mlp, "up", torch.nn.Sequential(net[0].mlp.up, net[0].spare)), net)[1],
            "hooked": lambda net: (net[0].mlp.up.register_forward_hook(lambda _, __, out: 2 * out), net)[1],
        }
        torch.set_grad_enabled(False)
        x = torch.randn(8, 24)
        for name, change in changes.items():
            plain = model.load(24)
            applied = api.apply(net := copy.deepcopy(plain), "mlp")
            net(x)
            torch.testing.assert_close(*[(torch.manual_seed(0), change(each)(x))[1] for each in (net, plain)])
            print(name, *applied.calls().loc[0, ["calls", "fallbacks"]])

        first, second = api.apply(plain, "mlp"), api.apply(plain, "mlp")
        plain(x)
        first.undo(), second.undo()
        print(*[each.calls().loc[0, "calls"] for each in (first, second)], "forward" in vars(plain[0].mlp))
        """,
    )

    assert printed == ["copied 3 0", "pickled 3 0", "swapped 6 0", "wrapped 6 1", "hooked 6 1", "0 3 False"]


def test_torch_compile_goes_around_an_applied_site(tuned):
    printed = in_project(
        tuned,
        """
        import torch, model
        from kernelrank import api

        torch.set_grad_enabled(False)
        net, x = model.load(24), torch.randn(8, 24)
        before, applied, compiled = net(x), api.apply(net, "m"), torch.compile(net, backend="eager")
        torch.testing.assert_close([compiled(x), compiled(x)], [before, before])
        print(applied.calls()[["calls", "fallbacks"]].values.tolist())
        """,
    )

    assert printed == ["[[6, 0], [6, 0]]"]


@pytest.mark.parametrize(
    ("args", "options"),
    [((1,), {}), ((1, 2), {"c": 3}), ((1, 2, 7, 8), {"e": 9, "c": 0}), ((), {"b": 4, "a": 5})],
)
def test_a_calls_arguments_get_their_names_and_reach_the_original_again(args, options):
    from kernelrank.models.parts import Part

    def original(a, b=-1, *rest, c=-2, **others):
        return {"a": a, "b": b, "rest": rest, "c": c} | others

    part = Part("original", original, [])
    part.values(tuple(map(str, args)), dict.fromkeys(options))  # an earlier call leaves nothing behind
    named = part.values(args, options)

    assert list(named.items()) == list(original(*args, **options).items())
    assert part.with_own(named)(**named) == named == part.arguments(args, options)


def test_try_works_on_a_site_and_on_the_model(tuned):
    results = [
        kernelrank("try", *names, cwd=tuned.folder, env=ENV)
        for names in (("mlp", "bad"), ("m", "ours", "--size", "b1"))
    ]

    assert [done.returncode for done in results] == [1, 0], results


def test_an_edit_measures_only_what_it_touches(tuned):
    def ran(stage):
        return [label for name, label in tuned.ran if name == stage]

    assert tuned.jobs_run(env=ENV) == []
    tuned.write({"mlp.py": MLP.replace("scale * ", "1 * scale * ")})
    stale = "from kernelrank import api\ntry: api.apply(None, 'm')\nexcept api.KernelrankError as error: print(error)"
    assert in_project(tuned, stale) == ["mlp: quick has changed since it was measured. Run the report again."]
    tuned.run(env=ENV)
    assert (ran("capture"), ran("measure")) == ([], ["m", "mlp"])
    tuned.write({"model.py": MODEL.replace("1e-5", "1.0")}).run(env=ENV)
    assert ran("capture") == ["m", "mlp", "norm"]
    assert statuses(tuned.summary()["studies"]["norm"])["quick"] == "wrong"


def test_add_writes_a_study_and_a_variant_that_runs_and_a_mistake_changes_nothing(project):
    config = "studies:\n  m:  # mine\n    model: model.py\n    sizes: {b2: {batch: 2, d: 8}}\n    variants:\n      eager: {reference: eager}\n"
    project.write({"model.py": MODEL, "config/variants.yaml": config})

    refusals = [sites(project, "--add", at) for at in ("MPL", "Tanh")]
    assert [done.returncode for done in refusals] == [2, 2]
    assert "Did you mean 'MLP'?" in refusals[0].stderr and "is never called" in refusals[1].stderr
    assert project.read("config/variants.yaml") == config

    assert "mlp_first.py" in sites(project, "--add", "MLP").stdout
    assert "already" in sites(project, "--add", "MLP").stdout
    studies = YAML().load(project.read("config/variants.yaml"))["studies"]
    assert list(studies["m_mlp"]["variants"]) == ["original", "compiled", "first"]
    assert studies["m"]["variants"]["with_mlp"]["apply"] == ["m_mlp"] and "# mine" in project.read(
        "config/variants.yaml"
    )
    assert "up_weight,  # float32 [16, 8]" in project.read("mlp_first.py")
    done = kernelrank("try", "m_mlp", "first", cwd=project.folder, env=ENV)
    assert done.returncode == 0, done


def test_a_mistake_in_one_site_costs_no_other_study(project):
    """`loose` is right by its own tolerance, and the model's is stricter."""
    project.write({"model.py": MODEL, "loose.py": MLP.replace("scale * ", "1.02 * scale * "), "norm.py": NORM}).configure(
        m=model_study({"b2": {"batch": 2, "d": 24}}, spoilt=["norm", "mlp"], both=["mlp", "block"], lost=["typo"], good=["norm"]),
        mlp=site_study("MLP", loose="loose.py") | {"tolerance": {"rtol": 0.1, "atol": 0.01}},
        norm=site_study("Norm", quick="norm.py"),
        block=site_study("Block"),
        typo=site_study("Blok"),
        unused=site_study("Tanh"),
    ).run(env=ENV)  # fmt: skip
    studies = project.summary()["studies"]
    variants = studies["m"]["variants"]

    assert studies["m"]["selected"] == "good"
    assert variants["spoilt"]["status"] == "wrong" and "at the site 'MLP'" in variants["spoilt"]["message"]
    assert "overlap" in variants["both"]["message"]
    assert "Did you mean 'Block'?" in variants["lost"]["message"]
    assert "is never called" in studies["unused"]["variants"]["original"]["message"]
    refused = (
        "from kernelrank import api\ntry: api.apply(None, 'mlp')\nexcept api.KernelrankError as error: print(error)"
    )
    assert in_project(project, refused)[0].startswith("mlp: in the model, spoilt is wrong.")


CACHING = """
    import time
    import torch

    class Cache:
        def __init__(self, keys):
            self.keys, self.length = keys, torch.tensor(3)

    def append(x, cache, scales):
        time.sleep(0.01)
        cache.keys[:, int(cache.length)] = x * scales["key"]
        cache.length += 1
        return cache.keys.sum(1), None

    class Net(torch.nn.Module):
        def forward(self, x, cache):
            return append(x, cache, {"key": x.abs()})[0] + x

    def load():
        return Net()

    def inputs():
        return {"x": torch.randn(2, 5), "cache": Cache(torch.randn(2, 7, 5))}
"""
APPEND = """
    def run(x, cache, scales):
        keys = cache.keys{copy}
        keys[:, int(cache.length)] = x * scales["key"]
        cache.length += 1
        return keys.sum(1), None
"""


def test_what_a_function_changes_inside_an_object_counts(project):
    files = {"model.py": CACHING, "right.py": APPEND.format(copy=""), "forgets.py": APPEND.format(copy=".clone()")}
    project.write(files).configure(
        m=model_study({"one": {}}, ours=["append"]), append=site_study("model.append", right="right.py", forgets="forgets.py")
    ).run(env=ENV)  # fmt: skip
    studies = project.summary()["studies"]

    assert statuses(studies["append"]) == {"original": "ok", "right": "ok", "forgets": "wrong"}
    assert "cache[keys]" in studies["append"]["variants"]["forgets"]["message"]
    assert studies["m"]["selected"] == "ours" and studies["m"]["variants"]["ours"]["applied"]["append"]["calls"] == 1
    assert not [text for study in studies.values() for text in study["warnings"] if "no work" in text]


def test_a_training_step_checks_the_gradients_of_its_sites(project):
    frozen = MLP.replace("up_weight.T", "(up_weight.detach() + 0 * up_weight).T")
    project.write({"model.py": MODEL, "mlp.py": MLP, "frozen.py": frozen}).configure(
        m=model_study({"b4": {"batch": 4, "d": 24}}, ours=["mlp"]) | {"gradients": ["parameters"]},
        mlp=site_study("MLP", quick="mlp.py", frozen="frozen.py"),
    ).run(env=ENV)
    studies = project.summary()["studies"]

    assert statuses(studies["mlp"]) == {"original": "ok", "quick": "ok", "frozen": "wrong"}
    assert "grad_up_weight" in studies["mlp"]["variants"]["frozen"]["message"]
    assert studies["m"]["selected"] == "ours"


BUILT_IN = """
    import torch
    import torch.nn.functional as F

    class Net(torch.nn.Module):
        def __init__(self):
            super().__init__()
            self.mix, self.act, self.grow = torch.nn.Linear(8, 8), torch.nn.ReLU(inplace=True), torch.nn.Upsample(size=(5, 8))

        def forward(self, x):
            x = self.grow(self.act(self.mix(x)))
            return F.scaled_dot_product_attention(x, x[:, :2], x[:, :2], enable_gqa=True)

    def load():
        return Net()

    def inputs():
        return {"x": torch.randn(1, 4, 3, 8)}
"""


def test_torchs_own_functions_and_modules_are_sites_unless_they_overwrite_what_is_trained(project):
    same = "def run(original, **named):\n    return original(**named)\n"
    project.write({"model.py": BUILT_IN, "same.py": same}).configure(
        m=model_study({"one": {}}, ours=["attention", "grow"]) | {"gradients": ["parameters"]},
        attention=site_study("torch.nn.functional.scaled_dot_product_attention", same="same.py"),
        grow=site_study("Upsample", same="same.py"),
        act=site_study("ReLU"),
    ).run(env=ENV)
    studies = project.summary()["studies"]

    assert {status for name in ("m", "attention", "grow") for status in statuses(studies[name]).values()} == {"ok"}
    assert [each["fallbacks"] for each in studies["m"]["variants"]["ours"]["applied"].values()] == [0, 0]
    assert "Choose the module around it" in studies["act"]["variants"]["original"]["message"]


@pytest.mark.parametrize(
    ("study", "complaint"),
    [
        ({"site": {"study": "n", "at": "MLP"}}, "Did you mean 'm'?|'n'"),
        ({"site": {"study": "m", "at": "MLP"}, "sizes": {"a": {"n": 1}}}, "has no 'sizes'"),
        ({"model": "missing.py"}, "missing.py"),
        ({"model": "model.py", "variants": {"a": EAGER | {"apply": ["m"]}}}, "only a model's study can apply"),
    ],
)
def test_a_mistake_in_the_keys_is_named(project, study, complaint):
    project.write({"model.py": MODEL}).configure(m=model_study(), s={"variants": {"a": EAGER}} | study)

    done = kernelrank("try", "s", "a", cwd=project.folder, env=ENV)

    assert done.returncode == 2 and any(part in done.stderr for part in complaint.split("|")), done.stderr


@pytest.mark.parametrize(
    ("busy_ms", "on_host_ms", "expected_ms"),
    [(9.5, 2, 1), (4, None, 1), (4, 0, 0), (4, 2, 2), (4, -0.5, -0.5), (8, 9, 3)],
)
def test_outside_a_graph_the_prediction_lets_the_host_set_the_pace(busy_ms, on_host_ms, expected_ms):
    rows = [SiteTime("MLP", 1, busy_ms / 10, busy_ms), SiteTime(IDLE, 0, 1 - busy_ms / 10, 10 - busy_ms)]

    assert predicted_saving_ms(Step(10, "gpu", rows), 1, on_host_ms) == pytest.approx(expected_ms)


def test_on_a_cpu_the_host_always_sets_the_pace():
    assert predicted_saving_ms(Step(10, "cpu", [SiteTime("MLP", 1, 1, 10)]), 1, 0.25) == 0.25


DEEP = """
    import torch

    def load():
        blocks = [layer for _ in range(12) for layer in (torch.nn.Linear(64, 64), torch.nn.LayerNorm(64), torch.nn.GELU())]
        return torch.nn.Sequential(torch.nn.Embedding(99, 64), *blocks).bfloat16()

    def inputs(batch):
        return {"input": torch.randint(99, (batch,))}
"""
BY_LAYERS = """
    def run(model, input):
        x = model[0](input)
        for linear, norm in zip(model[1::3], model[2::3]):
            x = model[3](norm({}))
        return x
"""


def test_a_model_of_integers_alone_may_round_otherwise_in_every_layer_and_not_drop_its_biases(project):
    sums = {"rounds_twice": "x @ linear.weight.T + linear.bias", "no_bias": "x @ linear.weight.T"}
    project.write({f"{name}.py": BY_LAYERS.format(code) for name, code in sums.items()} | {"model.py": DEEP})
    study = model_study({"b": {"batch": 67}})
    study["variants"] |= {name: {"source": f"{name}.py"} for name in sums}
    project.configure(m=study).run(env=ENV)

    assert statuses(project.summary()["studies"]["m"]) == {"eager": "ok", "rounds_twice": "ok", "no_bias": "wrong"}


def recorded_as_if_on_a_gpu(project, monkeypatch):
    """The last run, under the keys that its variants have before they are moved to the CPU."""

    def last_run(study):
        job = read_job(layout.current_verdict(study.name), StudyJob)
        for path in (layout.output("profile", job.timing), layout.output("parse", layout.current_verdict(study.name))):
            path.write_text("{}")
        return job, {n: replace(job.variants[n], key=keys.variant_key(study, v)) for n, v in study.variants.items()}

    with monkeypatch.context() as patch:
        patch.chdir(project.folder)
        patch.setattr(record, "_last_run", last_run)
        for study in load_studies().values():
            record.record(study)
    shutil.rmtree(project.folder / "results")


def test_a_recorded_model_is_reported_without_running_until_a_winner_changes(project, monkeypatch):
    model = MODEL.replace("def load(d):", "def load(d):\n        open('loaded', 'w')")
    project.write({"model.py": model, "mlp.py": MLP, "norm.py": NORM}).configure(
        m=model_study(ours=["mlp"]), mlp=site_study("MLP", quick="mlp.py")
    ).run(env=ENV)
    live = project.summary()["studies"]
    recorded_as_if_on_a_gpu(project, monkeypatch)
    (project.folder / "loaded").unlink()
    project.run(env=ENV)
    again = project.summary()["studies"]

    assert not (project.folder / "loaded").exists() and {each["origin"] for each in again.values()} == {"recorded"}
    assert again["m"]["steps"] == live["m"]["steps"] and again["mlp"]["calls"] == live["mlp"]["calls"]
    assert again["m"]["variants"]["ours"]["applied"] == live["m"]["variants"]["ours"]["applied"]
    assert {path.name for path in project.folder.glob("kernels/*/recording/*")} == {
        "recording.json",
        "measurements.json.xz",
        "captured.json",
    }

    project.configure(m=model_study(ours=["mlp"]), mlp=site_study("MLP")).run(env=ENV)
    assert statuses(project.summary()["studies"]["m"]) == {"eager": "ok", "ours": "not_measured"}


def test_a_sites_process_keeps_only_the_modules_that_it_calls(project):
    code = """
        import gc, torch
        from kernelrank.models.problems import _only_parts

        found = _only_parts("kernels/llama/model.py", SIZE, "MLP", frozenset(["layers.1.mlp"]), torch.device("cpu"))
        print(*found, sum(each.numel() for each in gc.get_objects() if type(each) is torch.nn.Parameter))
    """.replace("SIZE", repr((("hidden", 64), ("intermediate", 32), ("kv_heads", 1), ("vocabulary", 50))))
    assert in_project(project.copy("kernels/llama"), code) == [f"layers.1.mlp {3 * 64 * 32}"]


def test_a_size_that_does_not_fit_is_lost_and_the_others_get_their_winners(project):
    cramped = MODEL.replace("torch.randn(batch, d)", "torch.randn(1 if batch == 1 else 2**50, d)")
    project.write({"model.py": cramped, "mlp.py": MLP}).configure(
        m=model_study(ours=["mlp"]),
        mlp=site_study("MLP", quick="mlp.py"),
        norm=site_study("Norm") | {"final": "b8"},
    ).run(env=ENV)
    model, site, named = project.summary()["studies"].values()

    assert list(site["by_size"]) == ["b1"] and "Size b8 was left out" in site["notes"][0]
    assert (model["selected"], model["final_sizes"], list(model["steps"])) == ("ours", ["b1"], ["b1"])
    assert "Size b8 does not fit in memory" in " ".join(model["warnings"])
    assert "It names size b8, which does not fit" in named["variants"]["original"]["message"]
    done = sites(project, "--size", "b8", "--json")
    assert done.returncode == 2 and "does not fit" in done.stderr


def test_a_cache_that_a_site_writes_to_is_no_part_of_its_least_time(project):
    project.write({"model.py": APPENDING}).configure(m=model_study({"one": {}}))

    (row,) = (row for row in json.loads(sites(project, "--json").stdout)["sites"] if row["at"] == "Append")

    assert row["least_ms"] < 0.001
