"""Loading the user's Python files, calling their functions by name, and saying where they failed."""

import ast
import contextlib
import functools
import glob
import importlib.util
import inspect
import os
import re
import sys
import traceback
from collections.abc import Callable, Mapping
from importlib import machinery
from types import CodeType, ModuleType
from typing import Any

from kernelrank.support import dependencies, digests, files, namesakes
from kernelrank.support.errors import MOST_SHARED_BYTES, OTHER_GPU, Status, VariantError

COMPILE_ERRORS = {"SyntaxError", "CompileException", "CompilationError", "OutOfResources", "PTXASError"}
MAX_MESSAGE_CHARACTERS = 1500
# The words of CUDA, its libraries, torch on the CPU, XLA and the kernel.
NO_MEMORY = re.compile(
    r"out of memory|_OUT_OF_MEMORY|_ALLOC(ATION)?_FAILED|can(no|')t allocate memory|RESOURCE_EXHAUSTED", re.IGNORECASE
)
PACKAGE = os.path.dirname(os.path.dirname(__file__)) + os.sep
NOT_EDITED = (PACKAGE, os.path.dirname(os.__file__) + os.sep)
# The names under which the user's files are loaded begin with this.
MODULE_PREFIX = "kernelrank_user_"

_imported_beside: dict[str, set[str]] = {}


class _SourceLoader(machinery.SourceFileLoader):
    """Bytecode is matched by size and whole seconds, so it can outlive a quick edit. This never uses any."""

    def get_code(self, fullname: str) -> CodeType:
        return self.source_to_code(self.get_data(self.path), self.path)


def _from_source(folder: str) -> machinery.FileFinder:
    """The finder of modules that a user may be editing: all but the installed ones."""
    if not os.path.isdir(folder) or "-packages" in folder or (folder + os.sep).startswith(NOT_EDITED):
        raise ImportError
    loaders = (
        (machinery.ExtensionFileLoader, machinery.EXTENSION_SUFFIXES),
        (_SourceLoader, machinery.SOURCE_SUFFIXES),
        (machinery.SourcelessFileLoader, machinery.BYTECODE_SUFFIXES),
    )
    return machinery.FileFinder(folder, *loaders)


def drop_old_bytecode(source: str) -> None:
    """Python matches bytecode by size and whole seconds, so it can outlive a quick edit or a copy with its date."""
    if source.endswith(".py") and "-packages" not in source and not source.startswith(NOT_EDITED):
        folder, stem = os.path.split(source.removesuffix(".py"))
        caches = {os.path.join(folder, "__pycache__"), os.path.dirname(importlib.util.cache_from_source(source))}
        for bytecode in (path for cache in caches for path in glob.glob(glob.escape(f"{cache}/{stem}.") + "*.pyc")):
            with contextlib.suppress(OSError):
                if os.stat(bytecode).st_mtime_ns < os.stat(source).st_ctime_ns:
                    os.unlink(bytecode)


def specification(name: str, path: str) -> machinery.ModuleSpec | None:
    """For a finder that lets a file of the user's be imported under a name of its choice."""
    _imported_beside.setdefault(os.path.dirname(path), set())
    return importlib.util.spec_from_file_location(name, path, loader=_SourceLoader(name, path))


@functools.cache
def load(path: str) -> ModuleType:
    return run_file(path)


