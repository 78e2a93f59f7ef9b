"""The bodies of the Snakemake rules. Each reads job.json in its folder and writes its output there."""

import importlib
from pathlib import Path

from kernelrank.planning.reuse import following

# Stage -> module. Each job imports only its own, since most of a short job's time is imports.
MODULES = {
    "probe": "build",
    "make": "build",
    "search": "search",
    "build": "build",
    "check": "check",
    "time": "timing",
    "profile": "capture",
    "parse": "parse",
    "judge": "judge",
    "render": "render",
    "publish": "publish",
}


def run(stage: str, folder: Path) -> None:
    body = getattr(importlib.import_module(f"{__name__}.{MODULES[stage]}"), stage)
    following.run(stage, folder, lambda: body(folder))
