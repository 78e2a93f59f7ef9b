"""Copying a run's outputs as they stand when its clock stops. Only that copy is held against the reference."""

import time

from kernelrank.checking import returned
from kernelrank.checking.runner import Runner
from kernelrank.checking.tensors import Tensor
from kernelrank.checking.workspace import Buffer


class Snapshot:
    """A copy of one run's outputs. Call `locate` after the launch, `take` as the clock stops, then `complete`."""

    def __init__(self, runner: Runner) -> None:
        assert runner.workspace is not None
        self._runner, self._workspace = runner, runner.workspace
        self._sources: dict[str, Tensor] = {}
        self.collect_ms: float | None = None
        self.unfinished = False  # the run returned something whose making must be part of its time
        self.late = False  # an output changed after the clock had stopped

    def locate(self) -> None:
        if not self._runner.collects:
            self._find(self._runner.returned)

    def _find(self, result: object) -> None:
        named = returned.by_name(result, self._workspace.case) if returned.is_plain_container(result) else None
        for name, copy in self._workspace.snapshots.items() if named is not None else ():
            source = (
                returned.in_memory(named[name]) if named and name in named else self._workspace.buffers[name].tensor
            )
            if source and source.device is self._workspace.device and returned.fits(source, copy.tensor):
                self._sources[name] = source

    def take(self) -> None:
        for name, source in self._sources.items():
            _copy(source, self._workspace.snapshots[name])

    def complete(self, watch_for_late: bool = False) -> None:
        """Copy what could not be copied at the stop: collected outputs, numbers, and arrays of the other side."""
        runner, workspace = self._runner, self._workspace
        result = self._collect() if runner.collects else runner.returned
        runner.fetch()
        named = returned.by_name(result, workspace.case)
        unfinished = {name for name, value in named.items() if not returned.is_finished(value, workspace)}
        self.unfinished = not runner.collects and bool(unfinished or not returned.is_plain_container(result))
        named = returned.finished(named, workspace) if unfinished else named
        for name, copy in workspace.snapshots.items():
            source = self._sources.get(name)
            if source is None or name in unfinished:
                source = workspace.buffers[name].tensor
                source = returned.as_output(named[name], name, copy.tensor) if name in named else source
                _copy(source.to(workspace.device), copy)
            elif watch_for_late and not copy.raw.same_bytes(Tensor(source.bytes(), copy.raw.dtype)):
                self.late = True
                _copy(source, copy)
        workspace.note_returned([name for name, value in named.items() if not self._is_buffer(name, value)])
        runner.wait()
        runner.check_own()

    def _is_buffer(self, name: str, value: object) -> bool:
        tensor = returned.in_memory(value)
        return tensor is not None and tensor.address == self._workspace.buffers[name].tensor.address

    def _collect(self) -> object:
        """It is timed, with the reading of whatever is no plain array, since it could hold the run's real work."""
        start = time.perf_counter()
        result = self._runner.collect()
        self._runner.wait()
        spent_s = time.perf_counter() - start
        self._find(result)
        self.take()
        named = returned.by_name(result, self._workspace.case)
        if not returned.is_plain_container(result) or not all(
            returned.is_finished(value, self._workspace) for value in named.values()
        ):
            result = returned.finished(named, self._workspace)
            self._sources.clear()
            self._runner.wait()
            spent_s = time.perf_counter() - start
        self.collect_ms = spent_s * 1e3
        return result


def _copy(source: Tensor, copy: Buffer) -> None:
    if not source.data.flags.c_contiguous:
        copy.tensor.data[...] = source.data.reshape(copy.tensor.data.shape) if source.data.size == 1 else source.data
    else:
        copy.set(source)