def run_file(path: str, tree: ast.Module | None = None, names: Mapping[str, Any] | None = None) -> ModuleType:
    """With its own folder first on the import path. `tree` stands in for its text, and it starts with `names`."""
    folder = os.path.abspath(os.path.dirname(path))
    # Two folders may each have a helpers.py, and the second must not be handed the first's.
    for other, imported in _imported_beside.items():
        for name in imported if other != folder else ():
            if (getattr(sys.modules.get(name), "__file__", None) or "").startswith(other + os.sep):
                del sys.modules[name]
    sys.path[:] = [folder, os.getcwd(), *(entry for entry in sys.path if entry not in (folder, os.getcwd()))]
    name = f"{MODULE_PREFIX}{digests.digest(path)}"
    module = sys.modules[name] = ModuleType(name)
    # As a package, it can import its neighbours with `from . import`.
    vars(module).update(__file__=os.path.abspath(path), __package__=name, __path__=[folder])
    module.__spec__ = machinery.ModuleSpec(name, _SourceLoader(name, path), origin=module.__file__, is_package=True)
    own_files = {os.path.abspath(file) for file in dependencies.with_dependencies([path])}
    namesakes.share_names()
    if _from_source not in sys.path_hooks:
        sys.path_hooks.insert(0, _from_source)
        sys.path_importer_cache.clear()
    try:
        vars(module).update(names or {})
        exec(compile(tree or files.read_text(path), os.path.abspath(path), "exec"), module.__dict__)
    finally:
        _imported_beside.setdefault(folder, set()).update(
            each for each, loaded in list(sys.modules.items()) if loaded is not module and _file(loaded) in own_files
        )
    return module


def own_modules() -> list[ModuleType]:
    """The user's files that have been loaded, and those that they import."""
    imported = set().union(*_imported_beside.values())
    return [each for name, each in list(sys.modules.items()) if name in imported or name.startswith(MODULE_PREFIX)]


def _file(module: Any) -> Any:
    """Asking a lazy module for any attribute in the usual way would import it."""
    return object.__getattribute__(module, "__dict__").get("__file__") if issubclass(type(module), ModuleType) else None


def wanted_names(function: Callable[..., Any]) -> set[str]:
    return set(inspect.signature(function).parameters)


def bind(function: Callable[..., Any], available: Mapping[str, Any]) -> "functools.partial[Any]":
    """`function` with the values that it names. With **kwargs it gets them all."""
    chosen = {}
    for name, parameter in inspect.signature(function).parameters.items():
        if parameter.kind is parameter.VAR_KEYWORD:
            return functools.partial(function, **available)
        if name in available:
            chosen[name] = available[name]
        elif parameter.default is parameter.empty and parameter.kind is not parameter.VAR_POSITIONAL:
            raise unknown_name(f"{getattr(function, '__name__', 'the function')}()", name, available)
    return functools.partial(function, **chosen)


def unknown_name(asker: str, name: str, available: Mapping[str, Any]) -> VariantError:
    return VariantError("build_failed", f"{asker} asks for {name!r}, but the names here are: {', '.join(available)}")


def is_out_of_memory(error: BaseException) -> bool:
    kinds = {kind.__name__ for kind in type(error).__mro__}
    return bool(kinds & {"MemoryError", "OutOfMemoryError"} or NO_MEMORY.search(str(error)))


def explain(error: BaseException) -> tuple[Status, str]:
    """A status, and a message that begins with the innermost line of the user's own code."""
    if isinstance(error, VariantError):
        return error.status, str(error)
    if isinstance(error, ModuleNotFoundError):
        return "unavailable", f"it needs the module {error.name!r}, which is not installed"
    text = str(error).strip()
    if len(text) > MAX_MESSAGE_CHARACTERS:
        text = f"{text[: MAX_MESSAGE_CHARACTERS // 2]}\n…\n{text[-MAX_MESSAGE_CHARACTERS // 2 :]}"
    kinds = {kind.__name__ for kind in type(error).__mro__}
    if is_out_of_memory(error) and "out of memory" not in text:
        text = f"out of memory. {text}"
    own = [
        frame
        for frame in traceback.extract_tb(error.__traceback__)
        if frame.filename.startswith(tuple(folder + os.sep for folder in _imported_beside))
        and "site-packages" not in frame.filename
        and not frame.filename.startswith(PACKAGE)
    ]
    where = f"{os.path.relpath(own[-1].filename)}:{own[-1].lineno}: " if own else ""
    message = f"{where}{type(error).__name__}: {text}".strip(": ")
    shared = re.search(r"shared memory, Required: (\d+)", text)
    if OTHER_GPU.search(text) or (shared and int(shared[1]) <= MOST_SHARED_BYTES):
        return "unavailable", f"it needs what this GPU lacks. {message}"
    return "build_failed" if kinds & COMPILE_ERRORS else "crashed", message
