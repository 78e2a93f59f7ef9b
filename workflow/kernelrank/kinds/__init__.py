"""The kinds of variant. Each is a subclass of `Variant` that owns its keys, files, build and runner."""

from typing import Any

from kernelrank import config
from kernelrank.config import schema
from kernelrank.config.model import Study
from kernelrank.config.models import Captures
from kernelrank.config.variant import Variant
from kernelrank.kinds.cuda import CudaVariant
from kernelrank.kinds.launcher import LauncherVariant
from kernelrank.kinds.program import ProgramVariant
from kernelrank.kinds.python import PythonVariant
from kernelrank.kinds.solution import SolutionVariant
from kernelrank.kinds.trace import TraceVariant
from kernelrank.kinds.wgsl import WgpuVariant, WgslVariant
from kernelrank.store.captures import as_reported
from kernelrank.support import serial

# An entry belongs to the first that recognises it.
KINDS: tuple[type[Variant], ...] = (
    TraceVariant,
    SolutionVariant,
    ProgramVariant,
    WgslVariant,
    WgpuVariant,
    PythonVariant,
    LauncherVariant,
    CudaVariant,
)


def load_studies(
    path: str = config.DEFAULT_PATH, only: list[str] | None = None, captures: Captures = as_reported
) -> dict[str, Study]:
    """Besides those named in `only`, the studies whose winners they apply."""
    from kernelrank.config.load import read_studies

    return read_studies(path, KINDS, only, captures)


def json_schema() -> dict[str, Any]:
    return schema.json_schema(schema.configuration(tuple(kind.Keys for kind in KINDS)))


def restore_study(data: Any) -> Study:
    """From its JSON, with each variant in the class of its kind."""
    study = serial.restore(data | {"variants": {}}, Study)
    study.variants.update({name: restore_variant(each) for name, each in data["variants"].items()})
    return study


def restore_variant(data: Any) -> Variant:
    return serial.restore(data, next(kind for kind in KINDS if kind.kind == data["kind"]))
