"""The part of a live result's key that comes from this machine and this release of kernelrank."""

import functools
import hashlib
import importlib.util
import os
import shutil
import sys
from pathlib import Path
from typing import Any

from kernelrank import files, layout, sources, tools
from kernelrank.config.model import Study, Variant

PACKAGE = Path(files.__file__).parent


def _digest_of(*folders: Path, skip: tuple[str, ...] = ()) -> str:
    hashed = hashlib.sha256()
    for folder in folders:
        for path in sorted(folder.rglob("*.*")):
            if not {"__pycache__", *skip}.intersection(path.relative_to(folder).parts) and path.is_file():
                hashed.update(path.name.encode() + path.read_bytes())
    return hashed.hexdigest()


@functools.cache
def code() -> str:
    return _digest_of(PACKAGE, skip=("render", "report", "rules", "profiles", "starter"))


def page_code() -> str:
    return _digest_of(PACKAGE / "render", files.packaged("report"), layout.OWN_TEMPLATES)


def toolchain(study: Study, variant: Variant) -> list[Any]:
    """Installing a missing library or tool, or replacing one, makes the variant run again."""
    wanted = {
        "nsys": variant.may_use_gpu or variant.trace,
        "ncu": variant.counters,
        "compute-sanitizer": variant.sanitize,
        "nvcc": variant.program,
    }
    paths = [*sources.variant_files(variant), *([study.problem] if study.problem else [])]
    packages = sources.imported_packages(paths) + (["torch"] if variant.arrays == "torch" else [])
    found = [_tool(tool) for tool, used in wanted.items() if used] + [_installed(name) for name in packages]
    program = shutil.which(variant.program.command[0]) if variant.program else None
    return [*found, program and _stamp(program)]


_tool = functools.cache(tools.identity)


@functools.cache
def _installed(package: str) -> str | None:
    try:
        spec = (
            None if package in sys.stdlib_module_names or package == PACKAGE.name else importlib.util.find_spec(package)
        )
    except (ImportError, ValueError):
        return None
    # The project's own modules are hashed with the variant, and are found here only if it is on the path.
    outside = (
        spec
        and spec.origin
        and os.path.exists(spec.origin)
        and ("-packages" in spec.origin or not spec.origin.startswith(os.getcwd()))
    )
    return _stamp(spec.origin) if spec and spec.origin and outside else None


def _stamp(path: str) -> str:
    status = os.stat(path)
    return f"{status.st_size} {status.st_mtime_ns}"
