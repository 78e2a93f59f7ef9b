"""Reading a .ncu-rep or .ncu-repz, through NVIDIA's `ncu_report` module. It needs no GPU."""

import atexit
import functools
import glob
import importlib
import math
import os
import statistics
import sys
import tempfile
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path
from typing import Any

from kernelrank.formats.captures import Counters
from kernelrank.formats.profile import MARK
from kernelrank.profilers.ncu import metrics
from kernelrank.profilers.ncu.lines import read_lines
from kernelrank.support import files, tools
from kernelrank.support.errors import KernelrankError

SUFFIX = ".ncu-rep"
MAGIC, ZSTD_MAGIC = b"NVR\0", b"\x28\xb5\x2f\xfd"  # a .ncu-repz is a .ncu-rep under Zstandard


@functools.cache
def _reader() -> Any:
    """The one from PyPI, or else the one that comes with Nsight Compute."""
    beside = [os.path.dirname(os.path.realpath(ncu)) for ncu in filter(None, [tools.find("ncu")])]
    beside = [glob.escape(folder) + more for folder in beside for more in ("", "/../nsight-compute*")]
    installed = [folder.format(cuda=root) for root in tools.cuda_roots() for folder in tools.NSIGHT_COMPUTE]
    sys.path += [path for folder in beside + installed for path in sorted(glob.glob(f"{folder}/extras/python"))[::-1]]
    try:
        return importlib.import_module("ncu_report")
    except ImportError as error:
        raise KernelrankError(
            f"Nsight Compute's reports are read with ncu_report, which cannot be imported ({error}). "
            "Run `pip install ncu-report`."
        ) from None


def suffix_of(path: Path) -> str | None:
    """The one that a report's content calls for. Other files have none."""
    head = files.read_bytes(path, len(MAGIC))
    return SUFFIX if head == MAGIC else f"{SUFFIX}z" if head == ZSTD_MAGIC and SUFFIX in path.name.lower() else None


def launches_in(path: Path) -> list[Any]:
    if not (suffix := suffix_of(path)):
        raise KernelrankError(f"{path}: is no report of Nsight Compute.")
    if path.suffix != suffix:
        # ncu_report decompresses by the name alone, and opens the file again whenever it is asked for source lines.
        folder = tempfile.TemporaryDirectory(prefix="kernelrank-")
        atexit.register(folder.cleanup)
        target, path = path.resolve(), Path(folder.name, f"report{suffix}")
        path.symlink_to(target)
    return [launch for stretch in _reader().load_report(str(path)) for launch in stretch]


def read_counters(launches: Iterable[Any], sources: Mapping[str, str], own: Sequence[str] = ()) -> list[list[Counters]]:
    """The counters of each kernel, for each stretch of launches between marker kernels."""
    stretches: list[dict[str, list[Any]]] = [{}]
    for launch in launches:
        kernel = launch.name(launch.NameBase_DEMANGLED)
        if kernel.startswith(MARK):
            stretches.append({})
        else:
            stretches[-1].setdefault(kernel, []).append(launch)
    return [[_combine(kernel, each, sources, own) for kernel, each in stretch.items()] for stretch in stretches]


def gpu_of(launch: Any) -> str | None:
    metric = launch.metric_by_name("device__attribute_display_name")
    return None if metric is None else str(metric.as_string())


def _value(launch: Any, *names: str) -> float | None:
    found = (metric.value() for name in names if (metric := launch.metric_by_name(name)) is not None)
    return next((float(value) for value in found if isinstance(value, int | float) and math.isfinite(value)), None)


def _total(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return sum(present) if present else None


def _ratio(part: float | None, whole: float | None) -> float | None:
    return part / whole if part and whole else None


def _weights(launches: list[Any], durations: list[float]) -> list[float]:
    """Launches that execute the same instructions weigh the same, even if one was held up."""
    work = [_value(launch, *metrics.SUMS["instructions"]) or -index for index, launch in enumerate(launches)]
    peers: dict[float, list[float]] = {}
    for amount, duration in zip(work, durations, strict=True):
        peers.setdefault(amount, []).append(duration)
    typical = {amount: statistics.median_low(times) or 1.0 for amount, times in peers.items()}
    return [typical[amount] for amount in work]


def _combine(kernel: str, launches: list[Any], sources: Mapping[str, str], own: Sequence[str]) -> Counters:
    durations = [_value(launch, metrics.DURATION) or 0.0 for launch in launches]
    weights = _weights(launches, durations)
    longest = launches[durations.index(max(weights)) if max(weights) in durations else 0]
    fields: dict[str, Any] = {name: _value(longest, *names) for name, names in metrics.LAUNCH.items()}
    fields |= {name: _total(_value(each, *names) for each in launches) for name, names in metrics.SUMS.items()}
    for name, names in metrics.PERCENTAGES.items():
        values = [_value(each, *names) for each in launches]
        pairs = [(value, weight) for value, weight in zip(values, weights, strict=True) if value is not None]
        fields[name] = sum(v * w for v, w in pairs) / sum(w for _, w in pairs) / 100 if pairs else None
    for access in ("load", "store"):
        sectors, requests = fields.pop(f"{access}_sectors"), fields.pop(f"{access}_requests")
        fields[f"{access}_sectors_per_request"] = _ratio(sectors, requests)
    fields["sm_active"] = _ratio(fields.pop("average_cycles"), fields.pop("most_cycles"))
    fields["l2_bytes"] = None if (sectors := fields.pop("l2_sectors")) is None else sectors * metrics.SECTOR_BYTES
    # A name without its suffix, such as dram__bytes, stands for several metrics.
    wanted = [name for name in longest.metric_names() if any(f"{name}.".startswith(f"{each}.") for each in own)]
    fields["own"] = {name: value for name in wanted if (value := _value(longest, name)) is not None}
    return Counters(kernel, sum(durations), launches=len(launches), lines=read_lines(longest, sources), **fields)
