"""What reruns and what does not, through Snakemake itself."""

import json
import os
import signal
import subprocess
import sys
import time

import pytest

from support import DOUBLING, NO_GPU, kernelrank, sleeper


def configure(project, speedup=">= 2", **more):
    variants = {name: {"source": f"{name}.py", "arrays": "numpy"} for name in ("slow", "quick")} | more
    entry = {"problem": "problem.py", "sizes": {"only": {"n": 100}}, "time_budget": 0.3, "variants": variants}
    return project.configure(demo=entry | {"targets": [{"speedup": speedup}]})


@pytest.fixture
def demo(project):
    return configure(project.write({"problem.py": DOUBLING, "slow.py": sleeper(0.02), "quick.py": sleeper(0.001)}))


def test_only_what_an_edit_touches_is_rerun(demo):
    output = demo.run(env=NO_GPU)
    first = demo.summary()
    assert (first["format"], first["studies"]["demo"]["selected"], first["studies"]["demo"]["verdict"]) == (
        1,
        "quick",
        "success",
    )
    assert output.rstrip().endswith("Report: results/report.html")
    assert all(word in output for word in ("Speedup", "Overall", "measured on the CPU"))
    assert demo.jobs_run(env=NO_GPU) == []

    assert configure(demo, ">= 1000").jobs_run(env=NO_GPU) == [("judge", "demo")]
    assert demo.summary()["studies"]["demo"]["verdict"] == "failed"
    assert kernelrank("verdict", cwd=demo.folder).returncode == 1

    before = os.stat(demo.folder / "quick.py")
    configure(demo).write({"quick.py": "def run(x): return 3 * x"})
    os.utime(demo.folder / "quick.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert demo.jobs_run(env=NO_GPU) == [
        ("build", "demo/quick"),
        ("judge", "demo"),
        ("measure", "demo"),
    ]
    assert demo.summary()["studies"]["demo"]["variants"]["quick"]["status"] == "wrong"

    assert demo.write({"quick.py": sleeper(0.001)}).jobs_run(env=NO_GPU) == [("judge", "demo")]
    assert (
        demo.summary()["studies"]["demo"]["variants"]["quick"]["final_ms"]
        == first["studies"]["demo"]["variants"]["quick"]["final_ms"]
    )
    log = demo.read("results/logs/demo_log.md")
    assert "Earlier failed attempts at quick" in log and "elements are wrong" in log
    assert [line for line in log.splitlines() if line.startswith("## ")][3] == "## Phase 4: the selected kernel"

    assert ("build", "demo/slow") in demo.jobs_run("--config", "remeasure=demo", env=NO_GPU)


def test_a_failed_variant_is_retried_on_request_and_a_removed_one_leaves(demo):
    flaky = "import os\ndef run(x):\n    assert os.path.exists('mended')\n    return 2 * x"
    configure(demo.write({"flaky.py": flaky}), flaky={"source": "flaky.py", "arrays": "numpy"}).run(env=NO_GPU)
    assert demo.summary()["studies"]["demo"]["variants"]["flaky"]["status"] == "crashed"
    demo.write({"mended": ""}).run("--config", "retry=true", env=NO_GPU)
    assert demo.summary()["studies"]["demo"]["variants"]["flaky"]["status"] == "ok"
    assert ("build", "demo/slow") not in demo.ran
    configure(demo).run(env=NO_GPU)
    assert "flaky" not in demo.read("results/report.html")


@pytest.mark.parametrize("number", [signal.SIGINT, signal.SIGKILL])
def test_the_same_command_finishes_an_interrupted_run(demo, number):
    stalls = "import os, time\ndef run(x):\n    while os.path.exists('stall'):\n        open('stalled', 'w'); time.sleep(0.05)\n    return 2 * x"
    demo.write({"quick.py": stalls, "stall": "", "results/report.html": "the last good report"})
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    with subprocess.Popen(
        demo.command(), cwd=demo.folder, env=os.environ | NO_GPU, start_new_session=True, **quiet
    ) as run:
        while not (demo.folder / "stalled").exists():
            assert run.poll() is None
            time.sleep(0.05)
        os.killpg(run.pid, number)
    assert demo.read("results/report.html") == "the last good report"
    (demo.folder / "stall").unlink()
    demo.run(env=NO_GPU)
    assert demo.summary()["studies"]["demo"]["variants"]["quick"]["status"] == "ok"


@pytest.fixture
def small_disk(demo):
    results = demo.folder / "results"
    results.mkdir()
    if subprocess.run(["sh", "-c", 'mount -t tmpfs -o size=8m none "$0"', results], capture_output=True).returncode:
        pytest.skip("no right to mount a small file system")
    yield results
    subprocess.run(["umount", results], check=True)


def test_a_full_disk_is_not_blamed_on_a_variant_and_spares_the_last_report(demo, small_disk):
    demo.run(env=NO_GPU)
    report = demo.read("results/report.html")
    fills = "import os\ndef run(x):\n    if os.path.exists('fill'):\n        open('results/filler', 'wb').write(bytes(2**24))\n    return 2 * x"
    assert "a disk is full" in demo.write({"quick.py": fills, "fill": ""}).run(env=NO_GPU, status=1).lower()
    assert demo.read("results/report.html") == report
    for path in (small_disk / "filler", demo.folder / "fill"):
        path.unlink()
    demo.run(env=NO_GPU)
    assert demo.summary()["studies"]["demo"]["variants"]["quick"]["status"] == "ok"


