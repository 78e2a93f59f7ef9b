"""Read-only, column-wise access to an nsys SQLite export, in which any table or column may be missing."""

import contextlib
import os
import sqlite3
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from kernelrank.support import files
from kernelrank.support.errors import KernelrankError

MAGIC = b"SQLite format 3\0"
CHUNK_ROWS = 1 << 16
MAX_THREADS = 4
MIN_ROW_BYTES = 4


class Database:
    def __init__(self, path: Path) -> None:
        # `immutable` also keeps SQLite from making journal files beside it.
        self.uri = f"{path.resolve().as_uri()}?mode=ro&immutable=1"
        header = files.read_bytes(path, 100)
        page_bytes, pages = int.from_bytes(header[16:18]), int.from_bytes(header[28:32])
        expected, actual = pages * (65536 if page_bytes == 1 else page_bytes), path.stat().st_size
        if len(header) < 100 or (actual < expected and header[24:28] == header[92:96]):
            raise KernelrankError(f"{path}: is truncated, at {actual:,} bytes. Copy or export it again.")
        self._bytes = actual
        self.tables = {name for (name,) in self.rows("SELECT name FROM sqlite_master WHERE type = 'table'")}

    def rows(self, query: str) -> list[Any]:
        with contextlib.closing(sqlite3.connect(self.uri, uri=True)) as connection:
            connection.text_factory = lambda data: data.decode(errors="replace")
            return connection.execute(query).fetchall()

    def columns_of(self, table: str) -> list[str]:
        return [row[1] for row in self.rows(f"PRAGMA table_info({table})")] if table in self.tables else []

    def records(self, table: str) -> list[dict[str, Any]]:
        """A small table, whole."""
        names = self.columns_of(table)
        return [dict(zip(names, row, strict=True)) for row in self.rows(f"SELECT * FROM {table}")] if names else []

    def either(self, table: str, *columns: str, default: str = "0") -> str:
        """SQL for the first of `columns` that the table has and that is not NULL."""
        present = [f'"{column}"' for column in columns if column in self.columns_of(table)]
        return f"coalesce({', '.join(present)}, {default})" if present else default

    def integers(self, table: str, wanted: dict[str, tuple[str, Any]], where: str = "1") -> dict[str, Any]:
        """Columns by name, from (SQL that is never NULL, dtype).

        Fetching rows makes a Python object of every value. Having SQLite join each column into one string, which
        NumPy then parses, is several times faster, and leaves the interpreter free for other threads.
        """
        bounds = f"SELECT (SELECT min(rowid) FROM {table}), (SELECT max(rowid) FROM {table})"
        first, last = self.rows(bounds)[0] if table in self.tables else (None, None)
        if first is None or last is None:
            return {name: np.empty(0, dtype) for name, (_, dtype) in wanted.items()}
        selected = ", ".join(f"CAST(group_concat({sql}) AS BLOB)" for sql, _ in wanted.values())
        step = max(CHUNK_ROWS, (last - first) // 100_000)

        def read(start: int) -> list[Any]:
            query = f"SELECT {selected} FROM {table} WHERE rowid BETWEEN {start} AND {start + step - 1} AND ({where})"
            texts = zip(self.rows(query)[0], wanted.values(), strict=True)
            return [
                np.fromstring(text or b"", np.int64, sep=",").astype(dtype, copy=False) for text, (_, dtype) in texts
            ]

        # Filled in place: at ten million rows, a second copy costs seconds in fresh pages alone.
        room, filled = min(last - first + 1, self._bytes // MIN_ROW_BYTES), 0
        columns = {name: np.empty(room, dtype) for name, (_, dtype) in wanted.items()}
        with ThreadPoolExecutor(min(MAX_THREADS, os.cpu_count() or 1)) as pool:
            for chunk in pool.map(read, range(first, last + 1, step)):
                for column, values in zip(columns.values(), chunk, strict=True):
                    column[filled : filled + len(values)] = values
                filled += len(chunk[0])
        return {name: column[:filled] for name, column in columns.items()}

    def texts(self, table: str, column: str, where: str) -> tuple[Any, list[str]]:
        """A text column as an index into its distinct values. NULL is the empty text."""
        ordered = f"SELECT {column} FROM {table} WHERE {where} ORDER BY rowid"
        joined, count = self.rows(f"SELECT group_concat(hex({column})), count(*) FROM ({ordered})")[0]
        index, distinct = pd.factorize(np.array((joined or "").split(",")[:count], object))
        return index, [bytes.fromhex(text).decode(errors="replace") for text in distinct]
