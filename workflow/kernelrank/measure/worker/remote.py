"""Players in a process of their own, which stands still between calls with all its threads and children.

Whatever a variant does to its process then reaches no other variant, and neither does it reach the reference.
"""

import contextlib
import ctypes
import functools
import gc
import itertools
import os
import pickle
import signal
import sys
import time
import traceback
from collections.abc import Collection
from multiprocessing.connection import Connection
from pathlib import Path
from typing import Any, cast

import psutil

from kernelrank.config.variant import Variant
from kernelrank.measure import preloading
from kernelrank.measure.checking import memory
from kernelrank.measure.gpu.device import device
from kernelrank.measure.runner import Setting
from kernelrank.measure.worker.nursery import Nursery
from kernelrank.measure.worker.player import Player
from kernelrank.measure.worker.task import OWN_STEP_LIMIT_S
from kernelrank.support import processes, usercode
from kernelrank.support.errors import KernelrankError, NoRoomError, VariantError

BEAT, RESULT, FAILED, LOST, NO_ROOM, FATAL = range(6)
# How often a silent process is looked at: one that has died may have left its connection open in a child.
POLL_S = 0.25


class ProcessLostError(BaseException):
    """A player's process has gone through another player's fault, so the work must start again."""


class Process:
    """The handle through which the worker calls a variant's own process."""

    def __init__(self, nursery: Nursery, gpu: bool, log: Path, warmed: Collection[str] = ()) -> None:
        self._nursery, self._log = nursery, log
        self._connection = nursery.start()
        self._connection.send((gpu, warmed))
        self._ready = False
        self._logged = 0  # the log's length before the current call
        self._numbers = itertools.count()
        self.closed: list[int] = []  # the players that are no longer wanted
        self.gpu, self.warmed, self.alive = gpu, bool(warmed), True

    @functools.cached_property
    def _child(self) -> psutil.Process:
        return psutil.Process(self._connection.recv())

    def wait_until_ready(self) -> psutil.Process:
        child = self._child  # its id comes before any answer
        if not self._ready:
            self._ready = True
            self._answer(OWN_STEP_LIMIT_S)
        return child

    def open(self, variant: Variant, setting: Setting) -> Player:
        number = next(self._numbers)
        self.call(number, "open", (variant, setting, sys.path, dict(os.environ)), variant.timeout_s)
        return cast(Player, _Proxy(self, number, variant.timeout_s))

    def blocks_in_use(self) -> set[str]:
        return set(self.call(0, "blocks", (), OWN_STEP_LIMIT_S))

    def call(self, number: int, method: str, arguments: tuple[Any, ...], limit_s: float) -> Any:
        if not self.alive:
            raise ProcessLostError
        closed, self.closed = self.closed, []
        request = pickle.dumps((number, method, arguments))
        self._logged = processes.log_length(self._log)
        with contextlib.suppress(OSError):  # if it has died, the answer says how
            os.killpg(self.wait_until_ready().pid, signal.SIGCONT)
            self._connection.send((closed, request))
        return self._answer(limit_s)

    def _answer(self, limit_s: float) -> Any:
        kind = BEAT
        try:
            while kind == BEAT:
                deadline = time.monotonic() + limit_s
                while not self._connection.poll(POLL_S):
                    self._require_life(deadline, limit_s)
                kind, content = self._connection.recv()
            while kind != LOST and self._require_life(deadline, limit_s) != psutil.STATUS_STOPPED:
                os.sched_yield()
        except (EOFError, ConnectionError):
            finished = processes.Finished(self.end(), processes.logged_after(self._log, self._logged))
            raise VariantError("crashed", f"the process {finished.describe()}") from None
        if kind == LOST:
            self.end()
        if kind == NO_ROOM:
            raise NoRoomError(content)
        if kind == FATAL:
            raise KernelrankError(content)
        if kind != RESULT:
            raise VariantError(*content)
        return content

    def _require_life(self, deadline: float, limit_s: float) -> str:
        status: str = self._child.status()
        if status == psutil.STATUS_ZOMBIE:
            raise EOFError
        if time.monotonic() > deadline:
            self.end()
            raise VariantError("timed_out", f"did not finish in {limit_s:g} s. See `timeout:`.")
        return status

    def kill(self) -> None:
        with contextlib.suppress(ProcessLookupError, PermissionError):
            os.killpg(self._child.pid, signal.SIGKILL)

    def end(self) -> int:
        """Returns its exit status, once its memory is free."""
        self.kill()
        self.alive = False
        self._connection.close()
        return self._nursery.wait(self._child.pid)


class _Proxy:
    def __init__(self, process: Process, number: int, limit_s: float) -> None:
        self._process, self._number, self._limit_s = process, number, limit_s

    def __getattr__(self, method: str) -> Any:
        return lambda *arguments: self._process.call(self._number, method, arguments, self._limit_s)

    def __del__(self) -> None:
        self._process.closed.append(self._number)


def serve(connection: Connection) -> None:
    """The loop of a variant's process: answer one call, then stand still until the next."""
    os.setpgid(0, 0)
    gpu, warmed = connection.recv()
    connection.send(os.getpid())
    players: dict[int, Player] = {}
    stop = ctypes.PyDLL(None).killpg  # it keeps the interpreter's lock, so that no thread gets a last word

    def carry_out(number: int, method: str, arguments: tuple[Any, ...]) -> Any:
        if method == "blocks":
            gc.collect()
            return memory.still_mapped()
        if method != "open":
            return getattr(players[number], method)(*arguments)
        variant, setting, path, environment = arguments
        sys.path += [folder for folder in path if folder not in sys.path]  # problem.py may have added to both
        os.environ.update({name: value for name, value in environment.items() if name not in os.environ})
        players[number] = Player(variant, setting, lambda: connection.send((BEAT, None)))
        return None

    request = None
    answer: tuple[int, Any]
    while True:
        try:
            if gpu:
                device().step_back()
            if gpu and warmed and not request:
                preloading.warm(warmed)
            answer = RESULT, request and carry_out(*pickle.loads(request))
        except KernelrankError as error:
            connection.send((NO_ROOM if isinstance(error, NoRoomError) else FATAL, str(error)))
            stop(0, signal.SIGSTOP)
            return
        except (Exception, SystemExit) as error:
            traceback.print_exc(file=sys.stdout)
            answer = FAILED if not gpu or device().is_healthy() else LOST, usercode.explain(error)
        connection.send(answer)
        if gpu and answer[0] != LOST:
            device().synchronise_alone()
            device().step_aside()
        stop(0, signal.SIGSTOP)
        closed, request = connection.recv()
        for number in closed:
            del players[number]
