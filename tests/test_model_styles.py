"""Models as people write them: in inference mode, under autocast, with checkpoints, and partly compiled."""

import pytest

from kernelrank.dispatch.calling import Call
from kernelrank.dispatch.table import Code, Form, Output
from kernelrank.support import nesting
from modelled import ENV, in_project, model_study, site_study, statuses
from support import Project, kernelrank

torch = pytest.importorskip("torch")

# The pauses let any replacement win.
MODEL = """
import time
import torch
from torch import nn

class MLP(nn.Module):
    def __init__(self):
        super().__init__()
        self.up, self.down, self.scale = nn.Linear(48, 96), nn.Linear(96, 48), 0.5

    def forward(self, x):
        time.sleep(0.01)
        return self.scale * self.down(torch.nn.functional.silu(self.up(x)))

class Norm(nn.Module):
    def forward(self, x):
        return x * torch.rsqrt(x.pow(2).mean(-1, keepdim=True) + 1e-5)

class Append(nn.Module):
    def forward(self, x, cache):
        time.sleep(0.01)
        cache[3] = x[0]
        return 2 * x

class Net(nn.Module):
    def __init__(self):
        super().__init__()
        self.norm, self.first, self.second, self.append = Norm(), MLP(), MLP(), Append()

    def forward(self, x):
        return self.second(self.first(self.norm(x))).float()

def load():
    return Net()

def inputs():
    return {"x": torch.randn(32, 48)}
"""
MLP = """
import torch

def run(x, up_weight, up_bias, down_weight, down_bias, scale):
    hidden = x @ up_weight.T
    hidden = hidden + up_bias.to(hidden.dtype)
    return scale * torch.nn.functional.linear(hidden * hidden.sigmoid(), down_weight, down_bias)
"""
WIDE = MLP.rstrip() + ".float()\n"
IN_INFERENCE_MODE = """
load = torch.inference_mode()(load)

@torch.inference_mode()
def inputs():
    return {"x": torch.randn(32, 48), "cache": torch.zeros(8, 48)}

@torch.inference_mode()
def step(model, x, cache):
    own = cache.clone()
    return model.append(model(x), own), own
"""
UNDER_AUTOCAST = """
def step(model, x):
    with torch.autocast("cpu", torch.bfloat16):
        return model(x)
"""
CHECKPOINTED = """
from torch.utils.checkpoint import checkpoint

def step(model, x):
    with torch.autocast("cpu", torch.bfloat16):
        return checkpoint(model, x, use_reentrant=False).square().mean()
"""
ONE = {"one": {}}


def test_a_model_in_inference_mode_has_sites_whose_changes_in_place_count(project):
    forgets = "def run(x):\n    return 2 * x\n"
    appends = "def run(x, cache):\n    cache[3] = x[0]\n    return x + x\n"
    project.write({"model.py": MODEL + IN_INFERENCE_MODE, "mlp.py": MLP, "appends.py": appends, "forgets.py": forgets})
    project.configure(
        m=model_study(ONE, ours=["mlp", "append"]),
        mlp=site_study("MLP", quick="mlp.py"),
        append=site_study("Append", quick="appends.py", forgets="forgets.py"),
    ).run(env=ENV)
    model, _, append = project.summary()["studies"].values()

    assert statuses(append) == {"original": "ok", "quick": "ok", "forgets": "wrong"}
    assert model["selected"] == "ours"
    assert [(at["calls"], at["fallbacks"]) for at in model["variants"]["ours"]["applied"].values()] == [(2, 0), (1, 0)]


@pytest.fixture(scope="module")
def mixed(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("autocast") / "my project")
    norm = "import torch\ndef run(x):\n    return torch.nn.functional.rms_norm(x, (48,), eps=1e-5)"
    unbiased = "import torch\ndef run(model, x):\n    return model.second.down.bias.neg() + model(x)\n"
    study = model_study(ONE, ours=["mlp"])
    study["variants"]["unbiased"] = {"source": "unbiased.py"}
    project.write(
        {
            "model.py": MODEL + UNDER_AUTOCAST,
            "unbiased.py": unbiased,
            "mlp.py": MLP,
            "wide.py": WIDE,
            "own.py": "def run(original, x):\n    return original(x=x)\n",
            "norm.py": norm,
            "narrow.py": norm + ".bfloat16().float()",
        }
    ).configure(
        m=study,
        mlp=site_study("MLP", quick="mlp.py", wide="wide.py", own="own.py"),
        norm=site_study("Norm", quick="norm.py", narrow="narrow.py"),
    ).run(env=ENV)
    return project


