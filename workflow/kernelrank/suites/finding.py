"""From the paths that a user names to studies, whatever their format."""

import os
import re
from collections import Counter
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelrank.suites.definitions.importer import Definitions
from kernelrank.suites.gpu_mode.importer import GpuMode
from kernelrank.suites.importer import Importer, Problem, spelled
from kernelrank.suites.kernelbench.importer import KernelBench
from kernelrank.support.errors import KernelrankError

IMPORTERS: tuple[Importer, ...] = (GpuMode(), Definitions(), KernelBench())
BASELINE, PEER = "eager", "torch_compile"
FORMATS = "a KernelBench .py file, a GPU MODE task.yml, or a definition of SOL-ExecBench or flashinfer-bench"


@dataclass
class Found:
    studies: dict[str, dict[str, Any]] = field(default_factory=dict)  # their entries, by name
    refused: list[str] = field(default_factory=list)  # of many: why each was left out


def find(problem: Path, others: Sequence[Path], name: str | None) -> Found:
    """`name` is the study's, or for a folder of problems the suite's."""
    for path in (path for path in (problem, *others) if not path.exists()):
        raise KernelrankError(f"{path}: no such file or folder")
    if problem.name == "reference.py":  # both other formats keep one beside the file that defines the problem
        problem = next(
            (each for each in map(problem.with_name, ("task.yml", "definition.json")) if each.exists()), problem
        )
    pairs = [(importer, path) for path in _files(problem) for importer in IMPORTERS if importer.is_problem(path)]
    if not pairs and problem.suffix == ".py" and re.search(rb"class +Model\b", problem.read_bytes()):
        pairs = [(IMPORTERS[-1], problem)]
    if not pairs:
        raise KernelrankError(f"{problem}: {'holds' if problem.is_dir() else 'is'} no problem. One is {FORMATS}.")
    if len(pairs) > 1:
        return _suite(pairs, others, name or problem.resolve().name)
    importer, read = pairs[0][0], pairs[0][0].read(pairs[0][1], others)
    importer.require_problem(read)
    solutions = [path for each in others if each.suffix != ".jsonl" for path in _solutions(importer, read, each)]
    for path in solutions or read.beside:
        importer.require_solution(path, read)
    named = [(_name(importer, read, path), path) for path in solutions or read.beside]
    return Found({name or read.name: _entry(importer, read, named)})


def _files(path: Path) -> list[Path]:
    """In the order in which people count: 2 before 10."""
    found = [] if path.is_dir() else [path]
    for folder, folders, names in os.walk(path):
        folders[:] = [each for each in folders if not each.startswith((".", "__"))]
        found += [
            Path(folder, each) for each in names if not each.startswith(".") and os.path.isfile(Path(folder, each))
        ]
    return sorted(found, key=lambda each: re.sub(r"\d+", lambda digits: digits[0].zfill(9), str(each)))


def _solutions(importer: Importer, problem: Problem, place: Path) -> list[Path]:
    if not place.is_dir():
        return [place]
    if not (candidates := [path for path in _files(place) if importer.is_solution(path, problem)]):
        raise KernelrankError(f"{place}: holds no solution in the format of {problem.path}")
    return [path for path in candidates if importer.is_for(path, problem)] or candidates


def _name(importer: Importer, problem: Problem, solution: Path) -> str:
    return "own_model" if solution.samefile(problem.path) else importer.solution_name(solution)


def _suite(pairs: list[tuple[Importer, Path]], others: Sequence[Path], suite: str) -> Found:
    """A solution that bears its problem's name is called after its folder, so that all of one author's share a name."""
    found, problems, used = Found(), [], set()
    for importer, path in pairs:
        try:
            problems.append((importer, importer.read(path, [])))
        except KernelrankError as error:
            found.refused.append(str(error))
    offered, counts = (
        [(place, path) for place in others for path in _files(place)],
        Counter(each.name for _, each in problems),
    )
    for importer, problem in problems:
        matches = [
            (place, path)
            for place, path in offered
            if importer.is_for(path, problem) and importer.is_solution(path, problem)
        ]
        named = []
        for place, path in matches if others else [(path, path) for path in problem.beside]:
            used.add(place)
            try:
                importer.require_solution(path, problem)
            except KernelrankError as error:
                found.refused.append(str(error))
                continue
            own = _name(importer, problem, path)
            named.append(
                (place.resolve().name if place.is_dir() and problem.name.removesuffix("_py") in own else own, path)
            )
        name = problem.name if counts[problem.name] == 1 else f"{_home(problem).name}_{problem.name}"
        found.studies[unused(name, found.studies)] = {"suite": suite} | _entry(importer, problem, named)
    found.refused += [
        f"{place}: no solution there is named after one of the problems" for place in others if place not in used
    ]
    if not found.studies:
        raise KernelrankError("\n".join(found.refused))
    return found


def _home(problem: Problem) -> Path:
    """The nearest folder that is not the problem's own."""
    return next(folder for folder in problem.path.resolve().parents if folder.name != problem.name)


def unused(name: str, taken: Iterable[str]) -> str:
    names = set(taken)
    return next(
        each for each in (name, *(f"{name}_{number}" for number in range(2, len(names) + 3))) if each not in names
    )


def _entry(importer: Importer, problem: Problem, solutions: list[tuple[str, Path]]) -> dict[str, Any]:
    variants: dict[str, Any] = {BASELINE: {"reference": "eager"}}
    if importer.has_compiled_peer:
        variants[PEER] = {"reference": "compiled", "peer": True}
    for name, path in solutions:
        if (entry := {"solution": spelled(path)}) not in variants.values():
            variants[unused(name, variants)] = entry
    return {"problem": spelled(problem.path), **problem.keys, "baseline": BASELINE, "variants": variants}
