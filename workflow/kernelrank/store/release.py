"""Which of kernelrank's own code each stage's results depend on. A new release runs only those stages again."""

import functools
import hashlib
import os
import re
from collections.abc import Iterator
from pathlib import Path

import kernelrank
from kernelrank.store import layout
from kernelrank.support import files

PACKAGE = Path(kernelrank.__file__).parent
IMPORT = re.compile(r"^ *from kernelrank\.?([\w.]*) import (\([^)]*\)|.*)", re.MULTILINE)
# The code that a stage starts from, and the parts that it only consults. All else that it imports counts. Each stage is
# also outdated by those before it, through the keys of its inputs.
STAGES = {
    "measure": (
        (
            "engine",
            "kinds",
            "suites",
            "models",
            "compilers",
            "analysis/carrying.py",
            "analysis/footing.py",
            "profilers/nsys/command.py",
        ),
        ("analysis", "formats/summary.py", "profilers/nsys", "profilers/reading.py"),
    ),
    "choose": (("stages/choose.py",), ("kinds",)),
    "parse": (("stages/parse.py", "profilers"), ("kinds",)),
    "judge": (("stages/judge.py",), ("kinds",)),
    "render": (("stages/render.py",), ("kinds", "stages/judge.py")),
}


def _below(folder: Path) -> dict[str, bytes]:
    paths = (path for path in sorted(folder.rglob("*.*")) if "__pycache__" not in path.parts and path.is_file())
    return {str(path.relative_to(folder)): path.read_bytes() for path in paths}


_package = functools.cache(_below)


def _imports(path: str) -> Iterator[str]:
    """Paths that it may import, and the kernels and headers that lie beside it."""
    known = _package(PACKAGE)
    yield from (
        each for each in known if each.endswith((".cu", ".h")) and os.path.dirname(each) == os.path.dirname(path)
    )
    for module, names in IMPORT.findall(known[path].decode()):
        for name in ("", *re.findall(r"\w+", names)):
            stem = "/".join(filter(None, (*module.split("."), name)))
            yield from (f"{stem}.py", f"{stem}/__init__.py")


def sources(stage: str) -> list[str]:
    (roots, consulted), known, found = STAGES[stage], _package(PACKAGE), set()
    pending = [path for path in known if path.startswith(roots)]
    while pending:
        if (
            (path := pending.pop()) in known
            and path not in found
            and (path.startswith(roots) or not path.startswith(consulted))
        ):
            found.add(path)
            pending += _imports(path)
    return sorted(found)


@functools.cache
def code(stage: str) -> str:
    return _digest_of({path: _package(PACKAGE)[path] for path in sources(stage)})


def templates() -> str:
    return _digest_of(
        {"version": kernelrank.__version__.encode()}, _below(files.packaged("report")), _below(layout.OWN_TEMPLATES)
    )


def _digest_of(*folders: dict[str, bytes]) -> str:
    parts = (path.encode() + content for folder in folders for path, content in folder.items())
    return hashlib.sha256(b"".join(parts)).hexdigest()[:16]