def test_a_site_under_autocast_is_checked_in_the_precision_that_the_model_gives_it(mixed):
    _, mlp, norm = mixed.summary()["studies"].values()

    assert statuses(mlp) == {"original": "ok", "quick": "ok", "wide": "wrong", "own": "ok"}
    assert "returned float32[32, 48], expected bfloat16[32, 48]" in mlp["variants"]["wide"]["message"]
    assert statuses(norm) == {"original": "ok", "quick": "ok", "narrow": "wrong"}


def test_a_float32_result_of_autocast_may_be_rounded_otherwise_and_no_more(mixed):
    model = mixed.summary()["studies"]["m"]
    ours = model["variants"]["ours"]

    assert statuses(model) == {"eager": "ok", "ours": "ok", "unbiased": "wrong"}
    assert ours["error"] > 1e-3 and "bfloat16, which the reference uses" in ours["tolerance"]


def test_so_may_that_of_a_reference_with_a_kernel_that_refuses_float32(project):
    problem = """
        import torch

        def inputs(n):
            return {"x": torch.randn(n, n)}

        def reference(x):
            with torch.autocast("cpu", torch.bfloat16):
                product = x @ x
            assert product.dtype == torch.bfloat16
            return {"out": product.float()}
    """
    codes = {"exact": "x @ x", "transposed": "x @ x.T"}
    variants = {name: {"source": f"{name}.py"} for name in codes}
    project.write({f"{name}.py": f"def run(x):\n    return {code}\n" for name, code in codes.items()})
    project.write({"problem.py": problem}).configure(
        s={
            "problem": "problem.py",
            "arrays": "torch",
            "sizes": {"a": {"n": 40}},
            "time_budget": 0.05,
            "variants": variants,
        }
    ).run(env=ENV)

    assert statuses(project.summary()["studies"]["s"]) == {"exact": "ok", "transposed": "wrong"}


def test_a_winner_under_autocast_is_not_applied_outside_it(mixed):
    code = """
        import torch, model
        from kernelrank import api

        net, x = model.load(), torch.randn(32, 48)
        with api.apply(net, "mlp") as applied, torch.no_grad():
            for step in (model.step, lambda net, x: net(x)):
                step(net, x)
                print(*applied.calls().loc[0, ["calls", "fallbacks"]])
    """
    assert in_project(mixed, code) == ["2 0", "4 2"]


def test_an_exported_site_needs_only_its_tensors_and_runs_as_it_was_checked(mixed):
    assert kernelrank("export", "mlp", "-o", "fast", cwd=mixed.folder, env=ENV).returncode == 0
    code = """
        import pytest, torch, fast, model

        mlp, x = model.MLP(), torch.randn(32, 48)
        weights = {name.replace(".", "_"): each.detach() for name, each in mlp.named_parameters()}
        with torch.autocast("cpu", torch.bfloat16):
            usual = mlp(x)
        for got in (fast.run(x=x, **weights), fast.prepare(**weights)(x=x)):
            torch.testing.assert_close(got["out"], usual, rtol=0.02, atol=0.005)
        print(pytest.raises(ValueError, fast.run, x=x, training=False, **weights).value)
        print(pytest.raises(TypeError, fast.run, **weights).value)
    """
    assert in_project(mixed, code) == [
        "mlp: no variant here is for such inputs, and there is no reference",
        "mlp: run() lacks 'x'. Its inputs are: down_bias, down_weight, up_bias, up_weight, x",
    ]


@pytest.mark.parametrize("variant", ["own", "original"])
def test_a_variant_that_needs_the_model_is_not_exported(mixed, variant):
    done = kernelrank("export", "mlp", "--variant", variant, "-o", "needy", cwd=mixed.folder, env=ENV)

    assert done.returncode == 2 and f"{variant} needs the model's own code" in done.stderr
    assert not (mixed.folder / "needy").exists()


def test_a_training_step_with_autocast_and_a_checkpoint_gets_its_winners(project):
    frozen = MLP.replace("up_weight.T", "(up_weight.detach() + 0 * up_weight).T")
    project.write({"model.py": MODEL + CHECKPOINTED, "mlp.py": MLP, "frozen.py": frozen}).configure(
        m=model_study(ONE, ours=["mlp"]) | {"gradients": ["parameters"]},
        mlp=site_study("MLP", quick="mlp.py", frozen="frozen.py"),
    ).run(env=ENV)
    model, mlp = project.summary()["studies"].values()

    assert statuses(mlp) == {"original": "ok", "quick": "ok", "frozen": "wrong"}
    assert statuses(model) == {"eager": "ok", "ours": "ok"} and model["selected"] == "ours"


