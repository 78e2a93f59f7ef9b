"""Projects in temporary folders, run through the real workflow or straight through its stages."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
from pathlib import Path

import pytest

from kernelrank import config, stages
from kernelrank.formats.summary import StudyResult
from kernelrank.kinds import load_studies
from kernelrank.measure.gpu import machine
from kernelrank.planning import layout
from kernelrank.planning.plan import Plan
from kernelrank.support import accesses, serial

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}

_BLIND = accesses.follow(lambda: os.stat("."), str).blind
needs_following = pytest.mark.skipif(bool(_BLIND), reason=f"reads cannot be followed: {_BLIND}")

DOUBLING = """
    import numpy as np

    def inputs(rng, n):
        return {"x": rng.standard_normal(n, dtype=np.float32)}

    def reference(x):
        return {"out": 2 * x}

    def work(n):
        return {"bytes": 8 * n, "items": n}
"""


def sleeper(seconds):
    """A correct variant of DOUBLING that takes at least this long."""
    return f"import time\ndef run(x):\n    time.sleep({seconds})\n    return 2 * x\n"


def mock_cards(models, locks):
    """The environment of a host with these cards. No profiler may be started for them."""
    mock = {"PYTHONPATH": str(ROOT / "tests/mock_nvml"), "MOCK_CARDS": ",".join(models), "KERNELRANK_LOCKS": str(locks)}
    return mock | {"KERNELRANK_NSYS": "", "KERNELRANK_NCU": ""}


def kernelrank(*arguments, cwd=None, env=None):
    command = [sys.executable, "-m", "kernelrank", *map(str, arguments)]
    return subprocess.run(command, cwd=cwd, env=os.environ | (env or {}), capture_output=True, text=True)


class Project:
    def __init__(self, folder):
        self.folder = Path(folder)
        self.folder.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / "Snakefile", self.folder)
        shutil.copytree(ROOT / "profiles", self.folder / "profiles", dirs_exist_ok=True)

    def write(self, files):
        for name, text in files.items():
            path = self.folder / name
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_text(textwrap.dedent(text).lstrip("\n"), encoding="utf-8")
        return self

    def configure(self, **studies):
        return self.write({config.DEFAULT_PATH: json.dumps({"studies": studies}, indent=1, ensure_ascii=False)})

    def copy(self, *folders):
        for folder in folders:
            shutil.copytree(ROOT / folder, self.folder / folder, dirs_exist_ok=True)
        return self

    def read(self, name):
        return (self.folder / name).read_text(encoding="utf-8")

    def command(self, *arguments, cores=1):
        return [sys.executable, "-m", "snakemake", "report", "--cores", str(cores), *arguments]

    def run(self, *arguments, env=None, cores=1, status=0):
        """The real workflow. Returns all that it printed."""
        before = self._logs()
        done = subprocess.run(
            self.command(*arguments, cores=cores),
            cwd=self.folder,
            env=os.environ | (env or {}),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
        )
        assert done.returncode == status, done.stdout
        assert "Traceback" not in done.stdout, done.stdout
        logs = [path for path, stamp in self._logs().items() if before.get(path) != stamp]
        self.ran = sorted(
            job for log in logs if len(job := tuple(log.read_text().partition("\n")[0].split(None, 1))) == 2
        )
        return done.stdout

    def _logs(self):
        paths = (
            path for path in self.folder.glob("results/*/**/*.log") if path.stem.partition("-")[0] in layout.OUTPUTS
        )
        return {path.resolve(): path.stat().st_mtime_ns for path in paths}

    def jobs_run(self, *arguments, **options):
        """The (stage, label) of each job of a run, without the stages that every run with a change has."""
        self.run(*arguments, **options)
        return self.ran

    def summary(self):
        return json.loads(self.read(layout.SUMMARY))

    def judge(self, reuse=False):
        """The same stages in this process, which saves their start-up time. Returns the only study's result."""
        with contextlib.chdir(self.folder):
            plan = Plan(machine.describe(with_gpu=False))
            pages = plan.add_report(load_studies())
            self.ran = []
            for folder, job in plan.jobs.items():
                serial.save(Path(folder, layout.JOB), job)
                for stage in job.needs if folder != pages else ():
                    if not (reuse and layout.output(stage, folder, job.parser).exists()):
                        stages.run(stage, Path(folder))
                        self.ran.append((stage, job.label))
            (verdict,) = plan.jobs[pages].studies.values()
            return serial.load(layout.output("judge", verdict), StudyResult)

    def outdated(self):
        """The variants that the next run would check, and "timing" if it would time."""
        with contextlib.chdir(self.folder):
            plan = Plan(machine.describe(with_gpu=False))
            plan.add_report(load_studies())
            return {
                job.variant.name if stage == "check" else "timing"
                for folder, job in plan.jobs.items()
                for stage in job.needs.keys() & {"check", "time"}
                if not layout.output(stage, folder).exists()
            }
