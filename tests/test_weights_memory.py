"""What a model's weights take of a device, beyond their one copy."""

import pytest

from kernelrank.config.variant import Dialect
from kernelrank.device.devices import HOST
from kernelrank.engine.pool import MAX_PROCESSES, ProcessPool
from modelled import ENV, model_study, site_study, statuses

GB = 10**9
# Its terabyte of weights is one byte, seen many times.
VAST = """
    import time
    import torch

    class Slow(torch.nn.Module):
        def forward(self, x):
            time.sleep(0.03)
            return x.tanh()

    def load():
        model = torch.nn.Sequential(torch.nn.Linear(8, 8), Slow())
        model.vast = torch.nn.Parameter(torch.zeros(1, dtype=torch.int8).expand(10**12), requires_grad=False)
        return model

    def inputs(batch):
        return {"input": torch.randn(batch, 8)}
"""


@pytest.mark.parametrize(
    ("free_gb", "weights_gb", "processes"),
    [
        (80, 0, MAX_PROCESSES),
        (3.3, 0, 3),
        (2.2, 0, 0),
        (80, 2.5, MAX_PROCESSES),
        (23, 2.5, 3),
        (15.3, 2.5, 0),
        (23, 14, 0),
    ],
)
def test_variants_get_no_copies_that_would_crowd_out_the_checks(monkeypatch, free_gb, weights_gb, processes):
    monkeypatch.setattr(type(HOST), "free_and_total_bytes", lambda _: (int(free_gb * GB), 80 * GB))
    monkeypatch.setattr(type(HOST), "process_bytes", 0.75 * GB)

    assert ProcessPool(int(weights_gb * GB)).room(HOST.name) == processes


@pytest.mark.parametrize("device", ["cpu", pytest.param("cuda", marks=pytest.mark.gpu)])
def test_weights_move_alike_and_come_back_whatever_is_free(monkeypatch, device):
    torch = pytest.importorskip("torch")
    from kernelrank.checking import in_torch
    from kernelrank.device import devices

    monkeypatch.setattr(in_torch, "PIECE", 1000)
    caller = in_torch.TorchCaller(None, {}, 0, devices.named(device), Dialect(in_torch=True))
    weights = [torch.randn(70, 90, device=device).bfloat16().T, torch.tensor(0.5, device=device)]
    caller.weights, true, moved = lambda: weights, [each.clone() for each in weights], []
    for free_bytes in (GB, 0):
        monkeypatch.setattr(type(caller.device), "free_and_total_bytes", lambda _, free=free_bytes: (free, GB))
        with caller.weights_moved(0.05, seed=1):
            moved.append(weights[0].float())
        assert all(map(torch.equal, weights, true))

    assert torch.equal(*moved)
    assert float((moved[0] / true[0] - 1).std()) == pytest.approx(0.05, rel=0.1)
    assert caller.weights_size() == pytest.approx(float(true[0].float().square().mean().sqrt()))


def test_a_model_too_large_for_copies_is_ranked_with_its_winners_in_one_process(project):
    pytest.importorskip("torch")
    quicker = "import time\ndef run(x):\n    time.sleep(0.01)\n    return x.tanh()\n"
    project.write({"model.py": VAST, "tanh.py": quicker})
    project.configure(m=model_study({"b2": {"batch": 2}}, ours=["s"]), s=site_study("Slow", quicker="tanh.py"))
    project.run(env=ENV)
    study = project.summary()["studies"]["m"]

    assert statuses(study) == {"eager": "ok", "ours": "ok"} and study["selected"] == "ours"
    assert study["variants"]["ours"]["sizes"]["b2"]["predicted_saving_ms"] == pytest.approx(20, rel=0.3)
    assert any("timed in one process" in warning for warning in study["warnings"])


def test_a_full_card_does_not_send_a_draw_to_the_host_whose_numbers_differ():
    torch = pytest.importorskip("torch")
    from kernelrank.checking.in_torch import made_on

    def too_large(device):
        if device.type != "cpu":
            raise torch.OutOfMemoryError("CUDA out of memory.")

    elsewhere = torch.device("meta")
    assert made_on(elsewhere, lambda _: torch.ones(2)).is_meta
    assert made_on(elsewhere, lambda _: torch.ones(2).numpy()).sum() == 2
    with pytest.raises(torch.OutOfMemoryError):
        made_on(elsewhere, too_large)