@pytest.mark.gpu
@pytest.mark.parametrize("keys", [{}, {"gradients": ["parameters"]}], ids=["inference", "training"])
def test_so_do_such_steps_on_a_gpu(project, keys):
    step = CHECKPOINTED if keys else UNDER_AUTOCAST + "step = torch.inference_mode()(step)\n"
    site = site_study("MLP", quick="mlp.py", wide="wide.py")
    del site["variants"]["original"]  # the GPU's clock does not see its pause
    project.write({"model.py": MODEL + step.replace('"cpu"', '"cuda"'), "mlp.py": MLP, "wide.py": WIDE})
    project.configure(m=model_study(ONE, ours=["mlp"]) | keys, mlp=site).run()
    model, mlp = project.summary()["studies"].values()

    assert (statuses(mlp), statuses(model)) == ({"quick": "ok", "wide": "wrong"}, {"eager": "ok", "ours": "ok"})
    assert model["variants"]["ours"]["applied"]["mlp"]["fallbacks"] == 0


def test_a_checkpoint_gets_the_gradient_of_the_first_calls_own_random_numbers():
    class Hooks:
        @staticmethod
        def run(x):
            return x * torch.rand_like(x)

    x = torch.ones(64, requires_grad=True)
    form = Form({}, {}, {}, {"out": Output((64,), "float32")}, {"out": nesting.Slot("out")})
    call = Call(Hooks, (), Code("", "torch", "cpu"), form, {"x": x})
    out = torch.utils.checkpoint.checkpoint(lambda x: call({"x": x})["out"], x, use_reentrant=False)

    assert torch.equal(torch.autograd.grad(out.sum(), x)[0], out)


def test_a_module_inside_what_the_model_compiles_itself_can_be_a_site(project):
    partly = "def load():\n    net = Net()\n    net.first.forward = torch.compile(net.first.forward, backend='eager')\n    return net\n"
    project.write({"model.py": MODEL + partly}).configure(m=model_study(ONE))

    done = kernelrank("sites", "m", "--add", "first.up", cwd=project.folder, env=ENV)

    assert done.returncode == 0, done.stderr
    assert "MLP" in kernelrank("sites", "m", cwd=project.folder, env=ENV).stdout
    assert "input,  # float32 [32, 48]" in project.read("up_first.py")


BACKWARD = "def step(model, x):\n    loss = model(x).sum()\n    loss.backward()\n    return loss\n"


@pytest.mark.parametrize(
    ("code", "keys", "said"),
    [
        ("def load():\n    return torch.compile(Net())\n", {}, "load() returns a compiled module"),
        (
            "def load():\n    return torch.jit.trace(Net(), torch.ones(32, 48))\n",
            {},
            "load() returns a compiled module",
        ),
        (BACKWARD, {}, "must not call backward()"),
        (BACKWARD, {"gradients": ["parameters"]}, "must not call backward()"),
    ],
    ids=["compiled", "traced", "backward", "backward with gradients"],
)
def test_what_a_models_file_must_leave_to_kernelrank_is_named(project, code, keys, said):
    project.write({"model.py": MODEL + code}).configure(m=model_study(ONE) | keys)

    done = kernelrank("sites", "m", cwd=project.folder, env=ENV)

    assert done.returncode == 2 and said in done.stderr and "Traceback" not in done.stderr


def test_a_winner_may_return_its_outputs_in_another_tuple_at_each_call():
    """`cache` is changed in place, so it may be returned, be None, or be left out."""
    ways = iter([lambda a, b, c: ((a, b), c), lambda a, b, c: (a, b), lambda a, b, c: ((a, b), None)] * 3)

    class Hooks:
        @staticmethod
        def run(x, cache):
            return next(ways)(x + 1, x + 2, cache.add_(1))

    outputs = dict.fromkeys(["out[0]", "out[1]"], Output((), "float32")) | {"cache": Output((), "float32", "cache")}
    results = {"out": (nesting.Slot("out[0]"), nesting.Slot("out[1]")), "cache": nesting.Slot("cache")}
    inputs = {"x": torch.tensor(0.0), "cache": torch.tensor(0.0)}
    call = Call(Hooks, (), Code("", "torch", "cpu"), Form({}, {}, {}, outputs, results), inputs)

    for count in range(1, 9):
        found = call(inputs | {"x": torch.tensor(10.0 * count)})
        assert found == {"out[0]": 10 * count + 1, "out[1]": 10 * count + 2, "cache": count}
