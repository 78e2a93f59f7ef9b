"""A process for each variant with host code, which stands still between calls with all its threads and children.

Whatever a variant does to its process then reaches no other variant, and neither does it reach the reference.
"""

import contextlib
import functools
import gc
import itertools
import os
import pickle
import sys
import traceback
from collections.abc import Callable, Collection
from pathlib import Path
from typing import Any, cast

from kernelrank.checking import memory
from kernelrank.checking.runner import RunContext
from kernelrank.config.variant import Variant
from kernelrank.device import devices
from kernelrank.device.base import Device
from kernelrank.engine import preloading, worker
from kernelrank.engine.player import Player
from kernelrank.engine.task import Placement, Task
from kernelrank.engine.worker import OWN_STEP_LIMIT_S, EndedError, ForkedWorker, RedoError
from kernelrank.store.accesses import Accesses
from kernelrank.support import usercode
from kernelrank.support.errors import KernelrankError, VariantError

# More variants than this are taken in groups. The fewest are the baseline, its twin and one more.
MAX_PROCESSES, MIN_PROCESSES = 12, 3
# What the processes themselves take of a device's memory may be this share of what was free.
PROCESS_SHARE = 0.5
# What one process writes to shared memory, and another must read there.
PROBE_BYTE = 0x5A

_players: dict[int, Player] = {}  # in a variant's process


class _FaultError(VariantError):
    """The device refuses all further work from the variant's process."""


class VariantProcess:
    def __init__(self, device: Device, place: Placement, followed: bool) -> None:
        """It starts while the caller goes on."""
        self.device, self.place = device, place
        self.worker = ForkedWorker(place.server, Path(place.log), followed)
        self.closed: list[int] = []  # the players that are no longer wanted
        self._numbers, self._is_starting = itertools.count(), True
        self._send(preloading.warm, device.name, place.warmed)

    def _send(self, function: Callable[..., Any], *arguments: Any) -> None:
        closed, self.closed = self.closed, []
        request = pickle.dumps((function, arguments))
        self.worker.send(_act, self.device, closed, request, before_stop=functools.partial(_step_aside, self.device))

    def _answer(self, limit_s: float) -> Any:
        self.worker.limit_s = limit_s
        try:
            try:
                return self.worker.answer()
            except (_FaultError, KernelrankError):
                self.worker.close()
                raise
            finally:
                if self.worker.alive:
                    self.worker.wait_until_stopped()
        except EndedError as ended:
            if ended.finished.code is None:
                raise VariantError("timed_out", f"did not finish in {limit_s:g} s. See `timeout:`.") from None
            raise VariantError("crashed", f"the process {ended.finished.describe()}") from None

    def wait_until_ready(self) -> None:
        if self._is_starting and self.worker.alive:
            self._is_starting = False
            try:
                self._answer(OWN_STEP_LIMIT_S)
            except VariantError as error:
                raise KernelrankError(f"A variant's process could not start: {error}") from None

    def call(self, limit_s: float, function: Callable[..., Any], *arguments: Any) -> Any:
        if not self.worker.alive:  # through the fault of another point of its sweep
            raise RedoError
        self.wait_until_ready()
        self.worker.resume()
        self._send(function, *arguments)
        return self._answer(limit_s)

    def open(self, variant: Variant, given: RunContext) -> Player:
        number = next(self._numbers)
        self.call(variant.timeout_s, _open, number, variant, given, self.place.log, sys.path, dict(os.environ))
        return cast(Player, _RemotePlayer(self, number, variant.timeout_s))


class _RemotePlayer:
    def __init__(self, process: VariantProcess, number: int, limit_s: float) -> None:
        self._process, self._number, self._limit_s = process, number, limit_s

    def __getattr__(self, method: str) -> Any:
        return functools.partial(self._process.call, self._limit_s, _play, self._number, method)

    def __del__(self) -> None:
        self._process.closed.append(self._number)


