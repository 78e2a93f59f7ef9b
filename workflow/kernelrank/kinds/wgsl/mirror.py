"""A workspace's copy on the adapter. Nothing is copied in or out while a clock runs."""

from typing import Any

import numpy as np

from kernelrank.checking.workspace import Buffer, Workspace
from kernelrank.device.webgpu import arrays, queue
from kernelrank.device.webgpu.arrays import Array


class Mirror:
    """Each buffer comes with the guard band past its end. No index of WGSL's reaches the one before its start."""

    def __init__(self) -> None:
        self.arrays: dict[str, Array] = {}
        self._on_host: dict[Array, Any] = {}  # its bytes, and those of the band
        self._starts: dict[Array, Any] = {}  # of those that a run writes

    def load(self, workspace: Workspace) -> None:
        """An array that has kept its shape stays the same object, so that a set-up may hold it."""
        workspace.restore()
        own, made = queue(), dict[Buffer, Array]()
        written = {*workspace.case.writable, *workspace.snapshots}
        before, starts, self.arrays, self._on_host, self._starts = self.arrays, self._starts, {}, {}, {}
        for name, buffer in workspace.buffers.items():
            form = buffer.tensor.data.shape, buffer.tensor.dtype, buffer.nbytes
            if buffer not in made:
                length = (buffer.nbytes + workspace.guard_bytes) // arrays.WORD_BYTES * arrays.WORD_BYTES
                array = before.get(name)
                if not array or (array.shape, array.dtype, array.nbytes) != form:
                    array = Array(arrays.allocate(length), *form)
                made[buffer], raw = array, buffer.raw
                self._on_host[array] = buffer.device.view(raw.address, (length,), (1,), np.dtype(np.uint8), raw.data)
                own.device.queue.write_buffer(array.buffer, 0, self._on_host[array])
            array = self.arrays[name] = made[buffer]
            if name in written and array not in self._starts:
                start = self._starts[array] = starts.get(array) or arrays.allocate(array.nbytes)
                own.encoder.copy_buffer_to_buffer(array.buffer, 0, start, 0, start.size)
        own.wait()

    def restore(self) -> None:
        """The bands stay as they are, so that what any run has done to them is fetched."""
        for array, start in self._starts.items():
            queue().encoder.copy_buffer_to_buffer(start, 0, array.buffer, 0, start.size)

    def fetch(self) -> None:
        """Inputs too, which a run may have changed."""
        for array, on_host in self._on_host.items():
            on_host[:] = np.frombuffer(queue().device.queue.read_buffer(array.buffer), np.uint8)
