"""Environment variables: which outdate a result, what a profiled variant sees, and that results give none away."""

import hashlib
import json
import os
import shutil
import subprocess
import sys

import pytest

from support import DOUBLING, NO_GPU, Project, mock_cards, needs_following

RUN = "\ndef run(x): return x * K\n"
READERS = {
    "none": "K = 2",
    "like_a_secret": "import os\nK = int(os.environ.get('EXPERTS_PER_TOKEN', 2))",
    "like_a_terminals": "import os\nK = int(os.getenv('COLUMNS', 2)) * 0 + 2",
    "computed": "import os\nK = int(os.environ.get('ELACS_YM'[::-1], 2))",
    "through_a_library": "from settings import K",
    "scans": "import os\nK = 2 + sum(name.startswith('CF' + 'G') for name in os.environ)",
    "native": "import ctypes, settings\nK = ctypes.CDLL(settings.__file__.replace('.py', '_k.so')).k()",
}


@pytest.fixture(scope="module")
def readers(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("readers") / "project")
    project.write({f"{name}.py": text + RUN for name, text in READERS.items()} | {"problem.py": DOUBLING})
    project.write({"../site-packages/settings.py": "import os\nK = int(os.environ.get('LIBRARY_SCALE', 2))"})
    code = '#include <stdlib.h>\nint k() { return getenv("NATIVE_SCALE") ? 3 : 2; }'
    site = project.folder.parent / "site-packages"
    gcc = shutil.which("gcc") or pytest.skip("no gcc")
    subprocess.run(
        [gcc, "-shared", "-fPIC", "-xc", "-", "-o", site / "settings_k.so"], input=code, text=True, check=True
    )
    variants = {name: {"source": f"{name}.py", "arrays": "numpy"} for name in READERS}
    project.configure(
        s={"problem": "problem.py", "sizes": {"only": {"n": 9}}, "time_budget": 0.02, "variants": variants}
    )
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("PYTHONPATH", str(site), prepend=os.pathsep)
        patch.setattr(sys, "path", [str(site), *sys.path])
        project.run(env=NO_GPU)
        assert {each["status"] for each in project.summary()["studies"]["s"]["variants"].values()} == {"ok"}
        yield project


@needs_following
@pytest.mark.parametrize(
    ("name", "outdated"),
    [
        ("EXPERTS_PER_TOKEN", {"like_a_secret", "scans"}),
        ("COLUMNS", {"like_a_terminals"}),
        ("MY_SCALE", {"computed", "scans"}),
        ("LIBRARY_SCALE", {"through_a_library", "native", "scans"}),
        ("NATIVE_SCALE", {"native", "scans"}),
        ("CFG_ANYTHING", {"scans"}),
        ("SSH_AUTH_SOCK", set()),
    ],
)
def test_a_variable_outdates_the_variants_that_can_have_read_it(readers, monkeypatch, name, outdated):
    monkeypatch.setenv(name, "3")
    assert readers.outdated() - {"timing"} == outdated


@needs_following
def test_a_variant_that_a_variable_makes_wrong_is_not_left_selected(readers):
    readers.run(env=NO_GPU | {"EXPERTS_PER_TOKEN": "3"})
    assert readers.summary()["studies"]["s"]["variants"]["like_a_secret"]["status"] == "wrong"


# Like the real one, it stores the environments of other processes, and finds its way in through a variable.
NSYS = """
    import os, subprocess, sys
    if "profile" in sys.argv and "--help" not in sys.argv:
        stem = next(word for word in sys.argv if word.startswith("--output=")).partition("=")[2]
        command = sys.argv[next(place for place, word in enumerate(sys.argv) if place > 1 and word[0] != "-"):]
        said = subprocess.run(command, env=os.environ | {"INJECTED": "1"}, capture_output=True).stdout
        said += open(f"/proc/{os.getppid()}/environ", "rb").read()
        open(stem + ".nsys-rep", "wb").write(said)
        import sqlite3
        with sqlite3.connect(stem + ".sqlite") as export:
            export.execute("CREATE TABLE StringIds (id, value)")
            export.execute("INSERT INTO StringIds VALUES (1, ?)", [said.decode()])
"""
SEES = "import json, os\nprint(json.dumps(dict(os.environ)), file=open('../seen', 'a'))\nprint(os.environ if 'INJECTED' in os.environ else '')"
SECRETS = {"DB_PASSWORD": "hunter2", "TORCH_HUB_PASS": "swordfish", "PASSED_ON": "letmein"}


