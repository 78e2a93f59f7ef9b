"""kernelrank installed outside the checkout, with no CuPy, in a path with spaces, and never activated."""

import json
import os
import subprocess
import sys

import pytest

from support import NO_GPU, ROOT

pytestmark = pytest.mark.skipif(
    not os.getenv("KERNELRANK_TEST_INSTALL"), reason="needs a package index; set KERNELRANK_TEST_INSTALL=1"
)


def test_from_a_wheel_and_from_git(tmp_path):
    def run(*command, cwd=tmp_path):
        subprocess.run(command, cwd=cwd, check=True, env=os.environ | NO_GPU)

    tools = tmp_path / "an environment/bin"
    run(sys.executable, "-m", "venv", tools.parent)
    run(tools / "python", "-m", "pip", "wheel", "--quiet", "--no-deps", ROOT)
    for name, source in (("from a wheel", next(tmp_path.glob("*.whl"))), ("from git", f"git+{ROOT.as_uri()}")):
        run(tools / "python", "-m", "pip", "install", "--quiet", source)
        run(tools / "kernelrank", "init", name)
        run(tools / "snakemake", "--cores", "1", "report", cwd=tmp_path / name)
        variants = json.loads((tmp_path / name / "results/summary.json").read_text())["studies"]["saxpy"]["variants"]
        assert [variant["status"] for variant in variants.values()] == ["ok", "ok", "not_measured"]
        run(tools / "python", "-m", "pip", "uninstall", "--quiet", "--yes", "kernelrank")
