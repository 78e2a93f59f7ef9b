"""Finding KernelBench's problems and solutions."""

import ast
import re
from collections.abc import Sequence
from pathlib import Path

from kernelrank.suites.importer import Importer, Problem
from kernelrank.suites.kernelbench import constants
from kernelrank.support import code_text, files
from kernelrank.support.errors import KernelrankError

# How KernelBench's own scripts name what a model has written.
GENERATED = re.compile(r"level_(\d+)_problem_(\d+)(?:_(sample_\d+))?")


def _defines(path: Path, name: str) -> bool:
    return path.suffix == ".py" and bool(
        re.search(rf"^(?:(?:class|def) +{name}\b|{name} *=|.*import .*\b{name}\b)", files.read_text(path), re.MULTILINE)
    )


class KernelBench(Importer):
    has_compiled_peer = True

    def is_problem(self, path: Path) -> bool:
        has_inputs = _defines(path, "get_inputs") or _defines(path, "get_init_inputs")
        return has_inputs and not _defines(path, "ModelNew")

    def read(self, path: Path, others: Sequence[Path]) -> Problem:
        size = constants.sizes(code_text.python_tree(files.read_text(path)) or ast.Module([], []))
        return Problem(path, path.stem, {"format": "kernelbench"} | ({"sizes": {"default": size}} if size else {}))

    def require_problem(self, problem: Problem) -> None:
        try:
            ast.parse(files.read_text(problem.path))
        except (SyntaxError, ValueError) as error:
            raise KernelrankError(
                f"{problem.path}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}"
            ) from None
        for name in ("Model", "get_inputs", "get_init_inputs"):
            if not _defines(problem.path, name):
                raise KernelrankError(f"{problem.path}: a KernelBench problem needs {name}, and this has none")

    def is_solution(self, path: Path, problem: Problem) -> bool:
        return path.samefile(problem.path) or _defines(path, "ModelNew")

    def is_for(self, path: Path, problem: Problem) -> bool:
        level = re.fullmatch(r"level(\d+)", problem.path.resolve().parent.name)
        if generated := GENERATED.match(path.name):
            return problem.name.partition("_")[0] == generated[2] and (not level or level[1] == generated[1])
        other_level = level and re.fullmatch(r"level\d+", path.parent.name) and path.parent.name != level[0]
        return not other_level and bool(
            re.search(rf"(^|/){re.escape(problem.name)}(_(new|kernel|solution))?(\.py$|/)", str(path))
        )

    def require_solution(self, path: Path, problem: Problem) -> None:
        if not self.is_solution(path, problem):
            raise KernelrankError(f"{path}: a KernelBench solution is a .py file with a ModelNew, and this has none")

    def solution_name(self, path: Path) -> str:
        return generated[3] if (generated := GENERATED.match(path.name)) and generated[3] else path.stem
