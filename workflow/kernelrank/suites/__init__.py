"""Problems in public formats. Each has an importer, which only reads text, and an adapter, which runs their code."""

import functools
import importlib
from typing import TYPE_CHECKING

from kernelrank.config.variant import Dialect
from kernelrank.formats.measurements import Value, Values

if TYPE_CHECKING:
    from kernelrank.suites.adapter import Adapter

TITLES = {
    "kernelbench": "KernelBench",
    "gpu_mode": "GPU MODE",
    "sol_execbench": "SOL-ExecBench",
    "flashinfer_bench": "flashinfer-bench",
}
# The last two formats are nearly the same.
FOLDERS = {"sol_execbench": "definitions", "flashinfer_bench": "definitions"}


def adapted(problem: str, dialect: Dialect, size: Values, device: str) -> "Adapter":
    return _adapted(problem, dialect, tuple(size.items()), device)


@functools.lru_cache(maxsize=1)
def _adapted(problem: str, dialect: Dialect, size: tuple[tuple[str, Value], ...], device: str) -> "Adapter":
    """The last is kept, since building a model can take seconds."""
    module = importlib.import_module(f"{__name__}.{FOLDERS.get(dialect.format, dialect.format)}.adapter")
    made: Adapter = module.ADAPTER(problem, dialect, dict(size), device)
    return made
