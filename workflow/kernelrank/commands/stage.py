"""`kernelrank stage`: what the rules call. It is no part of the interface."""

import argparse
import os
from pathlib import Path

from kernelrank import stages
from kernelrank.planning.jobs import Job, read_job
from kernelrank.support import processes
from kernelrank.support.errors import KernelrankError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("name")
    parser.add_argument("file", type=Path)
    parser.add_argument("--log", type=Path, default=Path(os.devnull))


def run(options: argparse.Namespace) -> int:
    processes.end_with_parent()
    with options.log.open("a", encoding="utf-8", buffering=1) as log:
        print(f"{options.name} {read_job(options.file.parent, Job).label}".strip(), file=log)
        try:
            stages.run(options.name, options.file.parent)
        except KernelrankError as error:
            print(error, file=log)
            raise
    return 0
