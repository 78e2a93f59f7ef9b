"""Running a function, and learning which files it and every process that it starts read, write and look for."""

import contextlib
import os
import pickle
import select
import socket
import sys
import traceback
import warnings
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import NoReturn

from kernelrank.support import digests, processes, seccomp
from kernelrank.support.errors import KernelrankError

SWITCH = "KERNELRANK_FOLLOW_READS"
NOT_FILES = ("/proc/", "/sys/")
MESSAGE_BYTES = 1 << 16
# What a followed process sends to get its accesses so far. No pickle begins with it.
QUESTION = b"?"

# In a followed process: the way to its listener, and why that sees nothing.
_asking: list[tuple[socket.socket, str]] = []


@dataclass
class Access:
    before: str | None  # the path's `digests.version` when it was first named
    uses: set[seccomp.Use] = field(default_factory=set)


@dataclass
class Accesses:
    paths: dict[str, Access] = field(default_factory=dict)
    blind: str = ""  # why some are missing, if any are

    def add(self, path: str, use: seccomp.Use) -> bool:
        """Returns whether the path is new."""
        if new := path not in self.paths:
            self.paths[path] = Access(digests.version(path))
        self.paths[path].uses.add(use)
        return new


def follow(work: Callable[[], None], before_first_use: Callable[[str], None]) -> Accesses:
    """Run `work` in a child process, since a filter is for good and only an ancestor may read the calls."""
    if os.environ.get(SWITCH) == "0":
        work()
        return Accesses(blind=f"{SWITCH} is 0")
    ours, theirs = socket.socketpair()
    _flush()
    if not (child := _fork()):
        ours.close()
        _be_followed(work, theirs)
    theirs.close()
    listener = None
    with ours:
        try:
            listener = next(iter(socket.recv_fds(ours, 1, 1)[1]), None)
            accesses, outcome = _listen(ours, listener, before_first_use)
        except BaseException:
            processes.kill_tree(child)
            raise
        finally:
            code = os.waitstatus_to_exitcode(os.waitpid(child, 0)[1])
            if listener is not None:
                _leave(listener)
    if not outcome:
        raise KernelrankError(f"The stage's process {processes.Finished(code, '').describe()}.")
    refusal, error = pickle.loads(outcome)
    if error:
        raise error
    accesses.blind = refusal or accesses.blind
    return accesses


def so_far() -> Accesses:
    """The paths that were named since the last call. It works only inside `follow`."""
    if not _asking:
        return Accesses(blind=f"{SWITCH} is 0")
    listener, refusal = _asking[-1]
    listener.sendall(QUESTION)
    with listener.makefile("rb") as answer:
        accesses: Accesses = pickle.load(answer)
    accesses.blind = refusal or accesses.blind
    return accesses


def _fork() -> int:
    with warnings.catch_warnings(action="ignore", category=DeprecationWarning):  # of libraries' idle threads
        return os.fork()


def _flush() -> None:
    sys.stdout.flush()
    sys.stderr.flush()


def _be_followed(work: Callable[[], None], parent: socket.socket) -> NoReturn:
    """Sends one byte with the listener, and at the end why there was none and what `work` raised."""
    refusal, raised = "", None
    try:
        processes.end_with_parent()
        try:
            listener = seccomp.install()
        except OSError as error:
            refusal = str(error.strerror)
            parent.sendall(b".")
        else:
            socket.send_fds(parent, [b"."], [listener])
            os.close(listener)
        _asking.append((parent, refusal))
        try:
            work()
        except (KernelrankError, OSError) as error:
            raised = error
        _flush()
        parent.sendall(pickle.dumps((refusal, raised)))
        os._exit(0)
    except BaseException:
        traceback.print_exc()
    finally:
        os._exit(1)


def _listen(
    child: socket.socket, listener: int | None, before_first_use: Callable[[str], None]
) -> tuple[Accesses, bytes]:
    accesses, outcome, waiting = Accesses(), b"", select.poll()
    for descriptor in (child.fileno(), listener):
        if descriptor is not None:
            waiting.register(descriptor, select.POLLIN)
    while True:
        for descriptor, event in waiting.poll():
            if descriptor != listener:
                if not (received := child.recv(MESSAGE_BYTES)):
                    return accesses, outcome
                if received == QUESTION and not outcome:
                    child.sendall(pickle.dumps(accesses))
                    accesses = Accesses()
                else:
                    outcome += received
            elif event & select.POLLIN:
                _note(descriptor, accesses, before_first_use)
            elif event & select.POLLHUP:
                waiting.unregister(descriptor)


def _note(listener: int, accesses: Accesses, before_first_use: Callable[[str], None]) -> None:
    with seccomp.next_call(listener) as paths:
        try:
            for path, use in paths:
                if not path.startswith(NOT_FILES) and accesses.add(path := _plain(path), use):
                    before_first_use(path)
        except PermissionError:
            accesses.blind = "a process did not let its calls be read"


def _plain(path: str) -> str:
    """Links stay as they were named, so that pointing one elsewhere is a change. Only `..` has to follow them."""
    above, dots, below = path.rpartition("/../")
    return os.path.normpath(f"{os.path.realpath(above + dots)}/{below}" if dots else path).replace("//", "/")


def _leave(listener: int) -> None:
    """With no listener every filtered call fails, so a server that was left running, such as sccache, gets one."""
    waiting = select.poll()
    waiting.register(listener, select.POLLIN)
    if not any(event & select.POLLHUP for _, event in waiting.poll(0)):
        if go_between := _fork():
            os.waitpid(go_between, 0)
        else:
            with contextlib.suppress(BaseException):
                os.setsid()
                if not _fork():
                    os.chdir("/")
                    os.closerange(0, listener)
                    os.closerange(listener + 1, os.sysconf("SC_OPEN_MAX"))
                    while not waiting.poll()[0][1] & select.POLLHUP:
                        with seccomp.next_call(listener):
                            pass
            os._exit(0)
    os.close(listener)
