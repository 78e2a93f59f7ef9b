"""`kernelrank serve`: imports libraries once, and forks a process for each stage. It is no part of the interface."""

import argparse
import contextlib
import fcntl
import importlib
import io
import marshal
import os
import select
import shutil
import signal
import socket
import sys
import tempfile
import traceback
import warnings
from typing import NoReturn

from kernelrank.measure.preloading import import_libraries
from kernelrank.support import processes

# Libraries read this when they are imported, so a job that gets more threads must import them itself.
THREADS = "OMP_NUM_THREADS"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("listener", type=int)
    parser.add_argument("modules", nargs="*")


def run(options: argparse.Namespace) -> int:
    """Serve jobs until the standard input ends, which it does with the run that started this server."""
    listener = socket.socket(fileno=options.listener)
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    import_libraries(options.modules)
    signal.signal(signal.SIGCHLD, signal.SIG_IGN)
    warnings.filterwarnings("ignore", ".*use of fork", DeprecationWarning)  # of libraries' idle threads
    while sys.stdin not in select.select([listener, sys.stdin], [], [])[0]:
        with listener.accept()[0] as client:
            if not os.fork():
                listener.close()
                _be_the_job(client)
    shutil.rmtree(os.path.dirname(listener.getsockname()), ignore_errors=True)
    os._exit(0)


def _be_the_job(client: socket.socket) -> NoReturn:
    status = 1
    try:
        signal.signal(signal.SIGCHLD, signal.SIG_DFL)
        descriptors = socket.recv_fds(client, 1, 3)[1]
        with client.makefile("rb") as request:
            command, folder, environment = marshal.load(request)
        if environment.get(THREADS) != os.environ.get(THREADS):
            os._exit(0)
        for number, descriptor in enumerate(descriptors):
            os.dup2(descriptor, number)
            os.close(descriptor)
        sys.stdout, sys.stderr = (
            io.TextIOWrapper(io.FileIO(number, "w", closefd=False), errors="backslashreplace", write_through=True)
            for number in (1, 2)
        )
        os.chdir(folder)
        processes.adopt_environment(environment)
        tempfile.tempdir = None
        # The client sends nothing more, so the next event is its end, and that ends the job.
        fcntl.fcntl(client, fcntl.F_SETOWN, os.getpid())
        fcntl.fcntl(client, fcntl.F_SETSIG, signal.SIGTERM)
        client.sendall(b".")
        fcntl.fcntl(client, fcntl.F_SETFL, os.O_ASYNC)
        status = importlib.import_module("kernelrank.cli").main(command[command.index("stage") :])
    except BaseException:
        traceback.print_exc()
    finally:
        with contextlib.suppress(OSError):
            client.sendall(bytes([status]))
        os._exit(status)
