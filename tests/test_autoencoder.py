"""What can be checked of the autoencoder studies with no GPU."""

import os
import subprocess
import sys

import numpy as np
import pytest
from kernels.autoencoder import network, problem
from ruamel.yaml import YAML

from support import ROOT, importing


def test_the_reference_gradient_is_the_slope_of_its_loss():
    rng = np.random.default_rng(0)
    inputs = problem.inputs(rng, np, batch=1)
    images, parameters = inputs["images"], inputs["parameters"].astype(np.float64)
    assert parameters.size == 751_875
    reference, step = problem.reference(np, images, parameters), 1e-8
    for number in range(1, 6):
        direction = np.zeros_like(parameters)
        weights, bias = network.split(direction)[number - 1]
        weights[...], bias[...] = rng.standard_normal(weights.shape), rng.standard_normal(bias.shape)
        ahead, behind = (
            problem.reference(np, images, parameters + sign * step * direction)["loss"][0] for sign in (1, -1)
        )
        slope = (reference[f"weights{number}"] * weights).sum() + (reference[f"bias{number}"] * bias).sum()
        assert (ahead - behind) / (2 * step) == pytest.approx(slope, rel=1e-3)


def test_the_trainer_refuses_missing_and_truncated_data(nvcc, tmp_path):
    folder = ROOT / "kernels/autoencoder_training"
    subprocess.run([nvcc, "-std=c++17", folder / "train_v1_tiled.cu", "-o", tmp_path / "trainer"], check=True)

    def complaint():
        command = [sys.executable, folder / "with_data.py", tmp_path / "trainer", tmp_path, "1", "50", tmp_path / "out"]
        done = subprocess.run(command, capture_output=True, text=True)
        assert done.returncode == 1
        return done.stderr

    assert "data_batch_1.bin: is missing" in complaint()
    (tmp_path / "data_batch_1.bin").write_bytes(bytes(3073 * 9))
    assert "data_batch_1.bin: is truncated, at 27657 bytes" in complaint()


@pytest.mark.parametrize(
    ("epochs", "batch", "complaint"),
    [("0", "2", "at least one epoch"), ("1", "many", "usage"), ("1", "10", "fewer images than one batch")],
)
def test_the_trainer_in_torch_refuses_a_run_with_no_step(project, epochs, batch, complaint):
    """It starts as its study starts it, and beside an installed package that is called `kernels` too."""
    pytest.importorskip("torch")
    project.write({"installed/kernels/__init__.py": ""})
    (data := project.folder / "nine.bin").write_bytes(bytes(3073 * 9))
    study = YAML(typ="safe").load(ROOT / "config/variants.yaml")["studies"]["autoencoder_training"]
    values = {"python": sys.executable, "data": data, "epochs": epochs, "batch": batch, "build_dir": project.folder}
    command = [word.format(**values) for word in study["variants"]["torch_graph"]["command"].split()]
    env = os.environ | importing(project.folder / "installed")

    done = subprocess.run(command, cwd=ROOT, env=env, capture_output=True, text=True)
    assert done.returncode == 1 and complaint in done.stderr and "Traceback" not in done.stderr
