"""Copies of a workspace, side by side in one block, so that each of many calls has data of its own."""

from kernelrank.checking.memory import Block
from kernelrank.checking.workspace import Buffer, Workspace

# A copy of a buffer is aligned like the buffer, for anything that a kernel may count on.
ALIGNMENT = 4096


def _places(workspace: Workspace) -> tuple[dict[Buffer, int], int]:
    """Where each buffer lies in a copy, and the bytes of one copy."""
    places, end = {}, 0
    for buffer in dict.fromkeys(workspace.buffers.values()):
        places[buffer] = end
        end += -(-buffer.span.size // ALIGNMENT) * ALIGNMENT
    return places, max(end, ALIGNMENT)


def bytes_of_one(workspace: Workspace) -> int:
    return _places(workspace)[1]


class Copies:
    def __init__(self, workspace: Workspace, block: Block | None, count: int) -> None:
        """Up to `count`, as far as the block goes."""
        self._device, self._block = workspace.device, block
        self._places, self._each = _places(workspace)
        self.workspaces = [
            workspace.moved(block, {buffer: number * self._each + at for buffer, at in self._places.items()})
            for number in range(min(count, block.nbytes // self._each) if block else 0)
            if block
        ]

    def mirror(self, numbers: range) -> None:
        """Make these hold what the workspace holds."""
        if not (self._block and numbers):
            return
        whole = self._block.bytes[numbers.start * self._each : numbers.stop * self._each]
        for buffer, at in self._places.items():
            self._device.copy(whole[at : at + buffer.span.size], buffer.span)
        done = self._each
        while done < whole.size:
            more = min(done, whole.size - done)
            self._device.copy(whole[done : done + more], whole[:more])
            done += more
