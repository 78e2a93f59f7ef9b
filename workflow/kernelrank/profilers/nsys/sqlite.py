"""An nsys SQLite export, from 2021 on, to a Trace."""

import re
import sqlite3
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kernelrank.analysis.traces.events import GRAPH, KERNEL, MEMORY, Ints, LaneInfo, Trace
from kernelrank.analysis.traces.labels import Label, label_of
from kernelrank.profilers.nsys.database import Database
from kernelrank.support.errors import KernelrankError

KERNELS, CALLS, RANGES = "CUPTI_ACTIVITY_KIND_KERNEL", "CUPTI_ACTIVITY_KIND_RUNTIME", "NVTX_EVENTS"
COPIES, SETS, GRAPHS = "CUPTI_ACTIVITY_KIND_MEMCPY", "CUPTI_ACTIVITY_KIND_MEMSET", "CUPTI_ACTIVITY_KIND_GRAPH_TRACE"
STRINGS = "StringIds"
VERSION_TABLES = ("META_DATA_EXPORT", "EXPORT_META_DATA")
GPU_TABLES = ("TARGET_INFO_GPU", "TARGET_INFO_CUDA_GPU")
DEVICE_TABLE = "TARGET_INFO_CUDA_DEVICE"

# By copyKind. A memset and a graph launch are given the two numbers after them.
OPERATIONS = (
    *("memcpy", "HtoD", "DtoH", "HtoA", "AtoH", "AtoA", "AtoD", "DtoA", "DtoD", "HtoH", "PtoP"),
    *("unified HtoD", "unified DtoH", "unified DtoD", "memset", "graph"),
)
PAGEABLE = 0
# Runtime rows of this class carry a backtrace for a call that has its own row.
BACKTRACE_CLASS = 67
RANGE_TYPES, DOMAIN_TYPE = (59, 60), 75
DEVICE_BITS = 10


def api_name(name: str) -> str:
    return re.sub(r"_v\d+(?=_v\d|_pt|$)", "", name)


class _Names:
    def __init__(self, database: Database) -> None:
        self._database = database
        self.codes: dict[str, int] = {}

    def code(self, text: str) -> int:
        return self.codes.setdefault(text, len(self.codes))

    def strings(self, ids: Any) -> dict[int, str]:
        if STRINGS not in self._database.tables:
            return {}
        return dict(self._database.rows(f"SELECT id, value FROM {STRINGS} WHERE id IN ({','.join(map(str, ids))})"))

    def of_ids(self, ids: Any, clean: Any = str) -> Any:
        index, unique = pd.factorize(ids)
        strings = self.strings(unique.tolist())
        return np.array([self.code(clean(strings.get(key) or "[unknown]")) for key in unique.tolist()], np.int32)[index]


def read_sqlite(path: Path) -> Trace:
    try:
        database = Database(path)
        if not database.tables & {STRINGS, KERNELS, CALLS, *VERSION_TABLES}:
            raise KernelrankError(f"{path}: is an SQLite database, but no export of Nsight Systems")
        return _read(database)
    except (sqlite3.Error, ValueError) as error:
        raise KernelrankError(
            f"{path}: is damaged or no export of Nsight Systems ({error}). Export it again."
        ) from None


def _read(database: Database) -> Trace:
    names = _Names(database)
    calls = database.integers(
        CALLS,
        {
            "start": ("start", np.int64),
            "end": ('coalesce("end" - start, 0)', np.int64),
            "name": ("coalesce(nameId, -1)", np.int32),
            "thread": (database.either(CALLS, "globalTid"), np.int64),
            "correlation": (database.either(CALLS, "correlationId"), np.uint32),
        },
        where=f"{database.either(CALLS, 'eventClass')} != {BACKTRACE_CLASS}",
    )
    calls["end"] += calls["start"]
    calls["name"] = names.of_ids(calls["name"], api_name)
    ops = _read_ops(database, names)
    last = max(int(calls["end"].max(initial=0)), int(ops["end"].max(initial=0)))
    ranges = _read_ranges(database, names, last)
    threads = np.union1d(pd.unique(calls["thread"]), ranges["thread"]).astype(np.int64)
    for table in (calls, ranges):
        table["thread"] = np.searchsorted(threads, table["thread"]).astype(np.int32)
    lane, lane_keys = pd.factorize(ops["lane"], sort=True)
    ops["lane"] = lane.astype(np.int16)
    del lane
    processes = np.unique(threads >> 24)
    owners = [key >> DEVICE_BITS or (int(processes[0]) if len(processes) == 1 else 0) for key in lane_keys.tolist()]
    lanes = _lanes(database, owners, [key % 2**DEVICE_BITS for key in lane_keys.tolist()])
    ops["call"] = _match_calls(
        np.array(owners, np.int64),
        ops["lane"],
        ops.pop("correlation"),
        threads >> 24,
        calls["thread"],
        calls.pop("correlation"),
    )
    frames = (pd.DataFrame(columns, copy=False) for columns in (ops, calls, ranges))
    return Trace(next(frames), next(frames), next(frames), list(names.codes), threads, lanes, _version(database))


