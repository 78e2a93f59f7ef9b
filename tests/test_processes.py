"""The engine's processes: which run a variant, how many live at once, and what each has to do again."""

import collections
import os
import subprocess
import sys
import time

import psutil
import pytest

from kernelrank.engine import pool, preloading
from kernelrank.kinds import load_studies
from studies import statuses, study
from support import DOUBLING, NO_GPU, Project, importing, kernelrank, wait_until

COUNTED = DOUBLING.replace(
    "def inputs(rng, n):",
    "def inputs(rng, n):\n        print(n, rng.bit_generator.seed_seq.entropy, file=open('draws', 'a'))",
)
NOTED = "import os\ndef run(x):\n    print(os.getpid(), file=open(f'{os.path.basename(__file__)}.pids', 'a'))\n    return 2 * x\n"


def test_a_case_is_drawn_once_and_the_process_that_was_checked_is_timed(project):
    sizes = {"small": {"n": 8}, "large": {"n": 16}}
    study(project, COUNTED, dict.fromkeys("abc", NOTED), {}, sizes=sizes, check_sizes=[{"n": 3}]).judge()
    draws = collections.Counter(project.read("draws").splitlines())
    assert set(draws.values()) == {1}
    assert {"3 0", "3 1", "8 0", "8 1", "8 2", "16 0", "16 1", "16 2"} <= draws.keys()
    # The baseline has a twin.
    assert [len(set(project.read(f"{name}.py.pids").split())) for name in "abc"] == [2, 1, 1]


def test_many_variants_are_taken_in_groups_and_ranked_together(project):
    counts = "import psutil, time\ndef setup():\n    family = psutil.Process().parent().parent().children()\n"
    counts += "    print(sum(bool(each.children()) for each in family), file=open('living', 'a'))\n"
    texts = {
        f"v{n}": f"{counts}def run(x):\n    time.sleep({0.012 if n % 9 else 0.004 if n else 0.03})\n    return 2 * x"
        for n in range(22)
    }
    result = study(project, COUNTED, texts, {"n": 8}, time_budget=0.02).judge()
    assert set(statuses(result).values()) == {"ok"} and result.selected in ("v9", "v18")
    assert {name for name, each in result.variants.items() if each.rank <= 2} == {"v9", "v18"}
    assert max(map(int, project.read("living").split())) <= pool.MAX_PROCESSES + 1  # and the one with the cases
    assert set(collections.Counter(project.read("draws").splitlines()).values()) == {1}


def test_a_variant_that_opens_many_files_in_every_run_is_not_slowed_by_being_followed(project):
    filters = "import os\ndef run(x):\n    {}\n    print(open('/proc/self/status').read().count('Seccomp:\\t2'), file=LOG)\n    return 2 * x\n"
    filters += "LOG = open(os.path.basename(__file__) + '.log', 'a', 1)\n"
    if "Seccomp:\t2" in open("/proc/self/status").read():  # noqa: SIM115
        pytest.skip("every process is filtered here")
    texts = {"few": filters.format("pass"), "many": filters.format("[os.stat('.') for _ in range(20)]")}
    study(project, DOUBLING, texts, {"n": 8}).judge()
    assert [project.read(f"{name}.py.log").split()[-1] for name in texts] == ["1", "0"]


def test_a_kill_loses_only_the_step_that_it_fell_into_and_leaves_no_process(project):
    waits = "import os, time\ndef run(x):\n    if not os.path.exists('../go'):\n        open('../pid', 'w').write(f'{os.getpid()} ')\n        time.sleep(600)\n    return 2 * x"
    noted = "def run(x):\n    print(len(x), file=open('sizes', 'a'))\n    return 2 * x"
    study(project, DOUBLING, {"first": noted, "second": waits}, {"n": 8}, check_sizes=[{"n": 3}])
    pid = project.folder.parent / "pid"
    with subprocess.Popen(
        project.command(), cwd=project.folder, env=os.environ | NO_GPU, stderr=subprocess.DEVNULL
    ) as run:
        wait_until(lambda: pid.exists() and pid.read_text())
        family = psutil.Process(run.pid).children(recursive=True)
        run.kill()
    wait_until(lambda: not any(each.is_running() and each.status() != "zombie" for each in family))
    before = project.read("sizes").split()
    (project.folder.parent / "go").touch()
    project.run(env=NO_GPU)
    assert set(before) == {"3"} and set(project.read("sizes").split()[len(before) :]) == {"8"}
    assert {each["status"] for each in project.summary()["studies"]["s"]["variants"].values()} == {"ok"}


