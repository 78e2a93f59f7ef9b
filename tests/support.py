"""Projects in temporary folders, run through the real workflow or straight through its stages."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import textwrap
import time
from pathlib import Path

import pytest

from kernelrank import config
from kernelrank.commands import stage
from kernelrank.device import machine
from kernelrank.engine import fork_server
from kernelrank.engine.worker import ForkedWorker
from kernelrank.formats.summary import StudyResult
from kernelrank.kinds import load_studies
from kernelrank.stages.jobs import write_job
from kernelrank.stages.plan import Plan
from kernelrank.store import layout
from kernelrank.support import serial

ROOT = Path(__file__).parent.parent
FIXTURES = ROOT / "tests/fixtures"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}

with contextlib.closing(ForkedWorker(fork_server.for_libraries([]), Path(os.devnull), followed=True)) as _worker:
    _BLIND = _worker.accesses().unfiltered
_SERVED = [os.environ.get("PYTHONPATH")]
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


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def importing(folder):
    """The environment in which this folder's modules hide those that are installed."""
    return {"PYTHONPATH": os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))}


def mock_cards(models, locks):
    """The environment of a host with these cards. No profiler may be started for them."""
    mock = importing(ROOT / "tests/mock_nvml") | {"MOCK_CARDS": ",".join(models), "KERNELRANK_LOCKS": str(locks)}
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
        paths = (path for path in self.folder.glob("results/*/**/*.log") if path.stem in layout.OUTPUTS)
        return {path.resolve(): path.stat().st_mtime_ns for path in paths}

    def jobs_run(self, *arguments, **options):
        """The (stage, label) of each job of a run, without the stages that every run with a change has."""
        self.run(*arguments, **options)
        return self.ran

    def summary(self):
        return json.loads(self.read(layout.SUMMARY))

    def plan(self, remeasure=()):
        """In the project's folder. Servers are shared by all tests, unless those need other modules."""
        if _SERVED[0] != os.environ.get("PYTHONPATH"):
            _SERVED[0] = os.environ.get("PYTHONPATH")
            fork_server.stop_all()
        plan = Plan(machine.describe(with_gpu=False), remeasure=list(remeasure))
        return plan, plan.add_report(load_studies())

    def judge(self, reuse=False):
        """The same stages in this process, which saves their start-up time. Returns the only study's result."""
        with contextlib.chdir(self.folder):
            plan, pages = self.plan(remeasure=() if reuse else load_studies())
            self.ran = []
            for folder, job in plan.jobs.items():
                write_job(folder, job)
                for name in job.needs if folder != pages else ():
                    if not layout.output(name, folder).exists():
                        stage.body(name)(Path(folder))
                        self.ran.append((name, job.label))
            (verdict,) = plan.jobs[pages].studies.values()
            return serial.load(layout.output("judge", verdict), StudyResult)

    def outdated(self):
        """The variants that the next run would build and check, and "timing" if it would time."""
        with contextlib.chdir(self.folder):
            return {
                job.variant.name if name == "build" else "timing"
                for folder, job in self.plan()[0].jobs.items()
                for name in job.needs.keys() & {"build", "measure"}
                if not layout.output(name, folder).exists()
            }
