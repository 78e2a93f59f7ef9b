"""A copy of an SQLite export with only what kernelrank reads, and so without environment, host, user or paths."""

import contextlib
import sqlite3
from collections.abc import Callable
from pathlib import Path

from kernelrank.profilers.nsys import sqlite
from kernelrank.profilers.nsys.database import Database

COMMON = ("start", "end", "deviceId", "streamId", "correlationId", "globalPid")
GPU = ("id", "gpuId", "cudaId", "cuDevice", "name", "smCount", "numMultiprocessors", "computeMajor")
KEPT = {
    sqlite.KERNELS: (*COMMON, "demangledName", *(f"{part}{axis}" for part in ("grid", "block") for axis in "XYZ")),
    sqlite.COPIES: (*COMMON, "bytes", "copyKind", "srcKind", "dstKind"),
    sqlite.SETS: (*COMMON, "bytes"),
    sqlite.GRAPHS: COMMON,
    sqlite.CALLS: ("start", "end", "eventClass", "globalTid", "correlationId", "nameId"),
    sqlite.RANGES: ("start", "end", "eventType", "text", "textId", "globalTid", "domainId"),
    sqlite.DEVICE_TABLE: ("gpuId", "cudaId", "pid"),
    **dict.fromkeys(sqlite.GPU_TABLES, GPU),
    **dict.fromkeys(sqlite.VERSION_TABLES, ("name", "value")),
}
ROWS = {
    sqlite.RANGES: f"eventType IN {(*sqlite.RANGE_TYPES, sqlite.DOMAIN_TYPE)}",
    **dict.fromkeys(sqlite.VERSION_TABLES, "name = 'EXPORT_PRODUCT_VERSION'"),
}
STRING_COLUMNS = {sqlite.KERNELS: "demangledName", sqlite.CALLS: "nameId", sqlite.RANGES: "textId"}


def extract(path: Path, scrub: Callable[[str], str]) -> bytes:
    """Names of kernels and ranges are the user's own text, and go through `scrub`."""
    source = Database(path)
    with contextlib.closing(sqlite3.connect("file::memory:", uri=True)) as copy:
        copy.create_function("scrub", 1, lambda text: text and scrub(text))
        copy.execute("ATTACH ? AS source", (source.uri,))
        used = ["SELECT NULL"]
        for table, wanted in KEPT.items():
            columns = [column for column in wanted if column in source.columns_of(table)]
            if columns:
                selected = ", ".join("scrub(text) AS text" if name == "text" else f'"{name}"' for name in columns)
                copy.execute(
                    f"CREATE TABLE main.{table} AS SELECT {selected} FROM source.{table} WHERE {ROWS.get(table, 1)}"
                )
                used += [f"SELECT {name} FROM main.{table}" for name in columns if name == STRING_COLUMNS.get(table)]
        copy.execute(
            f"CREATE TABLE main.{sqlite.STRINGS} AS SELECT id, scrub(value) AS value FROM source.{sqlite.STRINGS} "
            f"WHERE id IN ({' UNION '.join(used)})"
        )
        copy.commit()
        return copy.serialize()
