"""A process that has imported the libraries and never touches CUDA, and so can fork fresh processes at once."""

import contextlib
import functools
import os
import signal
import socket
import sys
import traceback
from collections.abc import Callable
from multiprocessing import Pipe, reduction
from multiprocessing.connection import Connection
from typing import NoReturn

from kernelrank.support import processes


class Nursery:
    def __init__(self, prepare: Callable[[], None], serve: Callable[[Connection], None]) -> None:
        """Make it before this process has a context. It calls `prepare` once, and each child calls `serve`."""
        self._connection, theirs = Pipe()
        self._pid = os.fork()
        if not self._pid:
            self._connection.close()
            _live(lambda: raise_children(theirs, prepare, serve))
        theirs.close()

    def start(self) -> Connection:
        """The connection to a new child. This does not wait for it."""
        ours, theirs = socket.socketpair()
        with theirs:
            self._connection.send(None)
            reduction.send_handle(self._connection, theirs.fileno(), self._pid)
        return Connection(ours.detach())

    def close(self) -> None:
        self._connection.close()
        os.waitpid(self._pid, 0)

    def wait(self, pid: int) -> int:
        """A child's exit status, once it has ended; negative for a signal."""
        self._connection.send(pid)
        return int(self._connection.recv())


class DistantNursery(Nursery):
    """One that another process has started, and that listens on a socket."""

    def __init__(self, connection: Connection) -> None:
        self._connection, self._pid = connection, 0

    def close(self) -> None:
        self._connection.close()


def raise_children(connection: Connection, prepare: Callable[[], None], serve: Callable[[Connection], None]) -> None:
    """Fork a child for each request. When the connection ends, kill those that are left."""
    prepare()
    children = set()
    with contextlib.suppress(EOFError, ConnectionError):
        while True:
            if (pid := connection.recv()) is not None:
                children.discard(pid)
                connection.send(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))
                continue
            descriptor = reduction.recv_handle(connection)
            if not (pid := os.fork()):
                connection.close()
                os.set_inheritable(descriptor, False)
                _live(functools.partial(serve, Connection(descriptor)))
            children.add(pid)
            os.close(descriptor)
    for pid in children:
        os.kill(pid, signal.SIGKILL)


def _live(life: Callable[[], None]) -> NoReturn:
    """A forked process must never return into its parent's code."""
    try:
        processes.end_with_parent(at_once=True)
        life()
    except BaseException:
        traceback.print_exc()
        os._exit(1)
    sys.stdout.flush()
    os._exit(0)
