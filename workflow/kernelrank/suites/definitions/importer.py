"""Finding definitions, with their workloads and solutions."""

import re
from collections.abc import Sequence
from pathlib import Path

from kernelrank.formats.measurements import Values
from kernelrank.suites.definitions import records
from kernelrank.suites.definitions.records import WORKLOAD, Definition, Solution, Workload
from kernelrank.suites.importer import Importer, Problem, named_sizes, spelled
from kernelrank.support import files
from kernelrank.support.errors import KernelrankError

# So many characters of a workload's uuid name it, unless two begin alike.
SHORT_WORD = len("id_") + 8


def _has_keys(path: Path, *keys: str) -> bool:
    return path.suffix == ".json" and all(re.search(rf'"{key}"\s*:', files.read_text(path)) for key in keys)


def _data_set(definition: Path) -> Path | None:
    """flashinfer-bench keeps definitions, workloads and solutions in three folders side by side."""
    return next(
        (Path(spelled(each.parent)) for each in definition.absolute().parents if each.name == "definitions"), None
    )


class Definitions(Importer):
    def is_problem(self, path: Path) -> bool:
        return _has_keys(path, "axes", "reference")

    def read(self, path: Path, others: Sequence[Path]) -> Problem:
        definition, root = records.read(path, Definition), _data_set(path)
        if definition.op_type == "sampling":
            raise KernelrankError(
                f"{path}: its op_type is sampling, whose inputs only its evaluator can draw. Write a problem.py."
            )
        for name in (name for name, array in definition.outputs.items() if array.dtype == records.FLOAT4):
            raise KernelrankError(f"{path}: the output {name} is float4_e2m1, which torch cannot compare")
        places = [each for each in others if each.suffix == ".jsonl"] + [
            path.with_suffix(".jsonl"),
            path.with_name("workload.jsonl"),
        ]
        places += sorted(root.glob(f"workloads/**/{path.stem}.jsonl")) if root else []
        if not (listing := next((place for place in places if place.is_file()), None)):
            raise KernelrankError(f"{path}: no workloads were found for it. Name their .jsonl file after it.")
        workloads = [each for each in records.read_workloads(listing) if each.definition in (None, "", definition.name)]
        if not workloads:
            raise KernelrankError(f"{listing}: has no workload of {definition.name}")
        keys = {
            "format": "sol_execbench" if workloads[0].definition is None else "flashinfer_bench",
            "workloads": spelled(listing),
            "description": definition.description or "",
            "sizes": named_sizes(_sizes(definition, workloads, listing), unnamed=[WORKLOAD]),
        }
        problem = Problem(path, definition.name, {key: value for key, value in keys.items() if value})
        near = [*sorted(path.parent.glob("*.json")), *(sorted(root.glob("solutions/**/*.json")) if root else [])]
        problem.beside.extend(each for each in near if self.is_solution(each, problem) and self.is_for(each, problem))
        return problem

    def is_solution(self, path: Path, problem: Problem) -> bool:
        return _has_keys(path, "spec", "sources")

    def is_for(self, path: Path, problem: Problem) -> bool:
        return bool(re.search(rf'"definition"\s*:\s*"{re.escape(problem.name)}"', files.read_text(path)))

    def require_solution(self, path: Path, problem: Problem) -> None:
        if path.suffix != ".json":
            raise KernelrankError(f"{path}: a solution of a definition is a .json file")
        solution = records.read(path, Solution)
        solution.texts(str(path))
        if solution.definition != problem.name:
            raise KernelrankError(f"{path}: it solves {solution.definition}, and not {problem.name}")

    def solution_name(self, path: Path) -> str:
        return records.read(path, Solution).name


def _sizes(definition: Definition, workloads: list[Workload], listing: Path) -> list[Values]:
    axes = [name for name, axis in definition.axes.items() if axis.type == "var"]
    are_distinct = len({each.word[:SHORT_WORD] for each in workloads}) == len({each.word for each in workloads})
    for each in workloads:
        for name in (name for name in axes if name not in each.axes):
            raise KernelrankError(f"{listing}: the workload {each.uuid} has no value for the axis {name}")
    return [
        {name: each.axes[name] for name in axes} | {WORKLOAD: each.word[:SHORT_WORD] if are_distinct else each.word}
        for each in workloads
    ]
