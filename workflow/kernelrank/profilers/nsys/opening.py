"""Telling trace files apart by their content, and refusing what cannot be read."""

import dataclasses
import tempfile
from collections.abc import Sequence
from pathlib import Path

from kernelrank.analysis.traces import overview
from kernelrank.analysis.traces.events import Trace
from kernelrank.formats.profile import Profile
from kernelrank.profilers.nsys import command, database, gpu_trace
from kernelrank.profilers.nsys.sqlite import read_sqlite
from kernelrank.profilers.nsys.stats import read_stats
from kernelrank.support import files
from kernelrank.support.errors import KernelrankError

REPORT_MAGIC = b"NVIDIA Tegra Profiler Report"
REPORT_SUFFIXES = (".nsys-rep", ".qdrep")
ARCHIVES = (b"\x1f\x8b", b"PK\x03\x04", b"\xfd7zXZ", b"\x28\xb5\x2f\xfd", b"BZh")
# Summaries are a few hundred kB, even with a program's own output around them.
MAX_TEXT_BYTES = 256 << 20


def open_traces(paths: Sequence[Path], run: int | None = None) -> Trace | Profile:
    """Events where the format has them, else the totals. Nothing is written to or beside the files."""
    kinds = [_kind(path) for path in paths]
    if set(kinds) == {"text"}:
        return _from_texts({path: files.read_text(path) for path in paths}, run)
    if len(paths) > 1:
        raise KernelrankError("Give one .nsys-rep or .sqlite file, or the CSV and text files of one capture.")
    if kinds[0] == "sqlite":
        return read_sqlite(paths[0])
    with tempfile.TemporaryDirectory(prefix="kernelrank-") as folder:
        return read_sqlite(command.export(paths[0], Path(folder)))


def _from_texts(texts: dict[Path, str], run: int | None) -> Trace | Profile:
    """A list of every kernel gives a timeline. Beside summaries, it gives the tables that they lack."""
    listed = next((path for path, text in texts.items() if gpu_trace.HEADER.search(text)), None)
    if listed is None:
        return read_stats(texts, run)
    trace = gpu_trace.read_gpu_trace(listed, texts.pop(listed))
    if not texts:
        return trace
    totals, events = read_stats(texts, run), overview.profile_of(trace)
    return dataclasses.replace(totals, kernels=totals.kernels or events.kernels, memory=totals.memory or events.memory)


def _kind(path: Path) -> str:
    head = files.read_bytes(path, 4096)
    if not head.strip():
        reason = "is empty. nsys leaves an empty CSV file where a trace has no data for that report."
    elif head.startswith(files.LFS_POINTER):
        reason = "is a Git LFS pointer, not the trace itself. Run `git lfs pull`."
    elif head.startswith(database.MAGIC):
        return "sqlite"
    elif head.startswith(ARCHIVES):
        reason = "is compressed. Unpack it first."
    elif path.suffix == ".qdstrm":
        reason = "is a capture that nsys could not finish. Install libdw and profile again."
    elif path.suffix == ".ncu-rep":
        reason = "is no trace of Nsight Systems. `kernelrank inspect` reads a report of Nsight Compute, if it is whole."
    elif head.startswith(REPORT_MAGIC) or path.suffix in REPORT_SUFFIXES:
        return "report"
    elif "\0" in files.decode(head) or path.stat().st_size > MAX_TEXT_BYTES:
        reason = "is no nsys trace. Give a .nsys-rep or .sqlite file, or the output of `nsys stats`."
    else:
        return "text"
    raise KernelrankError(f"{path}: {reason}")


def read_profile(paths: Sequence[Path], range_name: str | None = None, run: int | None = None) -> Profile:
    """The profile of someone's trace files, in any format that nsys writes."""
    opened = open_traces(paths, run)
    try:
        if isinstance(opened, Trace):
            overview.require_gpu_work(opened)
            return overview.profile_of(opened if range_name is None else overview.narrowed_to(opened, range_name))
        if range_name is not None:
            raise KernelrankError("holds only totals, which cannot be narrowed to a range. Give the .sqlite.")
        return overview.from_totals(opened)
    except KernelrankError as error:
        raise KernelrankError(f"{paths[0]}: {error}") from None
