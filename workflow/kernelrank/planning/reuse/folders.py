"""Choosing a job's folder, among those of runs that had the same key and read different things."""

import glob
import os
from collections.abc import Sequence

from kernelrank.planning import layout
from kernelrank.planning.reuse.present import Present
from kernelrank.support import digests

# Runs with one key may have read different files. This many digits at the end of a folder's name tell them apart.
RUN_DIGITS = 4


def choose(planned: str, stages: Sequence[str], now: Present) -> str:
    """The folder whose results still hold, or else a new one. `planned` is the folder that the key alone names."""
    stem = planned[:-RUN_DIGITS]
    runs = sorted(glob.glob(glob.escape(stem) + "?" * RUN_DIGITS))
    for folder in sorted(runs, key=lambda run: _progress(run, stages), reverse=True):
        if all(holds(folder, stage, now) for stage in stages):
            return folder
    while planned in runs:
        planned = stem + digests.digest(planned, runs)[:RUN_DIGITS]
    return planned


def _progress(folder: str, stages: Sequence[str]) -> tuple[int, list[float]]:
    """The run that got furthest comes first, and of those the latest."""
    dates = [os.path.getmtime(path) for stage in stages if (path := layout.output(stage, folder)).exists()]
    return len(dates), dates


def holds(folder: str, stage: str, now: Present) -> bool:
    """Whether the stage's result is current.

    True if it is yet to run; False if it was killed before it left a record.
    """
    if not layout.output(stage, folder).exists():
        return True
    reads = now.stored(stage, folder)
    return reads is not None and next(now.changes(reads), None) is None