def _read_ops(database: Database, names: _Names) -> dict[str, Any]:
    def read(table: str, kind: int, **own: tuple[str, Any]) -> dict[str, Any]:
        process, device = database.either(table, "globalPid"), database.either(table, "deviceId")
        common = {
            "start": ("start", np.int64),
            "end": ('max(coalesce("end" - start, 0), 0)', np.int64),
            "lane": (f"(({process} >> 24) << {DEVICE_BITS}) + {device} % {2**DEVICE_BITS}", np.int64),
            "stream": (database.either(table, "streamId"), np.int32),
            "correlation": (database.either(table, "correlationId"), np.uint32),
        }
        columns = database.integers(table, common | own)
        count = len(columns["start"])
        columns["end"] += columns["start"]
        empty = {"amount": np.int64, "block_threads": np.int16, "pageable": np.bool_}
        return (
            {name: np.zeros(count, dtype) for name, dtype in empty.items()}
            | columns
            | {"kind": np.full(count, kind, np.int8)}
        )

    def product(prefix: str) -> str:
        return " * ".join(database.either(KERNELS, prefix + axis) for axis in "XYZ")

    kernels = read(
        KERNELS,
        KERNEL,
        name=(database.either(KERNELS, "demangledName", "shortName", "name", default="-1"), np.int32),
        amount=(product("grid"), np.int64),
        block_threads=(product("block"), np.int16),
    )
    kernels["name"] = names.of_ids(kernels["name"])
    source, target = (database.either(COPIES, side, default="-1") for side in ("srcKind", "dstKind"))
    copy_kind = database.either(COPIES, "copyKind")
    others = [
        read(
            COPIES,
            MEMORY,
            name=(
                f"CASE WHEN {copy_kind} BETWEEN 0 AND {OPERATIONS.index('memset') - 1} THEN {copy_kind} ELSE 0 END",
                np.int32,
            ),
            amount=(database.either(COPIES, "bytes"), np.int64),
            pageable=(
                f"({copy_kind} = 1 AND {source} = {PAGEABLE}) OR ({copy_kind} = 2 AND {target} = {PAGEABLE})",
                np.bool_,
            ),
        ),
        read(
            SETS,
            MEMORY,
            name=(str(OPERATIONS.index("memset")), np.int32),
            amount=(database.either(SETS, "bytes"), np.int64),
        ),
        read(GRAPHS, GRAPH, name=(str(OPERATIONS.index("graph")), np.int32)),
    ]
    operation_codes = np.array([names.code(operation) for operation in OPERATIONS], np.int32)
    for table in others:
        table["name"] = operation_codes[table["name"]]
    ops = {name: np.concatenate([table.pop(name) for table in (kernels, *others)]) for name in list(kernels)}
    if (ops["start"][1:] < ops["start"][:-1]).any():
        order = np.argsort(ops["start"], kind="stable")
        for name in ops:
            ops[name] = ops[name][order]
    return ops


