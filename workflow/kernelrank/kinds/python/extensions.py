"""torch's `load` and `load_inline`, changed so that each extension is compiled once, in its variant's own folders.

torch keeps extensions by `name=`, so two variants with the same name would overwrite each other. Here the compiler
works in a folder of the variant's, and each finished library is kept under a digest of what it was made from.
"""

import contextlib
import fcntl
import functools
import importlib
import importlib.util
import inspect
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any
from unittest import mock

from kernelrank.compilers.flags import read_flags
from kernelrank.support import digests, files

WORK_VARIABLE = "TORCH_EXTENSIONS_DIR"
FINISHED_VARIABLE = "KERNELRANK_EXTENSIONS"
# These do not change the library.
IRRELEVANT = ("verbose", "build_directory", "keep_intermediates")

Guard = Callable[[], contextlib.AbstractContextManager[object]]


@functools.cache
def install(compiling: Guard = contextlib.nullcontext) -> None:
    """Before the variant's file is loaded. Each compilation happens inside `compiling()`."""
    module = importlib.import_module("torch.utils.cpp_extension")
    for name in ("load", "load_inline"):
        setattr(module, name, _once(module, getattr(module, name), compiling))


def _once(module: Any, original: Callable[..., Any], compiling: Guard) -> Callable[..., Any]:
    signature = inspect.signature(original)

    @functools.wraps(original)
    def load(*positional: Any, **named: Any) -> Any:
        given = signature.bind(*positional, **named).arguments
        if given.get("is_standalone") or FINISHED_VARIABLE not in os.environ:
            return original(**given)
        finished = Path(os.environ[FINISHED_VARIABLE], f"{_digest(given)}.so")
        if not finished.exists():
            work = Path(os.environ[WORK_VARIABLE], files.slug(given["name"]))
            with compiling(), _alone_in(work):
                if not finished.exists():
                    files.write(finished, files.read_bytes(_compile(module, original, given, work)))
        return _imported(str(finished), given["name"], given.get("is_python_module", True))

    return load


def _digest(given: dict[str, Any]) -> str:
    sources = given.get("sources", [])
    contents = [digests.file_digest(path) for path in ([sources] if isinstance(sources, str) else sources)]
    return digests.digest({name: repr(value) for name, value in given.items() if name not in IRRELEVANT}, contents)


@contextlib.contextmanager
def _alone_in(folder: Path) -> Iterator[None]:
    """This lock ends with its process. torch's is a file, which one that was killed leaves for others to wait on."""
    folder.mkdir(parents=True, exist_ok=True)
    with (folder / "in_use").open("w") as held:
        with contextlib.suppress(OSError):  # a file system with no locks
            fcntl.flock(held, fcntl.LOCK_EX)
        (folder / "lock").unlink(missing_ok=True)
        yield


def _compile(module: Any, original: Callable[..., Any], given: dict[str, Any], work: Path) -> str:
    # load_inline adds to the lists that it is given, which would change the digest of the next call.
    arguments = {name: list(value) if isinstance(value, list) else value for name, value in given.items()}
    if chosen := given.get("build_directory"):  # it may hold headers
        arguments["extra_include_paths"] = [*(given.get("extra_include_paths") or []), str(chosen)]
    flags = list(given.get("extra_cuda_cflags") or [])
    arguments["extra_cuda_cflags"] = flags + read_flags(flags).line_information
    module.JIT_EXTENSION_VERSIONER.entries.clear()  # or a second set of sources would be given another name
    with mock.patch.object(module, "_import_module_from_library", lambda name, path, _: f"{path}/{name}.so"):
        return str(original(**arguments | {"build_directory": str(work)}))


@functools.cache
def _imported(path: str, name: str, is_python_module: bool) -> Any:
    if not is_python_module:
        sys.modules["torch"].ops.load_library(path)
        return path
    # pybind11 hands out the module that it made before, if the full name is the same.
    specification = importlib.util.spec_from_file_location(f"kernelrank_{digests.digest(path)}.{name}", path)
    assert specification and specification.loader
    extension = importlib.util.module_from_spec(specification)
    specification.loader.exec_module(extension)
    return extension
