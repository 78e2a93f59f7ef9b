"""The keys that say whether a result is current: a portable one for each variant, and what this machine adds."""

import dataclasses
import functools
import importlib.util
import os
import sys
from typing import Any

import kernelrank
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.support import dependencies, digests, files, tools

# What a variant's entry may change without changing what is measured.
NOT_MEASURED = ("name", "kind", "peer", "timeout_s", "sizes", "prepared", "never_sanitize", "winners")
# The order of the fields is part of the key. These come before a kind's own fields, and the other common ones after.
LEADING = ("points", "where", "source")


def variant_key(study: Study, variant: Variant) -> str:
    """Covers all that affects the measurement, and nothing of the machine, so recordings can be held against it."""
    # Fields at their defaults are left out, so that a release which adds one keeps every key.
    changed = {name: value for name, value in _changed_fields(variant).items() if name not in NOT_MEASURED}
    changed.get("dialect", {}).pop("capture", None)  # a folder of this machine's
    if variant.search:  # the search chooses its points, so they cannot be part of the key
        changed["points"] = []
    trailing = {field.name for field in dataclasses.fields(Variant)} - set(LEADING)
    entry = {"kind": variant.kind} | {name: changed[name] for name in sorted(changed, key=trailing.__contains__)}
    sizes = {name: study.sizes[name] for name in variant.sizes}
    paths = named_files(study, variant)
    others = [dataclasses.replace(study.variants[name], tolerance=None) for name in variant.yardsticks]
    contents = [*map(digests.file_digest, paths), *(variant_key(study, other) for other in others)]
    return digests.digest(entry, sizes, study.check_sizes, contents)


def family_key(study: Study, variant: Variant) -> str:
    """The same for all sweeps of one variant, whatever their points."""
    return variant_key(study, dataclasses.replace(variant, points=[], where=None, search=None, choices={}))


def named_files(study: Study, variant: Variant) -> list[str]:
    """Those that can be known without running it."""
    paths = variant.files() + (dependencies.with_dependencies([study.problem]) if study.problem else [])
    paths += filter(None, [variant.dialect.workloads])
    return paths + [path for pattern in variant.depends for path in dependencies.matches(pattern)]


def _changed_fields(record: Any) -> Any:
    if isinstance(record, list):
        return [_changed_fields(item) for item in record]
    if isinstance(record, dict):
        return {key: _changed_fields(item) for key, item in sorted(record.items())}
    if not dataclasses.is_dataclass(record):
        return record
    values = ((field, getattr(record, field.name)) for field in dataclasses.fields(record))
    return {field.name: _changed_fields(value) for field, value in values if value not in (field.default, [], {})}


def toolchain(study: Study, variant: Variant) -> list[Any]:
    """Installing a missing library or tool, or replacing one, makes the variant run again."""
    wanted = {"nsys": not variant.on_cpu, "ncu": variant.counters, "compute-sanitizer": variant.sanitize}
    packages = variant.packages() + dependencies.imported_packages([study.problem] if study.problem else [])
    packages += ["torch"] * variant.dialect.in_torch
    return [*(_tool(tool) for tool, used in wanted.items() if used), *map(installed, packages), *variant.toolchain()]


def forget() -> None:
    """For a process that plans more than once: something may have been installed since."""
    importlib.invalidate_caches()
    _tool.cache_clear()
    installed.cache_clear()


_tool = functools.cache(tools.identity)


@functools.cache
def installed(package: str) -> str | None:
    try:
        spec = (
            None
            if package in sys.stdlib_module_names or package == kernelrank.__name__
            else importlib.util.find_spec(package)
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
    return files.stamp(spec.origin) if spec and spec.origin and outside else None
