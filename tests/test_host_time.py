"""The time of a site's calls inside a step, on a clock that only the model moves."""

from types import SimpleNamespace

import pytest

from modelled import ENV, model_study, site_study, statuses

torch = pytest.importorskip("torch")

from kernelrank.models import host_time, parts  # noqa: E402

CLOCK = [0.0]


class Costing(torch.autograd.Function):
    @staticmethod
    def forward(ctx, x, forward_ms, backward_ms):
        ctx.backward_ms = backward_ms
        CLOCK[0] += forward_ms / 1e3
        return x.clone()

    @staticmethod
    def backward(ctx, upstream):
        CLOCK[0] += ctx.backward_ms / 1e3
        return upstream, None, None


class Gate(torch.nn.Module):
    def __init__(self):
        super().__init__()
        self.weight = torch.nn.Parameter(torch.ones(3))

    def forward(self, x):
        return Costing.apply(Costing.apply(x, 1, 10) * Costing.apply(self.weight, 2, 20), 4, 40)


@pytest.mark.parametrize(("trains", "expected_ms"), [(False, 2 * (7 - 3)), (True, 2 * (77 - 3 - 5))])
def test_only_the_sites_own_part_of_each_pass_counts(monkeypatch, trains, expected_ms):
    monkeypatch.setattr(host_time, "time", SimpleNamespace(perf_counter=lambda: CLOCK[0], monotonic=float))
    model = torch.nn.ModuleList([Gate(), Gate()])
    site = SimpleNamespace(
        chosen=SimpleNamespace(study="gate"),
        parts=parts.find(model, "Gate"),
        replacements=[lambda args, _, gate=gate: Costing.apply(args[0] * gate.weight, 3, 5) for gate in model],
    )

    def step(patch):
        patch.install()
        with torch.set_grad_enabled(trains):
            x = torch.ones(3, requires_grad=True)
            for gate in model:
                x = Costing.apply(x, 100, CLOCK[0] % 1 * 1000)  # the rest of the step is never twice the same
                x = Costing.apply(x, 100, CLOCK[0] % 1 * 1000) + gate(x)
        if trains:
            x.sum().backward()
        patch.undo()

    assert host_time.saved_ms([site], step) == {"gate": pytest.approx(expected_ms)}


def test_each_of_the_steps_that_time_a_site_has_the_whole_timeout(project):
    model = """
        import time
        import torch

        class Slow(torch.nn.Module):
            def forward(self, x):
                time.sleep(0.02)
                return x.tanh()

        def load():
            return torch.nn.Sequential(Slow())

        def step(model, x):
            time.sleep(0.6)
            return model(x)

        def inputs(batch):
            return {"x": torch.randn(batch)}
    """
    study = model_study({"b2": {"batch": 2}}, ours=["s"]) | {"fixed": "all"}
    study["variants"]["ours"]["timeout"] = 2
    project.write({"model.py": model, "tanh.py": "def run(x): return x.tanh()"})
    project.configure(m=study, s=site_study("Slow", quick="tanh.py")).run(env=ENV)

    assert statuses(project.summary()["studies"]["m"]) == {"eager": "ok", "ours": "ok"}
