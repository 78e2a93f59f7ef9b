"""What only Python can tell: the variables that its code looks up, and where no filter sees them, the files it names.

Each goes down a pipe as a line: a `seccomp.Use` or "variable", and a name.
"""

import contextlib
import importlib.util
import json
import os
import sys
from collections.abc import Callable, Iterator
from types import FrameType
from typing import Any

from kernelrank.store import seccomp
from kernelrank.store.accesses import ALL_VARIABLES
from kernelrank.support.usercode import PACKAGE

VARIABLE = "variable"
STANDARD = (os.path.dirname(os.__file__) + os.sep, "<frozen ")
# Audit events whose first argument is a path.
USES: dict[str, seccomp.Use] = {
    **dict.fromkeys(("os.listdir", "os.scandir", "ctypes.dlopen", "sqlite3.connect"), "read"),
    **dict.fromkeys(("os.mkdir", "os.remove", "os.rmdir", "os.truncate"), "write"),
    **dict.fromkeys(("subprocess.Popen", "os.exec", "os.posix_spawn", "os.system"), "execute"),
}

_told: set[tuple[str, str]] = set()
_pipes: list[int] = []


def _tell(use: str, name: str) -> None:
    if (use, name) not in _told:
        _told.add((use, name))
        for pipe in _pipes:
            with contextlib.suppress(OSError):  # a variant may close every descriptor
                os.write(pipe, json.dumps([use, name]).encode() + b"\n")


def report_to(pipe: int) -> None:
    """Begin with what this process has looked up and loaded before it was forked."""
    earlier = sorted(_told)
    _told.clear()
    _pipes[:] = [pipe]
    with open("/proc/self/maps", errors="surrogateescape") as maps:
        libraries = {line[line.index("/") :].rstrip("\n") for line in maps if "/" in line and ".so" in line}
    for use, name in (*earlier, *(("read", path) for path in libraries)):
        _tell(use, name)


def _asker() -> tuple[object, int] | None:
    """The line, outside the standard library, that is asking. None if it is kernelrank's own."""
    frame: FrameType | None = sys._getframe(3)
    while frame and frame.f_code.co_filename.startswith(STANDARD) and "-packages" not in frame.f_code.co_filename:
        frame = frame.f_back
    return (frame.f_code, frame.f_lineno) if frame and not frame.f_code.co_filename.startswith(PACKAGE) else None


def _outside_graphs(function: Callable[..., None]) -> Callable[..., None]:
    """With the mark of `assume_constant_result`, torch.compile calls it. Tracing it would break the graph."""
    vars(function)["_dynamo_marked_constant"] = True
    return function


def watch_variables() -> None:
    environment: Any = type(os.environ)
    look_up, go_through, scanners = environment.__getitem__, environment.__iter__, set[object]([None])

    @_outside_graphs
    def note_one(key: Any) -> None:
        if isinstance(key, str | bytes) and (VARIABLE, key) not in _told and _asker() not in scanners:
            _tell(VARIABLE, os.fsdecode(key))

    @_outside_graphs
    def note_all() -> None:
        if asker := _asker():
            scanners.add(asker)
            _tell(VARIABLE, ALL_VARIABLES)

    def looked_up(self: Any, key: Any) -> Any:
        note_one(key)
        return look_up(self, key)

    def gone_through(self: Any) -> Iterator[Any]:
        note_all()
        keys: Iterator[Any] = go_through(self)
        return keys

    environment.__getitem__, environment.__iter__ = looked_up, gone_through


def watch_files() -> None:
    def named(use: str, path: Any) -> None:
        if isinstance(path, str | bytes | os.PathLike):
            name = os.path.join(os.getcwd(), os.fsdecode(path))
            with contextlib.suppress(ValueError):  # it is no bytecode
                name = importlib.util.source_from_cache(name) if use == "read" else name
            _tell(use, name)

    def audit(event: str, arguments: tuple[Any, ...]) -> None:
        if event == "open":
            named(seccomp.opened_to(arguments[2]), arguments[0])
        elif event in USES:
            named(USES[event], "." if arguments[0] is None else arguments[0])
        elif event == "os.rename":
            named("write", arguments[1])
        elif event == "socket.connect" and isinstance(arguments[1], tuple):
            _tell("network", "")
        elif event == "os.kill" and arguments[0] == os.getpid():
            _tell("suicide", "")

    def stat(path: Any, *more: Any, original: Any = os.stat, **options: Any) -> Any:
        named("probe", path)  # it raises no audit event
        return original(path, *more, **options)

    sys.addaudithook(audit)
    os.stat = stat
