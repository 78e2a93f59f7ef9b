"""Choosing GPUs, with a stand-in for NVML."""

import os
import subprocess
import sys

import pytest

from support import kernelrank, mock_cards

# It ends only when a job on another card is running too, so it times out unless the studies run side by side.
MEETS_ANOTHER_CARD = """
    import glob, os, time
    open(f"on_{os.environ['CUDA_VISIBLE_DEVICES']}", "w")
    while len(glob.glob("on_*")) < 2:
        time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("visible", "indices"),
    [("2, 0", [2, 0]), ("0,2,-1,1", [0, 2]), ("-1", []), ("", []), ("GPU-1", [1]), ("3,1", [3]), ("1,3,", [1])],
)
def test_the_visible_cards_of_the_first_ones_model_are_used(tmp_path, visible, indices):
    code = "from kernelrank.measure.gpu.machine import alike_cards\nprint([card.handle for card in alike_cards()])"
    env = os.environ | mock_cards("AAAB", tmp_path) | {"CUDA_VISIBLE_DEVICES": visible}
    assert subprocess.check_output([sys.executable, "-c", code], env=env, text=True) == f"{indices}\n"


def test_a_card_that_is_not_there_is_named(project):
    project.configure(s={"variants": {"v": {"command": "true", "gpu": True}}})
    env = mock_cards("A", project.folder) | {"CUDA_VISIBLE_DEVICES": "5"}
    assert "CUDA_VISIBLE_DEVICES names '5'" in project.run(env=env, status=1)


def test_studies_run_side_by_side_on_the_visible_cards(project):
    study = {"time_budget": 0.1, "timeout": 60, "variants": {"v": {"command": "{python} meet.py", "gpu": True}}}
    project.write({"meet.py": MEETS_ANOTHER_CARD}).configure(a=study, b=study)
    project.run(env=mock_cards("AAA", project.folder) | {"CUDA_VISIBLE_DEVICES": "2,0"}, cores=2)
    assert sorted(path.name for path in project.folder.glob("on_*")) == ["on_GPU-0-mock", "on_GPU-2-mock"]
    assert [study["variants"]["v"]["status"] for study in project.summary()["studies"].values()] == ["ok", "ok"]


def test_a_broken_driver_is_not_passed_off_as_no_gpu(project):
    mock = """
        NVML_ERROR_LIBRARY_NOT_FOUND, NVML_ERROR_DRIVER_NOT_LOADED = 12, 9
        class NVMLError(Exception):
            value = 18
        def nvmlInit():
            raise NVMLError("Driver/library version mismatch")
    """
    project.write({"mock/pynvml.py": mock}).configure(s={"variants": {"v": {"command": "true", "gpu": True}}})
    env = {"PYTHONPATH": str(project.folder / "mock"), "CUDA_VISIBLE_DEVICES": "0"}
    assert "The NVIDIA driver does not work: Driver/library version mismatch" in project.run(env=env, status=1)
    doctor = kernelrank("doctor", cwd=project.folder, env=env)
    assert (doctor.returncode, doctor.stdout.split()[:2]) == (1, ["broken", "GPU"])
