"""Indexed searches for both ends, a scan of the lengths, and a copy that is divided by output and not by range."""

from types import SimpleNamespace

import cupy
from kernels.sorted_map.on_gpu import setup as setup


def run(state: SimpleNamespace, lows: cupy.ndarray, highs: cupy.ndarray) -> tuple[cupy.ndarray, ...]:
    return state.map.ranges(lows, highs)