def _match_calls(
    lane_process: Ints, op_lane: Any, op_id: Any, thread_process: Ints, call_thread: Any, call_id: Any
) -> Any:
    """The call that launched each op. A correlation id is unique only within a process, and 0 is none."""
    processes = np.union1d(lane_process, thread_process)
    keys = (np.searchsorted(processes, thread_process) << 32)[call_thread]
    keys |= call_id
    if not len(keys):
        return np.full(len(op_id), -1, np.int32)
    order = np.argsort(keys, kind="stable").astype(np.int32)
    keys = keys[order]
    wanted = (np.searchsorted(processes, lane_process) << 32)[op_lane]
    wanted |= op_id
    position = np.minimum(np.searchsorted(keys, wanted), len(keys) - 1)
    return np.where((keys[position] == wanted) & (op_id != 0), order[position], np.int32(-1))


def _read_ranges(database: Database, names: _Names, last: int) -> dict[str, Any]:
    """A range that was never closed lasts to the end of the trace."""
    text_id, domain_id = database.either(RANGES, "textId", default="-1"), database.either(RANGES, "domainId")
    thread = database.either(RANGES, "globalTid")
    is_range = f"eventType IN {RANGE_TYPES}"
    wanted = {"start": "start", "end": f'coalesce("end", max(start, {last}))', "thread": thread}
    wanted |= {"name": text_id, "domain": domain_id}
    ranges = database.integers(RANGES, {name: (sql, np.int64) for name, sql in wanted.items()}, is_range)
    if not len(ranges["start"]):
        return ranges | _labels(names, ranges["name"])
    inline = ranges["name"] < 0
    ranges["name"][~inline] = names.of_ids(ranges["name"][~inline])
    which, texts = database.texts(RANGES, "text", f"{is_range} AND {text_id} < 0")
    ranges["name"][inline] = np.array([names.code(text or "[unnamed]") for text in texts], np.int64)[which]
    declared = database.rows(
        f"SELECT {thread} >> 24, {domain_id}, text, {text_id} FROM {RANGES} WHERE eventType = {DOMAIN_TYPE}"
    )
    strings = names.strings([row[3] for row in declared])
    domains = {(process, number): text or strings.get(key) for process, number, text, key in declared}
    index, keys = pd.factorize(ranges["thread"] >> 24 << 24 | ranges["domain"] & 0xFFFFFF)
    pairs = [(key >> 24, key & 0xFFFFFF) for key in keys.tolist()]
    codes = [names.code(domains.get(pair) or f"domain {pair[1]}") if pair[1] else -1 for pair in pairs]
    return ranges | {"domain": np.array(codes)[index]} | _labels(names, ranges["name"])


def _labels(names: _Names, codes: Ints) -> dict[str, Any]:
    texts, (index, distinct) = list(names.codes), pd.factorize(codes)
    rows = [
        (names.code(label.name), label.role, names.code(label.shape) if label.shape else -1, label.sequence)
        for label in (label_of(texts[code]) for code in distinct)
    ]
    columns = np.array(rows, np.int64).reshape(-1, len(Label._fields)).T
    return {field: column[index] for field, column in zip(Label._fields, columns, strict=True)}


def _lanes(database: Database, processes: list[int], devices: list[int]) -> list[LaneInfo]:
    gpus: dict[int, dict[str, Any]] = {}
    for table in GPU_TABLES:
        for row in database.records(table):
            known = {name: value for name, value in row.items() if value is not None}
            gpus.setdefault(known.get("gpuId", known.get("id", 0)), {}).update(known)
    # A process numbers the GPUs that it can see from 0, which need not be how the machine numbers them.
    numbering = {(row.get("pid"), row.get("cudaId")): row.get("gpuId") for row in database.records(DEVICE_TABLE)}
    by_cuda_id = {gpu.get("cuDevice", gpu.get("cudaId")): key for key, gpu in gpus.items()}
    lanes = []
    for process, device in zip(processes, devices, strict=True):
        key = numbering.get((process & 0xFFFFFF, device), by_cuda_id.get(device, device))
        gpu = gpus.get(-1 if key is None else key) or (next(iter(gpus.values())) if len(gpus) == 1 else {})
        count = gpu.get("smCount") or gpu.get("numMultiprocessors")
        lanes.append(LaneInfo(process, device, gpu.get("name"), count, gpu.get("computeMajor")))
    return lanes


def _version(database: Database) -> str | None:
    rows = (row for table in VERSION_TABLES for row in database.records(table))
    return next((str(row.get("value")) for row in rows if row.get("name") == "EXPORT_PRODUCT_VERSION"), None)
