"""`kernelrank stage`: what the rules call. It is no part of the interface."""

import argparse
import contextlib
import importlib
import os
import sys
from pathlib import Path
from typing import Any

from kernelrank.device import claims
from kernelrank.engine import fork_client
from kernelrank.stages.jobs import Job, read_job
from kernelrank.support import processes, ticker
from kernelrank.support.errors import KernelrankError, described

# Each job imports only its own module, since most of a short job's time is imports.
MODULES = {"probe": "build", "make": "build", "preview": "render"}
# These share the cores with other jobs only while they time nothing, and see to that themselves.
TIMING = ("capture", "measure", "profile")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name")
    parser.add_argument("file", type=Path)
    parser.add_argument("--log", type=Path, default=Path(os.devnull))
    parser.add_argument("--cores", default="1")


def body(stage: str) -> Any:
    return getattr(importlib.import_module(f"kernelrank.stages.{MODULES.get(stage, stage)}"), stage)


def run(options: argparse.Namespace) -> int:
    processes.end_with_parent()
    stage, folder, job = options.name.removesuffix("_on_cpu"), options.file.parent, read_job(options.file.parent, Job)
    os.environ.update(job.threads | {processes.CORES_VARIABLE: str(job.cores or options.cores)})
    with options.log.open("a", encoding="utf-8", buffering=1) as log, contextlib.ExitStack() as stack:
        print(label := f"{stage} {job.label}".strip(), file=log)
        stack.enter_context(ticker.running(label, log, aloud=not sys.stderr.isatty()))  # a terminal has the bar
        try:
            stack.enter_context(
                contextlib.closing(claims.SharedLock([] if stage in TIMING else fork_client.run_lock()))
            )
            body(stage)(folder)
        except (KernelrankError, OSError) as error:
            with contextlib.suppress(OSError):
                print(described(error), file=log)
            raise
    return 0
