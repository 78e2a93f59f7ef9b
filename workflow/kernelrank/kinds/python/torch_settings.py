"""PyTorch's global switches, kept apart for each variant.

A study's variants are timed in one process. Without this, one that turns TF32 on would turn it on for the baseline.
"""

import contextlib
import functools
import operator
import sys
from collections.abc import Iterator

SWITCHES = (
    ("backends.cuda.matmul", "allow_tf32"),
    ("backends.cudnn", "allow_tf32"),
    ("backends.cudnn", "benchmark"),
    ("backends.cudnn", "deterministic"),
    ("backends.cudnn", "enabled"),
)
# Newer releases have a second, finer set, and refuse to read the first once the two disagree.
PRECISIONS = ("backends.cuda.matmul", "backends.cudnn.conv", "backends.cudnn.rnn")

State = dict[tuple[str, str], object]


def _read() -> State:
    torch, state = sys.modules.get("torch"), {}
    for owner, name in (*SWITCHES, *((owner, "fp32_precision") for owner in PRECISIONS)) if torch else ():
        with contextlib.suppress(AttributeError, RuntimeError):
            state[owner, name] = getattr(operator.attrgetter(owner)(torch), name)
    return state


@functools.cache
def defaults() -> State:
    """Read when the first variant is opened, before it is loaded."""
    return _read()


class Settings:
    active: "Settings | None" = None

    def __init__(self) -> None:
        self._state = dict(defaults())

    def apply(self) -> None:
        if Settings.active is not self:
            for (owner, name), value in self._state.items():
                setattr(operator.attrgetter(owner)(sys.modules["torch"]), name, value)
            Settings.active = self

    @contextlib.contextmanager
    def changing(self) -> Iterator[None]:
        """What the block switches stays with this variant."""
        self.apply()
        try:
            yield
        finally:
            self._state = _read() if defaults() else {}


@functools.cache
def of(source: str) -> Settings:
    return Settings()
