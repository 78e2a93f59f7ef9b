"""Choosing GPUs, with a stand-in for NVML."""

import ast
import json
import os
import subprocess
import sys

import pytest

from support import DOUBLING, kernelrank, mock_cards

# It ends only when a job on another card is running too, so it times out unless the studies run side by side.
MEETS_ANOTHER_CARD = """
    import glob, os, time
    open(f"on_{os.environ['CUDA_VISIBLE_DEVICES']}", "w")
    while len(glob.glob("on_*")) < 2:
        time.sleep(0.01)
"""


@pytest.mark.parametrize(
    ("visible", "indices"),
    [
        ("2, 0", [2, 0]),
        ("0,2,-1,1", [0, 2]),
        ("-1", []),
        ("", []),
        ("GPU-1", [1]),
        ("3,1", [3]),
        ("1,3,", [1]),
        ("2,9,0", [2]),
        ("1,GPU-nope", [1]),
    ],
)
def test_the_visible_cards_of_the_first_ones_model_are_used(tmp_path, visible, indices):
    code = "from kernelrank.device.cards import alike_cards\nprint([card.handle for card in alike_cards()])"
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


def asked(expression, models, folder, **variables):
    code = f"from kernelrank.device import cards, claims, machine, monitor\nprint(repr(({expression})))"
    env = {name: value for name, value in os.environ.items() if name != "CUDA_VISIBLE_DEVICES"}
    env |= mock_cards(models, folder) | variables
    return ast.literal_eval(subprocess.check_output([sys.executable, "-c", code], env=env, text=True))


@pytest.mark.parametrize("fault", ["denied", "lost"])
def test_a_card_that_cannot_be_opened_does_not_block_the_others(tmp_path, fault):
    uuids = "[card.uuid for card in cards.cards()]"
    assert asked(uuids, ["A", fault, "A"], tmp_path) == ["GPU-0-mock", "GPU-2-mock"]
    assert asked(uuids, [fault, "A"], tmp_path, CUDA_VISIBLE_DEVICES="0") == ["GPU-1-mock"]


def test_a_denied_card_alone_gets_advice_that_fits(project):
    project.configure(s={"variants": {"v": {"command": "true", "gpu": True}}})
    said = project.run(env=mock_cards(["denied"], project.folder) | {"CUDA_VISIBLE_DEVICES": "0"}, status=1)
    assert "GPU 0 cannot be used: Insufficient Permissions" in said and "reboot" not in said


@pytest.mark.parametrize("visible", [None, "0", "GPU-0-mock", "MIG-0-1-mock"])
def test_a_slice_has_its_own_name_and_memory_and_no_energy(tmp_path, visible):
    facts = "(here := machine.describe()).gpu, here.gpu_memory_bytes, here.arch, monitor.energy_j(cards.cards()[0])"
    variables = {"CUDA_VISIBLE_DEVICES": visible} if visible else {}
    assert asked(facts, ["sliced"], tmp_path, **variables) == ("sliced MIG 1g 10gb", 10 * 2**30, "sm_90", None)
    assert asked(facts, ["whole"], tmp_path) == ("whole", 80 * 2**30, "sm_90", 5)


def test_a_jetson_is_named_to_cuda_by_its_number(project):
    project.write({"say.py": "import os\nopen('visible', 'w').write(os.environ['CUDA_VISIBLE_DEVICES'])"})
    project.configure(s={"time_budget": 0.1, "variants": {"v": {"command": "{python} say.py", "gpu": True}}})
    project.run(env=mock_cards(["Orin"], project.folder) | {"CUDA_VISIBLE_DEVICES": "0"})
    assert (project.read("visible"), project.summary()["studies"]["s"]["machine"]["gpu"]) == ("0", "Orin")


@pytest.mark.parametrize(("taken_gib", "seats"), [(0, 8), (55, 2), (74, 1)])
def test_checks_share_only_the_memory_that_is_free(tmp_path, taken_gib, seats):
    assert asked("claims.seats_on(machine.describe())", "A", tmp_path, MOCK_TAKEN_GIB=str(taken_gib)) == seats


def test_a_card_in_exclusive_mode_or_under_mps_takes_one_job_at_a_time(tmp_path):
    question = "claims.seats_on(machine.describe())"
    assert asked(question, "A", tmp_path, MOCK_COMPUTE_MODE="3") == 1
    assert asked(question, "A", tmp_path, CUDA_MPS_PIPE_DIRECTORY=str(tmp_path)) == 8
    (tmp_path / "control").touch()
    assert asked(question, "A", tmp_path, CUDA_MPS_PIPE_DIRECTORY=str(tmp_path)) == 1


SECOND_CARD_FIRST = """
    from types import SimpleNamespace
    def cuInit(flags): return (0,)
    def cuDeviceGetCount(): return 0, 2
    def cuDeviceGet(index): return 0, 1 - index
    def cuDeviceGetUuid(card): return 0, SimpleNamespace(bytes=bytes([card]))
"""


@pytest.mark.parametrize(("order", "model"), [("FASTEST_FIRST", "fast"), ("PCI_BUS_ID", "slow")])
def test_a_number_names_the_card_that_cuda_gives_it_to(project, order, model):
    project.write({"cuda/__init__.py": "", "cuda/bindings/driver.py": SECOND_CARD_FIRST})
    path = os.pathsep.join([mock_cards([], "")["PYTHONPATH"], str(project.folder)])
    env = {"PYTHONPATH": path, "MOCK_HEX_UUIDS": "1", "CUDA_VISIBLE_DEVICES": "0", "CUDA_DEVICE_ORDER": order}
    assert asked("machine.describe().gpu", ["slow", "fast"], project.folder, **env) == model


def test_a_search_on_a_card_with_one_seat_does_not_announce_its_own_checks(project):
    sweep = {"command": "sleep 0.0{N}", "gpu": True, "params": {"N": [1, 2, 3, 4, 5]}, "search": 4}
    project.configure(s={"time_budget": 0.05, "variants": {"sweep": sweep}})
    said = project.run(env=mock_cards("A", project.folder) | {"CUDA_VISIBLE_DEVICES": "0"}, cores=2)
    assert "4 of 4 points" in said and "Waiting for another" not in said


def test_a_study_that_tunes_or_searches_gets_no_neighbours(project, tmp_path):
    run = "def run(x): return 2 * x\n"
    texts = {"plain": run, "tuned": f"# triton.autotune\n{run}", "compiled": f"# torch.compile\n{run}", "searched": run}
    project.write({f"{name}.py": text for name, text in texts.items()} | {"problem.py": DOUBLING})
    own = {"searched": {"params": {"K": list(range(20))}, "search": 10}}
    study = {"problem": "problem.py", "sizes": {"only": {"n": 9}}}
    project.configure(**{n: study | {"variants": {"v": {"source": f"{n}.py"} | own.get(n, {})}} for n in texts})
    project.run("--until", "build", env=mock_cards(["A"], tmp_path), cores=4)
    jobs = (json.loads(path.read_text()) for path in project.folder.glob("results/*/timing/*/job.json"))
    assert {job["label"] for job in jobs if job.get("seats", 1) > 1} == {"plain"}