class ProcessPool:
    def __init__(self, own_bytes: int = 0) -> None:
        """Each process loads `own_bytes` for itself. Where too few such fit, the variants share one copy, in none."""
        self._own_bytes = own_bytes
        self._processes: dict[tuple[str, bool], VariantProcess] = {}  # by variant, and whether it is the twin's
        self._spares: list[VariantProcess] = []
        self._ended: list[tuple[str, VariantProcess]] = []  # whose last accesses nobody has asked for
        self._room: dict[str, int] = {}  # by device: for how many processes, or 0 where they cannot be had
        self._is_proven: set[str] = set()
        self.is_closed = False

    @property
    def living(self) -> list[VariantProcess]:
        return [process for process in (*self._processes.values(), *self._spares) if process.worker.alive]

    @property
    def names(self) -> set[str]:
        return {name for (name, _), process in self._processes.items() if process.worker.alive}

    def room(self, name: str) -> int:
        if name not in self._room:
            device = devices.named(name)
            # This process has its context already, and has yet to load a copy of its own.
            allowance = (device.free_and_total_bytes()[0] - self._own_bytes) * PROCESS_SHARE + device.process_bytes
            affordable = allowance / max(device.process_bytes + self._own_bytes, 1)
            fits = device.allows_processes and affordable >= MIN_PROCESSES
            self._room[name] = int(min(affordable, MAX_PROCESSES)) if fits else 0
        return 0 if self.is_closed else self._room[name]

    def hosts(self, variant: Variant) -> bool:
        """A plain kernel cannot spoil a process, so it needs none."""
        return variant.runs_host_code and bool(self.room(variant.device))

    def process(self, task: Task, variant: Variant, twin: bool = False) -> VariantProcess:
        """One that has to be started is not waited for."""
        key, place, followed = (variant.name, twin), task.placements[variant.name], variant.name not in task.unfollowed
        known = self._processes.get(key)
        if known and not (known.worker.alive and known.worker.followed == followed):
            self._end([key])
        if key not in self._processes:
            device = devices.named(variant.device)
            fitting = (
                spare
                for spare in self._spares
                if followed
                and (spare.device, spare.place.server, spare.place.warmed) == (device, place.server, place.warmed)
            )
            self._processes[key] = next(fitting, None) or VariantProcess(device, place, followed)
            self._spares = [spare for spare in self._spares if spare is not self._processes[key]]
            self._processes[key].place = place
            self._processes[key].worker.log_to(Path(place.log))
        return self._processes[key]

    def keep_spares(self, wanted: list[tuple[str, Placement]]) -> None:
        """Have a process ready on each of these devices, for variants that are yet to come."""
        for spare in self._spares:
            spare.worker.close()
        self._spares = [VariantProcess(devices.named(name), place, True) for name, place in wanted if self.room(name)]

    def wait_until_ready(self) -> None:
        """A device's first process shows whether memory can be shared there. WSL2 gives handles that do not open."""
        for process in self.living:
            process.wait_until_ready()
            if (name := process.device.name) not in self._is_proven:
                self._is_proven.add(name)
                if not _shares_memory(process):
                    self._room[name] = 0
                    self._end([key for key, each in self._processes.items() if each.device is process.device])

    def blocks_in_use(self) -> set[str]:
        names: set[str] = set()
        for process in self.living:
            with contextlib.suppress(VariantError):  # it has ended, and holds none
                names |= process.call(OWN_STEP_LIMIT_S, _still_mapped)
        return names

    def accesses(self) -> list[tuple[str, Accesses]]:
        """What each variant has read since the last call."""
        ended, self._ended = self._ended, []
        living = [(name, each) for (name, _), each in self._processes.items() if not each._is_starting]
        return [(name, process.worker.accesses()) for name, process in (*ended, *living)]

    def end(self, variants: Collection[str] | None = None) -> None:
        """End these variants' processes, or all."""
        self._end([key for key in self._processes if variants is None or key[0] in variants])
        if variants is None:
            self.keep_spares([])

    def _end(self, keys: list[tuple[str, bool]]) -> None:
        leaving = [(key[0], self._processes.pop(key)) for key in keys]
        for _, process in leaving:
            process.worker.kill()
        for _, process in leaving:
            process.worker.close()
        self._ended += leaving


def _shares_memory(process: VariantProcess) -> bool:
    try:
        block = memory.Block(1, process.device, shared=True)
        process.device.fill(block.bytes, PROBE_BYTE)
        process.device.synchronise()
        return bool(process.call(OWN_STEP_LIMIT_S, _first_byte, block) == PROBE_BYTE)
    except (RuntimeError, VariantError):
        return False


# The rest runs in a variant's process.


def _act(device: Device, closed: list[int], request: bytes) -> Any:
    try:
        device.step_back()
        for number in closed:
            del _players[number]
        function, arguments = pickle.loads(request)
        return function(*arguments)
    except KernelrankError:
        raise
    except (Exception, SystemExit) as error:
        if not isinstance(error, VariantError):  # a verdict says all, and one on a decoy is no failure
            with contextlib.suppress(OSError):
                traceback.print_exc(file=sys.stdout)
        raise (VariantError if device.is_healthy() else _FaultError)(*usercode.explain(error)) from None


def _step_aside(device: Device) -> None:
    device.synchronise()
    device.step_aside()


def _open(
    number: int, variant: Variant, given: RunContext, log: str, path: list[str], variables: dict[str, str]
) -> None:
    worker.write_to(log)
    sys.path += [folder for folder in path if folder not in sys.path]  # problem.py may have added to both
    os.environ.update({name: value for name, value in variables.items() if name not in os.environ})
    _players[number] = Player(variant, given, worker.tell)


def _play(number: int, method: str, *arguments: Any) -> Any:
    return getattr(_players[number], method)(*arguments)


def _first_byte(block: memory.Block) -> int:
    return int(block.device.to_host(block.bytes[:1])[0])


def _still_mapped() -> set[str]:
    gc.collect()
    return memory.still_mapped()