def test_a_python_without_memfd_create_still_keeps_variants_apart(project):
    project.write({"site/sitecustomize.py": "import os\ndel os.memfd_create"})
    spoils = "import numpy as np\nnp.multiply = None\ndef run(x): return x + x"
    study(
        project,
        DOUBLING,
        {"spoils": spoils, "plain": "import numpy as np\ndef run(x): return np.multiply(x, 2)"},
        {"n": 8},
    )
    done = kernelrank("try", "s", cwd=project.folder, env=NO_GPU | importing(project.folder / "site"))
    assert done.returncode == 0 and "one process" not in done.stdout, done.stdout + done.stderr


def test_where_a_handle_to_memory_does_not_open_variants_share_a_process(project):
    refuses = "from kernelrank.device.cpu import Cpu\ndef refuse(*_): raise RuntimeError('invalid resource handle')\nCpu.map_shared = refuse"
    study(
        project.write({"site/sitecustomize.py": refuses}),
        DOUBLING,
        dict.fromkeys("ab", "def run(x): return 2 * x"),
        {"n": 8},
    )
    done = kernelrank("try", "s", cwd=project.folder, env=NO_GPU | importing(project.folder / "site"))
    assert done.returncode == 0 and "timed in one process" in " ".join(done.stdout.split()), done.stdout + done.stderr


def test_where_processes_share_their_faults_the_others_start_again_and_get_no_blame(project):
    """As under MPS, the fault of one leaves every process that is running unable to go on."""
    shared = "from kernelrank.device.cpu import Cpu\nCpu.shares_faults = True"
    fault = "import os\ndef run(x):\n    if len(x) == 8:\n        open('../fault', 'a').write('.')\n        os.abort()\n    return 2 * x"
    faults = (
        "import os\ndef count(): return os.path.exists('../fault') and os.path.getsize('../fault')\nBORN = count()\n"
    )
    victim = faults + "def run(x):\n    assert count() == BORN, 'an illegal memory access'\n    return 2 * x"
    texts = {"before": victim, "faulty": fault, "after": victim}
    study(project.write({"site/sitecustomize.py": shared}), DOUBLING, texts, {"n": 8}, check_sizes=[{"n": 3}])
    project.run(env=NO_GPU | importing(project.folder / "site"))
    assert [each["status"] for each in project.summary()["studies"]["s"]["variants"].values()] == [
        "ok",
        "crashed",
        "ok",
    ]


@pytest.mark.parametrize("command", [["snakemake", "report", "--cores", "1"], ["kernelrank", "try", "s"]])
def test_a_long_step_says_what_it_is_doing(project, command):
    quick = "from kernelrank.support import ticker\nticker.FIRST_S = ticker.THEN_S = 0.3"
    slow = "import time\ndef setup(): time.sleep(0.5)\ndef run(x): return 2 * x"
    study(project.write({"site/sitecustomize.py": quick}), DOUBLING, {"slow": slow}, {"n": 8})
    env = os.environ | NO_GPU | importing(project.folder / "site")
    done = subprocess.run([sys.executable, "-m", *command], cwd=project.folder, env=env, capture_output=True, text=True)
    assert " s: checking slow at size only (" in done.stderr


