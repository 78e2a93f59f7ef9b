"""Running a `command:` variant: arguments in, metrics and .npy files out."""

import math
import os
import re
import time
from pathlib import Path
from typing import Any

import numpy as np

from kernelrank.config.expressions import PLACEHOLDER, fill
from kernelrank.config.variant import Metric
from kernelrank.formats.measurements import Values
from kernelrank.kinds.program import ProgramVariant, build
from kernelrank.measure.runner import Setting, StandaloneRunner
from kernelrank.support import dtypes, files, processes, usercode
from kernelrank.support.errors import VariantError

MILLISECONDS = {"s": 1e3, "ms": 1.0, "us": 1e-3, "ns": 1e-6}


def read_series(metric: Metric, output: str) -> list[float]:
    """Every number that the pattern finds: its first group, or the whole match if it has none."""
    series = []
    for match in re.finditer(metric.pattern, output, re.MULTILINE):
        text = (match[1] if match.re.groups else match[0]) or ""
        if re.fullmatch(r"[-+]?[1-9]\d{0,2}(,\d{3})+(\.\d*)?", text):
            text = text.replace(",", "")
        try:
            series.append(float(text.rstrip(".,").replace(",", ".")))
        except ValueError:
            raise VariantError(
                "crashed", f"the pattern {metric.pattern!r} captured {text!r}, which is no number"
            ) from None
    return series


class ProgramRunner(StandaloneRunner):
    def __init__(self, variant: ProgramVariant, setting: Setting) -> None:
        super().__init__(variant, setting)
        self.program, self._folder = variant.program, setting.folder.resolve()
        values, program = setting.values | build.placeholders(setting.build.folder), setting.build.program
        self._values = values | ({"program": os.path.abspath(program)} if program else {}) | self._write_inputs()
        for name in PLACEHOLDER.findall(" ".join(self.program.command)):
            if name not in self._values:
                raise usercode.unknown_name("`command:`", name, self._values)
        self.command = [fill(word, self._values) for word in self.program.command]
        self.cwd = fill(self.program.cwd, self._values) if self.program.cwd else None
        self.wall_ms = 0.0
        self.series: dict[str, list[float]] = {}

    def environment(self, base: dict[str, str]) -> dict[str, str]:
        return build.environment(self.program, self._values, base)

    def _path(self, side: str, name: str) -> Path:
        return self._folder / side / f"{name}.npy"

    def _write_inputs(self) -> Values:
        self._stamps: dict[str, int] = {}
        if not self.workspace:
            return {}
        case = self.workspace.case
        for side in ("inputs", "outputs"):
            (self._folder / side).mkdir(parents=True, exist_ok=True)
        for name in case.inputs:
            np.save(self._path("inputs", name), self.workspace.buffers[name].tensor.data)
            self._stamps[name] = self._path("inputs", name).stat().st_mtime_ns
        paths = {name: self._path("inputs", name) for name in case.inputs}
        paths |= {spec.name: self._path("outputs", spec.name) for spec in case.outputs}
        paths |= {"input_dir": self._folder / "inputs", "output_dir": self._folder / "outputs"}
        return case.scalars | {name: str(path) for name, path in paths.items()}

    def restore(self) -> None:
        for spec in self.workspace.case.outputs if self.workspace else []:
            self._path("outputs", spec.name).unlink(missing_ok=True)
            if spec.start in self._stamps:
                self._path("outputs", spec.name).write_bytes(self._path("inputs", str(spec.start)).read_bytes())

    def run(self) -> None:
        """The supervisor, not this, enforces the timeout: a wait with a limit polls, and would blur the wall time."""
        log, env = self._folder / "output.txt", self.environment(dict(os.environ))
        log.unlink(missing_ok=True)
        try:
            start = time.perf_counter()
            with processes.started(self.command, log, env, self.cwd) as process:
                code = process.wait()
                self.wall_ms = (time.perf_counter() - start) * 1e3
        except FileNotFoundError as error:
            raise VariantError("unavailable", f"{error.filename}: no such program") from None
        except OSError as error:
            raise VariantError("crashed", f"{self.command[0]} cannot be started: {error.strerror}") from None
        self._finished = processes.Finished(code, files.read_text(log))
        if code:
            raise VariantError("crashed", f"the program {self._finished.describe()}")
        self.series = {
            name: read_series(metric, self._finished.output) for name, metric in self.program.metrics.items()
        }

    def time_ms(self, rank_by: str) -> float:
        """The last value of the metric that the study is ranked by, as a time; else the wall time."""
        if rank_by not in self.program.metrics:
            return self.wall_ms
        metric, series = self.program.metrics[rank_by], self.series[rank_by]
        if not series:
            raise VariantError("crashed", f"printed nothing that matches {metric.pattern!r}:\n{self._finished.tail}")
        if not 0 < series[-1] < math.inf:
            raise VariantError("crashed", f"printed {series[-1]} for {rank_by}, which cannot be ranked")
        return 1e3 / series[-1] if metric.unit == "per_s" else series[-1] * MILLISECONDS[metric.unit or "ms"]

    def check_own(self) -> None:
        for name, stamp in self._stamps.items():
            path = self._path("inputs", name)
            if not path.exists() or path.stat().st_mtime_ns != stamp:
                raise VariantError("wrong", f"changed its input file {path.name}")

    def collect(self) -> dict[str, Any]:
        outputs = {}
        for spec in self.workspace.case.outputs if self.workspace else []:
            try:
                array = np.load(self._path("outputs", spec.name))
            except (OSError, ValueError, EOFError):
                raise VariantError("wrong", f"did not write {{{spec.name}}} as a whole .npy file") from None
            dtype = dtypes.resolve(spec.dtype)
            raw = dtypes.is_extended(dtype) and array.dtype.itemsize == dtype.itemsize
            outputs[spec.name] = array.view(dtype) if raw else array
        return outputs