def test_a_profiled_variant_sees_what_the_timed_one_saw_and_the_results_hold_none_of_it(project, tmp_path):
    project.write({"sees.py": SEES, "nsys": NSYS})
    project.write({"nsys": f"#!{sys.executable}\n{project.read('nsys')}"})
    (project.folder / "nsys").chmod(0o755)
    variant = {"command": "{python} sees.py", "gpu": True, "env": {"PASSED_ON": None, "OWN": "1"}}
    project.configure(s={"time_budget": 0.05, "variants": {"v": variant}})
    env = mock_cards(["mock"], tmp_path) | SECRETS | {"KERNELRANK_NSYS": str(project.folder / "nsys"), "BLOCK": "64"}
    project.run(env=env | dict.fromkeys(("XDG_STATE_HOME", "XDG_CACHE_HOME"), str(tmp_path / "state")), cores=2)
    *_, timed, profiled = map(json.loads, (tmp_path / "seen").read_text().splitlines())
    assert (timed["BLOCK"], timed["OWN"], timed["OMP_NUM_THREADS"]) == ("64", "1", "2")
    assert {name for name, _ in timed.items() ^ profiled.items()} == {"INJECTED", "KERNELRANK_MARKER"}

    stored = b"".join(
        bytes(path) + path.read_bytes() for path in (project.folder / "results").rglob("*") if path.is_file()
    )
    assert [value for value in SECRETS.values() if value.encode() in stored] == []
    (report,) = tmp_path.glob("state/kernelrank/traces/*/s/v/trace.nsys-rep")
    assert b"hunter2" in report.read_bytes() and report.parents[3].stat().st_mode & 0o777 == 0o700
    assert str(report) in project.read("results/s/variants/v/current/nsys.log")
    assert (project.folder / "results/s/variants/v/current/trace.sqlite").exists()
    assert (tmp_path / "state/kernelrank/key").stat().st_mode & 0o777 == 0o600


def test_a_guess_at_a_value_cannot_be_tested_without_the_users_key(tmp_path):
    code = "from kernelrank.store.variables import snapshot; print(snapshot()['DB_PASSWORD'])"

    def digest(user, value):
        env = os.environ | {"XDG_STATE_HOME": str(tmp_path / user), "DB_PASSWORD": value}
        return subprocess.check_output([sys.executable, "-c", code], env=env, text=True).strip()

    assert digest("owner", "hunter2") == digest("owner", "hunter2") != digest("owner", "hunter3")
    assert digest("owner", "hunter2") not in (digest("guesser", "hunter2"), hashlib.sha256(b"hunter2").hexdigest()[:16])


@needs_following
def test_a_variable_that_compiled_code_reads_breaks_no_graph_and_still_outdates_it(project, monkeypatch):
    pytest.importorskip("torch")
    compiled = """
        import os, torch

        @torch.compile(fullgraph=True, backend="eager")
        def scaled(x):
            return x * int(os.environ.get("ELACS_YM"[::-1], "2"))

        def run(x):
            return scaled(torch.tensor(x)).numpy()
    """
    variants = {"compiled": {"source": "compiled.py", "arrays": "numpy"}}
    study = {"problem": "problem.py", "sizes": {"only": {"n": 9}}, "time_budget": 0.02, "variants": variants}
    project.write({"problem.py": DOUBLING, "compiled.py": compiled}).configure(s=study).run(env=NO_GPU)
    found = project.summary()["studies"]["s"]["variants"]["compiled"]
    assert found["status"] == "ok", found["message"]
    assert not project.outdated()
    monkeypatch.setenv("MY_SCALE", "3")
    assert project.outdated() - {"timing"} == {"compiled"}
