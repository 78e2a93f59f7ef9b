"""Warm servers for a run on one host, so that each library is imported once and not once for each job."""

import atexit
import contextlib
import importlib.util
import os
import shutil
import socket
import subprocess
import sys
import tempfile
from collections.abc import Mapping

from kernelrank.measure.preloading import libraries_of
from kernelrank.planning import layout
from kernelrank.planning.jobs import Job, StudyJob, VariantJob
from kernelrank.profilers.nsys import session
from kernelrank.support import knock, tools
from kernelrank.support.errors import KernelrankError

# What Snakemake sets to a job's number of threads.
THREAD_VARIABLES = (
    *("OMP_NUM_THREADS", "GOTO_NUM_THREADS", "OPENBLAS_NUM_THREADS", "MKL_NUM_THREADS"),
    *("VECLIB_MAXIMUM_THREADS", "NUMEXPR_NUM_THREADS"),
)
OWN = ("kernelrank.commands.stage", "kernelrank.stages.build")
WORKER = "kernelrank.measure.worker.__main__"
MEASURING = (*OWN, "kernelrank.stages.check", "kernelrank.stages.capture", WORKER)
JUDGING = ("kernelrank.stages.parse", "kernelrank.stages.judge", "kernelrank.render.terminal")


def start(jobs: Mapping[str, Job]) -> None:
    """Start servers for the jobs that are yet to run. A job with no server starts an interpreter of its own."""
    pending = [
        (stage, output, job)
        for folder, job in jobs.items()
        for stage in job.needs
        if not (output := layout.output(stage, folder, job.parser)).exists()
    ]
    if not pending or sys.platform != "linux":
        return
    wanted: dict[str, dict[str, None]] = {}
    with contextlib.suppress(OSError, KernelrankError):  # a socket's path can be too long, and nsys broken
        folder = tempfile.mkdtemp(prefix="kernelrank-")
        atexit.register(shutil.rmtree, folder, ignore_errors=True)
        for stage, output, job in pending:
            server, modules = _needs(stage, job)
            wanted.setdefault(server, {}).update(dict.fromkeys(modules))
            if not os.path.lexists(link := knock.door(folder, stage, str(output))):  # like variants share a key
                os.symlink(server, link)
        for server, imports in wanted.items():
            _serve(os.path.join(folder, server), list(imports))
        os.environ[knock.VARIABLE] = folder
        _launch_nsys(folder, [job for stage, _, job in pending if stage == "profile" and isinstance(job, VariantJob)])


def _launch_nsys(folder: str, jobs: list[VariantJob]) -> None:
    variants = [job.variant for job in jobs if job.gpus and job.variant.uses_buffers]
    if variants and (nsys := tools.find("nsys")):
        session.launch(nsys, folder, [WORKER, *filter(_is_installed, libraries_of(variants))])


def _needs(stage: str, job: Job) -> tuple[str, list[str]]:
    """A server's name, and what it must import. torch has its own, so that nothing else waits for it."""
    if stage not in ("build", "check", "time", "profile") or not isinstance(job, VariantJob | StudyJob):
        return "pages", [*OWN, *JUDGING, "kernelrank.stages.render"]
    variants = list(job.study.variants.values()) if stage in ("check", "time") else []
    libraries = ["cupy"] * bool(job.gpus) + [name for name in libraries_of(variants) if name != "cupy"]
    is_live = job.origin == "measured" if isinstance(job, StudyJob) else job.mode == "live"
    modules = [*MEASURING, *filter(_is_installed, libraries)] if is_live else list(OWN)
    return "torch" if "torch" in modules else "plain", [*modules, *(JUDGING if stage == "time" and job.gpus else ())]


def _is_installed(package: str) -> bool:
    """Whether a server may preload it. An editable package must be imported where its reads are followed."""
    found = importlib.util.find_spec(package)
    return bool(found and "-packages" in (found.origin or ""))


def _serve(path: str, modules: list[str]) -> None:
    with socket.socket(socket.AF_UNIX) as listener:
        listener.bind(path)
        listener.listen(socket.SOMAXCONN)
        command = [sys.executable, "-P", "-m", "kernelrank", "serve", str(listener.fileno()), *modules]
        server = subprocess.Popen(
            command,
            stdin=subprocess.PIPE,
            stdout=subprocess.DEVNULL,
            stderr=subprocess.DEVNULL,
            env=os.environ | dict.fromkeys(THREAD_VARIABLES, "1"),
            pass_fds=[listener.fileno()],
        )
    atexit.register(server.kill)
