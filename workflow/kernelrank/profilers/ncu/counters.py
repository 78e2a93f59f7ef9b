"""Hardware counters from Nsight Compute: how to ask for them, and how to read its CSV."""

import csv
import io
import re
from collections.abc import Iterable
from pathlib import Path

from kernelrank.formats.captures import Counters
from kernelrank.formats.profile import MARK

# Each launch is replayed about ten times, so a variant with thousands of them is sampled from its start.
MAX_LAUNCHES = 400
DURATION = "gpu__time_duration.sum"
SUMS = {
    "load_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_ld.sum",
    "load_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_ld.sum",
    "store_sectors": "l1tex__t_sectors_pipe_lsu_mem_global_op_st.sum",
    "store_requests": "l1tex__t_requests_pipe_lsu_mem_global_op_st.sum",
    "bank_conflicts": "l1tex__data_bank_conflicts_pipe_lsu_mem_shared.sum",
    "shared_wavefronts": "l1tex__data_pipe_lsu_wavefronts_mem_shared.sum",
    "dram_read_bytes": "dram__bytes_read.sum",
    "dram_write_bytes": "dram__bytes_write.sum",
}
PERCENTAGES = {
    "sector_use": "smsp__sass_average_data_bytes_per_sector_mem_global.pct",
    "achieved_occupancy": "sm__warps_active.avg.pct_of_peak_sustained_active",
    "theoretical_occupancy": "sm__maximum_warps_per_active_cycle_pct",
    "l1_hit_rate": "l1tex__t_sector_hit_rate.pct",
    "l2_hit_rate": "lts__t_sector_hit_rate.pct",
    "sm_throughput": "sm__throughput.avg.pct_of_peak_sustained_elapsed",
    "dram_throughput": "gpu__dram_throughput.avg.pct_of_peak_sustained_elapsed",
}

Row = dict[str, str]


def wrapper(ncu: str, table: Path, from_start: bool, points: int = 1) -> list[str]:
    """The clocks are left as they are: other people may be using the card."""
    return [
        *(ncu, "--clock-control", "none", "--target-processes", "all"),
        *("--profile-from-start", "on" if from_start else "off", "--launch-count", str(MAX_LAUNCHES + 2 * points)),
        *("--metrics", ",".join([DURATION, *SUMS.values(), *PERCENTAGES.values()])),
        *("--csv", "--page", "raw", "--print-units", "base", "--log-file", str(table)),
    ]


def refusal(text: str) -> str:
    """Why Nsight Compute gave no counters."""
    if "ERR_NVGPUCTRPERM" in text:
        return "the driver keeps them from this user. See https://developer.nvidia.com/ERR_NVGPUCTRPERM."
    complaint = re.search(r"^==(?:ERROR|WARNING)== (.+)", text, re.MULTILINE)
    return f"ncu says: {complaint[1]}" if complaint else "ncu profiled no kernel."


def read_counters(text: str) -> list[list[Counters]]:
    """The counters of each kernel, for each stretch of launches that a marker kernel begins."""
    table = "\n".join(line for line in text.splitlines() if line.startswith('"'))
    stretches: list[dict[str, list[Row]]] = []
    for row in csv.DictReader(io.StringIO(table)):
        kernel = row.get("Kernel Name") or ""
        if kernel.startswith(MARK) or (kernel and not stretches):
            stretches.append({})
        if kernel and not kernel.startswith(MARK) and _value(row, DURATION):
            stretches[-1].setdefault(kernel, []).append(row)
    return [[_combine(kernel, rows) for kernel, rows in stretch.items()] for stretch in stretches]


def _value(row: Row, metric: str) -> float | None:
    text = (row.get(metric) or "").replace(",", "")
    return float(text) if re.fullmatch(r"[\d.]+", text) else None


def _total(values: Iterable[float | None]) -> float | None:
    present = [value for value in values if value is not None]
    return sum(present) if present else None


def _combine(kernel: str, rows: list[Row]) -> Counters:
    durations = [_value(row, DURATION) or 0.0 for row in rows]
    fields = {name: _total(_value(row, metric) for row in rows) for name, metric in SUMS.items()}
    for name, metric in PERCENTAGES.items():
        pairs = [(_value(row, metric), duration) for row, duration in zip(rows, durations, strict=True)]
        weighted = _total(None if value is None else value * duration for value, duration in pairs)
        fields[name] = None if weighted is None else weighted / sum(durations) / 100
    for access in ("load", "store"):
        sectors, requests = fields.pop(f"{access}_sectors"), fields.pop(f"{access}_requests")
        fields[f"{access}_sectors_per_request"] = sectors / requests if sectors and requests else None
    return Counters(kernel, sum(durations), **fields)
