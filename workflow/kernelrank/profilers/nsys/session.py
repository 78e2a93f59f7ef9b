"""One nsys for a whole run. Each variant still gets a fresh process and a report of its own.

Starting nsys and importing torch under it take longer than tracing a variant does.
"""

import contextlib
import fcntl
import os
import socket
import sqlite3
import subprocess
import sys
import time
from collections.abc import Iterator, Sequence
from multiprocessing.connection import Connection
from pathlib import Path

import psutil

from kernelrank.measure.gpu import claims
from kernelrank.measure.worker.nursery import DistantNursery, Nursery
from kernelrank.profilers.nsys import command
from kernelrank.support import files, processes

SOCKET, LAUNCHER = "nsys.socket", "nsys.pid"
START_LIMIT_S, POLL_S = 60.0, 0.05


def launch(nsys: str, folder: str, modules: Sequence[str]) -> None:
    """Start the shared nsys. It ends when `folder` is removed, whose name is also the session's."""
    options = [command.WHAT, "--trace-fork-before-exec=true", f"--session-new={os.path.basename(folder)}"]
    nursery = [sys.executable, "-P", "-m", "kernelrank.measure.worker.traced", os.path.join(folder, SOCKET), *modules]
    with open(os.path.join(folder, "nsys.log"), "wb") as log:
        launcher = subprocess.Popen(
            [*command.verb(nsys, "launch"), *options, *nursery],
            stdin=subprocess.DEVNULL,
            stdout=log,
            stderr=log,
            env=command.environment() | {"PYTHONUNBUFFERED": "1", claims.LOCK_VARIABLE: str(claims.LOCK_FOLDER)},
            start_new_session=True,
        )
    files.write(Path(folder, LAUNCHER), str(launcher.pid))


@contextlib.contextmanager
def capturing(nsys: str, folder: str, report: Path, log: Path) -> Iterator[Nursery | None]:
    """What the nursery's workers do in this block goes into `report`. None if there is no session, or it is in use."""

    def control(*words: str) -> bool:
        words = (*words, f"--session={os.path.basename(folder)}")
        return processes.run(words, log, command.EXPORT_TIMEOUT_S, command.environment()).code == 0

    with contextlib.ExitStack() as stack:
        nursery = None
        with contextlib.suppress(OSError, psutil.Error):
            held = stack.enter_context(open(os.path.join(folder, LAUNCHER), "rb"))
            fcntl.flock(held, fcntl.LOCK_EX | fcntl.LOCK_NB)
            connection = _connect(os.path.join(folder, SOCKET), psutil.Process(int(held.read())))
            stack.callback(connection.close)
            if control(*command.verb(nsys, "start"), *command.where(report)):
                stack.callback(control, nsys, "stop")
                nursery = DistantNursery(connection)
        yield nursery


def _connect(path: str, launcher: psutil.Process) -> Connection:
    deadline = time.monotonic() + START_LIMIT_S
    with socket.socket(socket.AF_UNIX) as client:
        while client.connect_ex(path):
            if launcher.status() == psutil.STATUS_ZOMBIE or time.monotonic() > deadline:
                raise ConnectionError
            time.sleep(POLL_S)
        return Connection(client.detach())


def has_calls(database: Path) -> bool:
    """Whether nsys saw the forked worker use CUDA. Every worker fills its guard bands."""
    if not database.exists():
        return False
    with contextlib.closing(sqlite3.connect(database)) as opened:
        tables = {name for (name,) in opened.execute("SELECT name FROM sqlite_master")}
    return {"CUPTI_ACTIVITY_KIND_RUNTIME", "CUPTI_ACTIVITY_KIND_MEMSET", "NVTX_EVENTS"} <= tables
