"""The package's shape: imports point one way, only `kinds` asks for a kind, and `analysis` touches nothing."""

import ast
import re
import shutil
import subprocess
import sys

import pytest

from kernelrank.store import release
from support import DOUBLING, NO_GPU, ROOT, sleeper

PACKAGE = ROOT / "workflow/kernelrank"
LAYERS = "support dispatch formats config analysis compilers device checking timing profilers store suites models kinds engine exporting render stages api commands cli"


def imports(path):
    tree = ast.parse(path.read_text())
    checking_only = {id(each) for node in tree.body if isinstance(node, ast.If) for each in ast.walk(node)}
    for node in (node for node in ast.walk(tree) if id(node) not in checking_only):
        if isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)
        elif isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)


def modules(layer):
    return [*PACKAGE.glob(f"{layer}.py"), *PACKAGE.glob(f"{layer}/**/*.py")]


@pytest.mark.parametrize("layer", LAYERS.split())
def test_a_layer_imports_nothing_from_above(layer):
    above = LAYERS.split()[LAYERS.split().index(layer) + 1 :]
    used = {name for path in modules(layer) for name in imports(path) if name.startswith("kernelrank.")}
    assert modules(layer) and {name for name in used if name.split(".")[1] in above} == set()


def test_only_kinds_knows_the_kinds():
    asking = re.compile(r"kernelrank\.kinds\.\w|variant\.kind\s*(==|!=|in )|variant\.(program|trace|launches|arrays)\b")
    others = [path for path in PACKAGE.rglob("*.py") if "kinds" not in path.parts]
    assert [path.name for path in others if asking.search(path.read_text())] == []


def test_only_the_devices_and_the_kinds_use_a_gpus_libraries():
    others = [path for path in PACKAGE.rglob("*.py") if not {"device", "kinds"} & set(path.parts)]
    used = {name for path in others for name in imports(path)}
    assert {
        name for name in used if name.startswith(("cupy.", "cuda.bindings", "triton", "pynvml")) or name == "cupy"
    } == set()
    assert {path.name for path in others if any("device.cuda" in name for name in imports(path))} == {"cuda.py"}


def test_analysis_touches_no_file_process_or_gpu():
    used = {part for path in modules("analysis") for name in imports(path) for part in name.split(".")}
    assert used & {"os", "pathlib", "subprocess", "cupy", "files", "processes", "tools", "dependencies"} == set()


def test_a_new_release_runs_only_the_stages_whose_code_it_changed(project, tmp_path):
    copy = tmp_path / "release"
    for folder in ("workflow", "report", "profiles"):
        shutil.copytree(ROOT / folder, copy / folder)
    variants = {"v": {"source": "v.py", "arrays": "numpy"}}
    project.write({"problem.py": DOUBLING, "v.py": sleeper(0)})
    project.configure(
        s={"problem": "problem.py", "sizes": {"only": {"n": 9}}, "time_budget": 0.1, "variants": variants}
    )
    env = NO_GPU | {"PYTHONPATH": str(copy / "workflow")}
    project.run(env=env)

    def stages_after_editing(*names):
        for name in names:
            with (copy / "workflow/kernelrank" / name).open("a") as file:
                file.write("# edited\n")
        planned = project.run("--dry-run", env=env)
        return set(re.findall(r"^(build|measure|judge|render)\b", planned, re.MULTILINE))

    assert stages_after_editing("commands/doctor.py", "cli.py", "api.py") == set()
    assert stages_after_editing("render/words.py") == {"render"}
    assert stages_after_editing("analysis/ranking.py", "profilers/nsys/sqlite.py") == {"judge", "render"}
    assert stages_after_editing("timing/rounds.py") == {"build", "measure", "judge", "render"}


def test_a_snakefile_loads_no_array_library():
    code = "import sys, kernelrank.stages.project; print({'numpy', 'pandas', 'cupy'} & sys.modules.keys())"
    assert subprocess.check_output([sys.executable, "-c", code], text=True) == "set()\n"


def test_the_measuring_key_has_all_code_that_measures_and_what_that_imports():
    parts = ("engine", "checking", "timing", "device", "compilers", "kinds", "suites")
    code = [path for part in parts for path in (PACKAGE / part).rglob("*.*") if path.suffix in (".py", ".cu", ".h")]
    own = {str(path.relative_to(PACKAGE)) for path in code if path.name not in ("__init__.py", "health.py")}
    imported = {"support/cpp_names.py", "support/dependencies.py", "support/files.py", "store/seccomp.py"}
    assert (own | imported) - set(release.sources("measure")) == set()