@pytest.mark.parametrize("setter", [None, "mine.py", "helper.py", "problem.py"])
def test_libraries_start_early_unless_a_variable_may_be_set_for_them(project, monkeypatch, setter):
    pytest.importorskip("torch")
    texts = {"problem.py": DOUBLING, "mine.py": "import torch, helper\nrun = torch.compile(helper.f)", "helper.py": ""}
    variants = {"mine": {"source": "mine.py", "arrays": "torch"}}
    project.write(texts).configure(s={"problem": "problem.py", "sizes": {"only": {"n": 9}}, "variants": variants})
    if setter:
        project.write({setter: project.read(setter) + "\nimport os\nos.environ['TORCHINDUCTOR_MAX_AUTOTUNE'] = '1'"})
    monkeypatch.chdir(project.folder)
    loaded = load_studies()["s"]
    early = (
        preloading.libraries(loaded, "cpu", loaded.variants["mine"]),
        preloading.worth_warming(loaded, loaded.variants["mine"]),
    )
    assert early == (([], ()) if setter else (["torch"], ("torch", "torch._inductor.compile_fx")))


def test_after_an_edit_only_it_the_baseline_and_its_near_rivals_are_timed(project):
    def sleeps(ms):
        return NOTED.replace("    return", f"    import time; time.sleep({ms / 1e3})\n    return")

    times_ms = {"base": 15, "slow": 80, "near": 35, "quick": 2, "edited": 7}
    codes = {name: sleeps(ms) for name, ms in times_ms.items()}
    # With only three rounds, one pause of the host's makes an interval so wide that 80 ms ties with 35.
    before = study(project, DOUBLING, codes, {"n": 8}, tie="20%", time_budget=1).judge()
    for path in project.folder.glob("*.pids"):
        path.unlink()
    time.sleep(0.01)
    after = project.write({"edited.py": sleeps(35)}).judge(reuse=True)
    assert {path.name.partition(".")[0] for path in project.folder.glob("*.pids")} == {"base", "near", "edited"}
    assert {name: each.rank for name, each in after.variants.items()} == {
        "quick": 1,
        "base": 2,
        "near": 3,
        "edited": 3,
        "slow": 5,
    }
    for name in ("slow", "quick"):
        (low, high), (earlier_low, earlier_high) = (each.variants[name].final_interval_ms for each in (after, before))
        assert after.variants[name].final_ms == before.variants[name].final_ms
        assert high - low > 0.01 * low and "earlier rounds" in after.variants[name].notes[0]
        assert low < (earlier_low + earlier_high) / 2 < high
    assert not any(after.variants[name].notes for name in ("base", "near", "edited"))
    assert not any(each.notes for each in project.write({"base.py": sleeps(14)}).judge(reuse=True).variants.values())


def test_a_variant_is_not_blamed_in_its_check_for_memory_that_another_holds(project):
    holds = "import fcntl\nheld = open('memory', 'a')\ntry: fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)\n"
    holds += "except OSError: raise MemoryError\ndef run(x): return 2 * x"
    study(project, DOUBLING, {"base": NOTED, "one": holds, "other": holds}, {"n": 8}).judge()
    assert set(
        statuses(study(project, DOUBLING, {"base": NOTED, "other": holds}, {"n": 8}).judge(reuse=True)).values()
    ) == {"ok"}


def test_a_folder_can_be_imported_beside_an_installed_package_of_its_name(project, tmp_path, monkeypatch):
    installed = Project(tmp_path / "site-packages").write({"kernels/__init__.py": "FACTOR = 2\n"})
    monkeypatch.setenv("PYTHONPATH", str(installed.folder))
    project.write({"kernels/scaling/helper.py": "def scale(x, factor): return factor * x\n"})
    variant = (
        "from kernels.scaling.helper import scale\nfrom kernels import FACTOR\ndef run(x): return scale(x, FACTOR)"
    )

    assert statuses(study(project, DOUBLING, {"v": variant}, {"n": 1001}).judge()) == {"v": "ok"}
