"""Telling trace files apart by their content, and refusing what cannot be read."""

import re
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelrank.analysis.traces import overview
from kernelrank.formats.profile import Profile
from kernelrank.profilers import torch_trace
from kernelrank.profilers.nsys import command, database
from kernelrank.profilers.nsys.sqlite import read_sqlite
from kernelrank.profilers.nsys.stats import FOREIGN, read_stats
from kernelrank.support import files
from kernelrank.support.errors import KernelrankError

REPORT_MAGIC = b"NVIDIA Tegra Profiler Report"
REPORT_SUFFIXES = (".nsys-rep", ".qdrep")
ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh")
# A log on a network file system may have NULs too, but not with other control characters.
BINARY = re.compile(r"(?=.*\0).*[\x01-\x06]", re.DOTALL)
# Summaries are a few hundred kB, even with a program's own output around them.
MAX_TEXT_BYTES = 256 << 20


def read_profile(paths: Sequence[Path], range_name: str | None = None, run: int | None = None) -> Profile:
    """The profile of someone's trace files. Nothing is written to or beside them."""
    kinds = [_kind(path) for path in paths]
    if set(kinds) == {"text"}:
        profile = read_stats({path: _text(path) for path in paths}, run)
        if range_name is not None:
            raise KernelrankError(
                f"{paths[0]}: holds only tables, which cannot be narrowed to a range. Give the .sqlite."
            )
        return profile
    if len(paths) > 1:
        raise KernelrankError("Give one trace, or the CSV and text files of one capture.")
    if kinds[0] == "torch":
        trace = torch_trace.read_trace(paths[0])
    else:
        with tempfile.TemporaryDirectory(prefix="kernelrank-") as folder:
            trace = read_sqlite(command.export(paths[0], Path(folder)) if kinds[0] == "report" else paths[0])
    try:
        overview.require_gpu_work(trace)
        return overview.profile_with_steps(trace if range_name is None else overview.narrowed_to(trace, range_name))
    except KernelrankError as error:
        raise KernelrankError(f"{paths[0]}: {error}") from None


def _text(path: Path) -> str:
    """With its carriage returns, which tell a progress bar from new lines."""
    data = files.read_bytes(path)
    return data.decode(files.encoding_of(data), errors="replace")


def _kind(path: Path) -> str:
    head = files.read_bytes(path, 4096)
    if not head.strip():
        reason = "is empty. nsys leaves an empty CSV file where a trace has no data for that report."
    elif head.startswith(files.LFS_POINTER):
        reason = "is a Git LFS pointer, not the trace itself. Run `git lfs pull`."
    elif head.startswith(database.MAGIC):
        return "sqlite"
    elif torch_trace.is_trace(path):
        return "torch"
    elif path.name.endswith((".json", ".json.gz")):
        reason = "is no trace of torch's profiler: it has no `traceEvents`. Write one with `export_chrome_trace`."
    elif path.suffix in (".ncu-rep", ".ncu-repz"):
        reason = "is no trace of Nsight Systems. `kernelrank inspect` reads a report of Nsight Compute, if it is whole."
    elif head.startswith(ARCHIVES):
        reason = "is compressed. Unpack it first."
    elif path.suffix == ".qdstrm":
        reason = "is a capture that nsys could not finish. Install libdw and profile again."
    elif head.startswith(REPORT_MAGIC) or path.suffix in REPORT_SUFFIXES:
        return "report"
    elif BINARY.match(files.decode(head)) or path.stat().st_size > MAX_TEXT_BYTES:
        reason = f"{FOREIGN}, or the output of `nsys stats`."
    else:
        return "text"
    raise KernelrankError(f"{path}: {reason}")
