"""Finding GPU MODE's tasks and solutions."""

import ast
import glob
import json
import re
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from kernelrank.formats.measurements import Values
from kernelrank.suites.gpu_mode import REFERENCE, modules, read_task
from kernelrank.suites.importer import Importer, Problem, named_sizes, spelled
from kernelrank.support import code_text, files
from kernelrank.support.errors import KernelrankError


class GpuMode(Importer):
    def is_problem(self, path: Path) -> bool:
        return path.name in ("task.yml", "task.yaml")

    def read(self, path: Path, others: Sequence[Path]) -> Problem:
        task, sources = read_task(path), modules(path)
        if task.get("multi_gpu"):
            raise KernelrankError(f"{path}: it is a multi_gpu task, and a study runs on one GPU")
        if task.get("lang", "py") != "py":
            raise KernelrankError(f"{path}: its lang is {task['lang']}, and only py can be imported")
        for source in (
            source
            for source in (sources.get(REFERENCE, path.parent / REFERENCE), *sources.values())
            if not source.is_file()
        ):
            raise KernelrankError(f"{path}: it needs {spelled(source)}, which is missing")
        reference = files.read_text(sources[REFERENCE])
        for name in ("generate_input", "ref_kernel", "check_implementation"):
            if not re.search(rf"\b{name}\b", reference):
                raise KernelrankError(
                    f"{spelled(sources[REFERENCE])}: a task's reference needs {name}, and this has none"
                )
        tests, benchmarks = _sizes(path, task, _defaults(reference))
        keys: dict[str, Any] = {
            "format": "gpu_mode",
            "depends": [glob.escape(spelled(source)) for source in sources.values()],
        }
        keys |= {"sizes": named_sizes(benchmarks or tests)} | (
            {"check_sizes": named_sizes(tests, "test ")} if tests and benchmarks else {}
        )
        beside = [
            each
            for each in sorted(path.parent.rglob("*.py"))
            if _has_kernel(each) and each.name not in (*sources, "eval.py")
        ]
        return Problem(path, path.resolve().parent.name, keys, beside)

    def is_solution(self, path: Path, problem: Problem) -> bool:
        return _has_kernel(path)

    def is_for(self, path: Path, problem: Problem) -> bool:
        names = {problem.name, problem.name.removesuffix("_py")}
        return bool(names.intersection(path.with_suffix("").parts))

    def require_solution(self, path: Path, problem: Problem) -> None:
        if not _has_kernel(path):
            raise KernelrankError(f"{path}: a GPU MODE solution is a .py file with a custom_kernel, and this has none")


def _has_kernel(path: Path) -> bool:
    defining = r"^(?:\s*def +custom_kernel\b|\s*custom_kernel *[:=]|from .* import .*\bcustom_kernel\b)"
    return (
        path.suffix == ".py"
        and path.name != "eval.py"
        and bool(re.search(defining, files.read_text(path), re.MULTILINE))
    )


def _defaults(reference: str) -> dict[str, Any]:
    """Of generate_input's parameters, which a test may leave out."""
    for node in ast.walk(code_text.python_tree(reference) or ast.Pass()):
        if isinstance(node, ast.FunctionDef) and node.name == "generate_input":
            pairs = zip(reversed(node.args.args), reversed(node.args.defaults), strict=False)
            return {each.arg: value.value for each, value in pairs if isinstance(value, ast.Constant)}
    return {}


def _sizes(path: Path, task: dict[str, Any], defaults: dict[str, Any]) -> list[list[Values]]:
    """Without their seeds, since every check draws anew. What is no number or word becomes JSON text."""
    groups = [task.get(key) or [] for key in ("tests", "benchmarks")]
    if not any(groups) or not all(
        isinstance(group, list) and all(isinstance(case, dict) for case in group) for group in groups
    ):
        raise KernelrankError(f"{path}: expected `tests` or `benchmarks`, as lists of generate_input's arguments")
    names = list(dict.fromkeys(name for group in groups for case in group for name in case if name != "seed"))

    def value(case: dict[str, Any], name: str) -> Any:
        if name not in case | defaults:
            raise KernelrankError(f"{path}: only some of its tests and benchmarks have {name!r}, which has no default")
        given = (defaults | case)[name]
        return given if isinstance(given, int | float | str) else f"json {json.dumps(given, default=str)}"

    return [[{name: value(case, name) for name in names} for case in group] for group in groups]
