"""A .py file with a `run` function, on CuPy, torch or NumPy arrays."""

import contextlib
import os
import re
import shutil
import sys
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any, Literal

from kernelrank.compilers import libraries
from kernelrank.compilers.unit import INCLUDE_BY_MACRO
from kernelrank.config.place import Place
from kernelrank.config.schema import (
    RunKeys,
    Seconds,
    StudyEntry,
    Texts,
)
from kernelrank.config.variant import Site, Variant
from kernelrank.dispatch.table import Code
from kernelrank.formats.builds import Build
from kernelrank.support import tools, usercode

if TYPE_CHECKING:
    from kernelrank.checking.runner import RunContext, Runner


TUNING = re.compile(r"autotune|cudnn\.benchmark|\b(helion|jax)\b")
# A variant that imports one of these has kernels that only a GPU can run.
GPU_PACKAGES = frozenset(
    ("triton", "cupy", "cuda", "cutlass", "tilelang", "helion", "numba", "flash_attn", "flashinfer")
)


class InPythonKeys(RunKeys):
    build_timeout: Seconds | None = None
    apply: Texts = []
    graph: bool = False


Arrays = Literal["cupy", "torch", "jax", "numpy", "wgpu"]


class PythonKeys(InPythonKeys):
    arrays: Arrays | None = None


@dataclass(frozen=True, kw_only=True)
class PythonVariant(Variant):
    Keys = PythonKeys

    kind: str = "python"
    arrays: str = "cupy"
    build_timeout_s: float | None = None
    on_host: bool = False  # for want of a GPU

    @classmethod
    def recognises(cls, entry: PythonKeys) -> bool:
        return (entry.source or "").endswith(".py")

    @classmethod
    def own_fields(cls, entry: PythonKeys, study: StudyEntry, place: Place) -> dict[str, Any]:
        arrays = entry.arrays or ("torch" if study.arrays or study.format else "cupy")
        if arrays != "torch" and study.model:
            raise place.error("a model needs `arrays: torch`")
        if arrays not in ("torch", "cupy") and entry.graph:
            raise place.error("`graph: true` needs `arrays: torch` or `cupy`")
        return {"arrays": arrays} | cls.common_fields(entry)

    @staticmethod
    def common_fields(entry: InPythonKeys) -> dict[str, Any]:
        return {"build_timeout_s": entry.build_timeout, "apply": list(dict.fromkeys(entry.apply)), "graph": entry.graph}

    def described(self) -> dict[str, str]:
        return {"arrays": self.arrays} | self._described()

    def _described(self) -> dict[str, str]:
        return ({"apply": ", ".join(self.apply)} if self.apply else {}) | ({"graph": "true"} if self.graph else {})

    def remarks(self) -> list[str]:
        return ["It ran as plain calls, since a CUDA graph needs a GPU."] * (self.graph and self.on_cpu)

    @property
    def on_cpu(self) -> bool:
        return self.on_host or self.arrays == "numpy"

    def without_gpu(self) -> Variant:
        can_move = self.arrays == "jax" or (self.arrays == "torch" and self.dialect.in_torch)
        is_for_gpu = GPU_PACKAGES.intersection(self.packages()) or any(
            "__global__" in text for text in self.texts().values()
        )
        return replace(self, on_host=True) if can_move and not is_for_gpu else self

    def packages(self) -> list[str]:
        return sorted({*super().packages(), self.arrays})

    def reads_can_be_listed(self) -> bool:
        return not any(map(INCLUDE_BY_MACRO.search, self.texts().values()))

    def uses_torch_compile(self) -> bool:
        return any("torch.compile" in text for text in self.texts().values())

    def tunes_itself(self) -> bool:
        return super().tunes_itself() or self.uses_torch_compile() or any(map(TUNING.search, self.texts().values()))

    def compiles_extensions(self) -> bool:
        return any("cpp_extension" in text for path, text in self.texts().items() if path.endswith(".py"))

    def inspect(self, site: Site) -> None:
        """Raise for what can be seen to be wrong before it runs."""
        from kernelrank.kinds.python.build import check_names

        check_names(self, site)

    def rehearse(self, site: Site, names: dict[str, Any] | None) -> None:
        """Run as much of it as makes its extensions compile. Without `names`, loading it is enough."""
        module = usercode.load(self.source or "")
        if names is not None:
            if hasattr(module, "setup"):
                names["state"] = usercode.bind(module.setup, names)()
            usercode.bind(module.run, names)()

    def toolchain(self) -> list[str | None]:
        """Files that `cuda.load` or an extension compiles may need these."""
        compiles = self.compiles_extensions() or any(path.endswith((".cu", ".cuh")) for path in self.files())
        ninja = shutil.which("ninja") or shutil.which("ninja", path=os.path.dirname(sys.executable))
        return [tools.identity("nvcc"), ninja and "ninja", *libraries.installed()] if compiles else []

    def build(self, site: Site) -> Build:
        from kernelrank.kinds.python.build import build_python

        return build_python(self, site)

    @property
    def can_be_exported(self) -> bool:
        return True

    def exported(self, site: Site, prepares: tuple[str, ...]) -> Code | None:
        return Code(self.source or "", self.arrays, self.device, prepares)

    def open(self, given: "RunContext") -> "Runner":
        from kernelrank.kinds.python.runner import PythonRunner

        self.reuse_extensions(given)
        if self.dialect.model:
            from kernelrank.kinds.model.runners import ModelRunner, SiteRunner

            return (SiteRunner if self.dialect.site else ModelRunner)(self, given)
        return PythonRunner(self, given)

    @staticmethod
    def reuse_extensions(given: "RunContext") -> None:
        from kernelrank.kinds.python import extensions

        if extensions.FINISHED_VARIABLE in given.build.environment:
            with contextlib.suppress(ImportError):  # the variant's own import will say so
                extensions.install()
