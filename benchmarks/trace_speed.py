"""How fast traces are read, beside `nsys stats` and pandas.read_sql. It needs no GPU.

    python benchmarks/trace_speed.py EXPORT.sqlite [MILLIONS ...]

EXPORT.sqlite is any real export with kernels and NVTX ranges. It lends its schema and one row of each table to a
synthetic trace: 50 kernel names on two streams, a copy for every 100 kernels, and ranges nested three deep, one for
every 10 kernels.
"""

import os
import shutil
import sqlite3
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from kernelrank.profilers.nsys.sqlite import CALLS, COPIES, KERNELS, RANGES
from kernelrank.support import tools

REPEATS = 3
REPORTS = "cuda_gpu_kern_sum,cuda_api_sum,cuda_gpu_mem_time_sum,cuda_gpu_mem_size_sum,nvtx_kern_sum"
FIRST_ID, PERIOD_NS = 10_000_000, 10_000
READ_SQL = f"""
import sqlite3, sys, pandas
connection = sqlite3.connect(sys.argv[1])
tables = [pandas.read_sql(f"SELECT * FROM {{table}}", connection) for table in ("{KERNELS}", "{CALLS}")]
"""


def synthesise(template: Path, path: Path, kernels: int) -> None:
    shutil.copyfile(template, path)
    database = sqlite3.connect(path)
    database.executescript("PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF")
    names = ["cudaLaunchKernel_v7000", "cudaMemcpyAsync_v3020", *(f"void kernel<{i}>(float *, int)" for i in range(50))]
    database.executemany("INSERT INTO StringIds VALUES (?, ?)", enumerate(names, FIRST_ID))
    (thread,) = database.execute(f"SELECT globalTid FROM {CALLS} LIMIT 1").fetchone()
    for table in (KERNELS, CALLS, COPIES, RANGES):
        database.executescript(f"CREATE TEMP TABLE one_{table} AS SELECT * FROM {table} LIMIT 1; DELETE FROM {table}")
    database.execute("DROP TABLE IF EXISTS CUPTI_ACTIVITY_KIND_MEMSET")

    def add(table: str, every: int, start: int, length: str, **own: object) -> None:
        begin = f"i * {PERIOD_NS} + {start}"
        own |= {"start": begin, "end": f"{begin} + {length}"}
        columns = [str(own.get(row[1], f'"{row[1]}"')) for row in database.execute(f"PRAGMA table_info({table})")]
        steps = f"steps(i) AS (SELECT 0 UNION ALL SELECT i + {every} FROM steps WHERE i + {every} < {kernels})"
        database.execute(
            f"WITH RECURSIVE {steps} INSERT INTO {table} SELECT {', '.join(columns)} FROM steps, one_{table}"
        )

    name = f"{FIRST_ID + 2} + i % 50"
    add(
        KERNELS,
        1,
        5000,
        "2000 + i * 7919 % 9000",
        correlationId="2 * i + 1",
        demangledName=name,
        shortName=name,
        streamId="7 + i % 2",
    )
    add(CALLS, 1, 100, "3000 + i % 900", correlationId="2 * i + 1", nameId=FIRST_ID, globalTid=thread)
    add(CALLS, 100, 4200, "2000", correlationId="2 * i + 2", nameId=FIRST_ID + 1, globalTid=thread)
    add(COPIES, 100, 8000, "1500", correlationId="2 * i + 2", bytes=4096)
    for depth, every in enumerate((1000, 100, 10)):
        text = f"'level {depth} ' || (i / {every} % 7)"
        add(
            RANGES,
            every,
            depth,
            str(every * PERIOD_NS - 9 - 2 * depth),
            eventType=59,
            text=text,
            textId="NULL",
            globalTid=thread,
            domainId=0,
        )
    database.commit()
    database.close()


def measure(command: list[str], repeats: int = REPEATS) -> tuple[float, float]:
    """The median seconds and the peak MB of a whole process, its start included."""
    seconds, peak = [], 0.0
    for _ in range(repeats):
        start, process = time.perf_counter(), subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        assert status == 0, command
        seconds.append(time.perf_counter() - start)
        peak = max(peak, usage.ru_maxrss * 1024 / 1e6)
    return statistics.median(seconds), peak


def main(template: str, *millions: str) -> None:
    print("| Kernels | Reader | Seconds | Peak MB |\n| ---: | --- | ---: | ---: |")
    for count in (round(float(text) * 1e6) for text in millions or ("1", "10")):
        with tempfile.TemporaryDirectory() as folder:
            path = Path(folder, "trace.sqlite")
            synthesise(Path(template), path, count)
            commands = {"kernelrank inspect": [sys.executable, "-m", "kernelrank", "inspect", "--json", str(path)]}
            if count <= 2_000_000:  # beyond that, pandas needs more memory than most machines have
                commands["pandas.read_sql"] = [sys.executable, "-c", READ_SQL, str(path)]
                if nsys := tools.find("nsys"):
                    commands["nsys stats"] = [nsys, "stats", "-q", "-r", REPORTS, str(path)]
            for reader, command in commands.items():
                print("| {:,} | {} | {:.2f} | {:.0f} |".format(count, reader, *measure(command)), flush=True)


if __name__ == "__main__":
    main(*sys.argv[1:])