def test_nothing_else_runs_while_a_study_is_timed(project):
    noting = "import os, time\ndef run(x):\n    print(time.time(), file=open(f'study{len(x)}', 'a'))\n    time.sleep(0.01)\n    return 2 * x"
    entry = {
        "problem": "problem.py",
        "time_budget": 0.3,
        "fixed": "all",
        "variants": {"v": {"source": "v.py", "arrays": "numpy"}},
    }
    studies = {name: entry | {"sizes": {"only": {"n": 9 + place}}} for place, name in enumerate("abc")}
    project.write({"problem.py": DOUBLING, "v.py": noting}).configure(**studies).run(env=NO_GPU, cores=4)
    runs = [list(map(float, path.read_text().split())) for path in project.folder.glob("study*")]
    assert len(runs) == 3
    for own in runs:  # its first two runs are its check's
        assert not any(own[2] < moment < own[-1] for other in runs if other is not own for moment in other)
    project.run("--config", "studies=a,c", env=NO_GPU)
    assert list(project.summary()["studies"]) == ["a", "c"]


def test_a_mistake_stops_the_run_before_any_work(demo):
    output = configure(demo, "fast").run(env=NO_GPU, status=1)
    assert "config/variants.yaml:" in output.splitlines()[-1]
    assert not (demo.folder / "results").exists()


def test_a_library_that_is_installed_but_broken_costs_only_its_variants(demo):
    broken = {
        "site/cupy_backends/__init__.py": "raise TypeError('cudaMemAdvise has wrong signature')",
        "site/torch/__init__.py": "raise OSError('libcudnn.so.9: cannot open shared object file')",
    }
    demo.write(broken | {"k.cu": "__global__ void k(float* out) {}", "uses_torch.py": "import torch\n" + sleeper(0)})
    configure(
        demo, gpu={"source": "k.cu", "threads": "n", "block": 32}, torch={"source": "uses_torch.py", "arrays": "numpy"}
    )
    env = NO_GPU | {"PYTHONPATH": str(demo.folder / "site"), "KERNELRANK_NVCC": ""}  # nvcc would build it instead
    demo.run(env=env)
    variants = demo.summary()["studies"]["demo"]["variants"]
    assert variants["quick"]["rank"] == 1
    assert "wrong signature" in variants["gpu"]["notes"][0]
    assert (variants["torch"]["status"], "libcudnn" in variants["torch"]["message"]) == ("crashed", True)
    doctor = kernelrank("doctor", cwd=demo.folder, env=env)
    assert (doctor.returncode, doctor.stderr) == (1, "")
    (line,) = [line for line in doctor.stdout.splitlines() if line.startswith("broken  NVRTC")]
    assert "wrong signature" in line and "-m pip install 'kernelrank[cuda" in line


def test_a_cluster_runs_the_same_rules(demo):
    pytest.importorskip("snakemake_executor_plugin_cluster_generic")
    demo.write({"submit.sh": 'sh "$1" >&2\necho 1', "k.cu": "__global__ void k(float* out) {}"})
    configure(demo, gpu={"source": "k.cu", "threads": "n", "block": 32})
    submit = ["--executor", "cluster-generic", "--cluster-generic-submit-cmd", "sh submit.sh", "--jobs", "4"]
    demo.run(*submit, "--seconds-between-status-checks", "1", env=NO_GPU)
    variants = demo.summary()["studies"]["demo"]["variants"]
    assert list(demo.folder.glob("results/.machine/*/probe.log"))
    assert (variants["quick"]["rank"], variants["gpu"]["status"]) == (1, "not_measured")


def test_init_makes_a_project_that_runs_and_overwrites_nothing(tmp_path):
    folder = tmp_path / "my kernels"
    assert kernelrank("init", folder).returncode == 0
    subprocess.run(
        [sys.executable, "-m", "snakemake", "--cores", "1", "report"], cwd=folder, env=os.environ | NO_GPU, check=True
    )
    variants = json.loads((folder / "results/summary.json").read_text())["studies"]["saxpy"]["variants"]
    assert [variant["status"] for variant in variants.values()] == ["ok", "ok", "not_measured"]
    assert variants["cuda"]["resources"][0]["registers"] > 0
    again = kernelrank("init", folder)
    assert (again.returncode, "exists already" in again.stderr) == (2, True)
    assert "not measured on a GPU" in kernelrank("record", cwd=folder).stderr


def test_one_study_is_ranked_before_the_next_is_begun(demo):
    entry = json.loads(demo.read("config/variants.yaml"))["studies"]["demo"]
    names = ["second to none", "another", "last"]
    demo.configure(**dict.fromkeys(names, entry)).run(env=NO_GPU)
    logs = [path for path in demo.folder.glob("results/*/**/*.log") if path.stem in ("build", "measure")]
    labels = [path.read_text().partition("\n")[0].split(None, 1)[1] for path in sorted(logs, key=os.path.getmtime)]
    assert [label.partition("/")[0] for label in labels] == [name for name in names for _ in range(3)]
