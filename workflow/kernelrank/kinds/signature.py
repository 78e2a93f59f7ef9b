"""The names that problem.py gives a variant, and their dtypes, found at build with no GPU."""

import ast
import contextlib
import json
import math
import os
import resource
import sys
from collections.abc import Iterator
from dataclasses import dataclass, field

from kernelrank.config.variant import Dialect, Site
from kernelrank.formats.measurements import ArraySpec, Values
from kernelrank.support import code_text, dependencies, digests, files, nesting, processes, serial

# A problem that needs more on the CPU was written for a GPU. The build goes on without its dtypes.
TIME_LIMIT_S = 15
MEMORY_LIMIT_BYTES = 4 << 30


@dataclass(frozen=True)
class Signature:
    names: list[str]  # of all inputs and outputs
    arrays: list[ArraySpec] = field(default_factory=list)
    numbers: dict[str, bool | int | float | None] = field(default_factory=dict)
    if_float64: list[str] = field(default_factory=list)  # what to add to a complaint about that dtype


def of_text(problem: str, dialect: Dialect) -> Signature | None:
    """Only the names, where `inputs` and `reference` return dicts that spell them out."""
    tree = (
        None
        if dialect.format or dialect.gradients or dialect.model
        else code_text.python_tree(files.read_text(problem))
    )
    defined = plain_functions(tree) if tree else {}
    names: list[str] = []
    for function in map(defined.get, ("inputs", "reference")):
        for value in list(_returned(function)) or [None] if function else [None]:
            keys = value.keys if isinstance(value, ast.Dict) else [None]
            if not all(isinstance(key, ast.Constant) for key in keys):
                return None
            names += [str(key.value) for key in keys if isinstance(key, ast.Constant)]
    return Signature(list(dict.fromkeys(names)))


def plain_functions(tree: ast.Module) -> dict[str, ast.FunctionDef]:
    """Those of a file that are what they seem: not decorated, and with a name that nothing else in it takes."""
    bound = list(bound_names(tree))
    defined = (node for node in tree.body if isinstance(node, ast.FunctionDef) and not node.decorator_list)
    return {node.name: node for node in defined if bound.count(node.name) == 1 and "*" not in bound}


def bound_names(node: ast.AST) -> Iterator[str]:
    """What a module's statements define, assign and import; "*" for an import of everything."""
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.FunctionDef | ast.AsyncFunctionDef | ast.ClassDef):
            yield child.name
        elif isinstance(child, ast.alias):
            yield child.asname or child.name
        elif isinstance(child, ast.Name) and isinstance(child.ctx, ast.Store):
            yield child.id
        else:
            yield from bound_names(child)


def _returned(node: ast.AST) -> Iterator[ast.expr | None]:
    for child in ast.iter_child_nodes(node):
        if isinstance(child, ast.Return):
            yield child.value
        elif not isinstance(child, ast.FunctionDef | ast.ClassDef):
            yield from _returned(child)


def of_run(site: Site, size: Values, depends: list[str]) -> Signature | None:
    """The problem's names and dtypes, from one cached run on NumPy in another process, or else from its text."""
    if not site.problem or site.dialect.model:  # loading a model takes too long
        return None
    paths = dependencies.with_dependencies([site.problem])
    paths += filter(None, [site.dialect.workloads])
    paths += [path for pattern in depends for path in dependencies.matches(pattern)]
    kept = (
        site.cache or site.folder
    ) / f"signature-{digests.digest(list(map(digests.file_digest, paths)), size, site.dialect)}.json"
    with files.making(kept):
        if not kept.exists():
            command = [
                sys.executable,
                "-P",
                "-m",
                __name__,
                site.problem,
                json.dumps(size),
                serial.dumps(site.dialect),
                str(kept),
            ]
            hidden = {"CUDA_VISIBLE_DEVICES": "", "OPENBLAS_NUM_THREADS": "4"}  # each thread takes memory
            processes.run(command, kept.with_suffix(".log"), TIME_LIMIT_S, os.environ | hidden)
        if not kept.exists():
            serial.save(kept, Signature([]))
    found = serial.load(kept, Signature)
    return found if found.names else of_text(site.problem, site.dialect)


def _write(problem: str, size: Values, dialect: Dialect, path: str) -> None:
    import numpy as np

    from kernelrank.kinds import problems

    processes.end_with_parent(at_once=True)
    with contextlib.suppress(ValueError):  # the limit is lower already
        resource.setrlimit(resource.RLIMIT_DATA, (MEMORY_LIMIT_BYTES, MEMORY_LIMIT_BYTES))
    case = problems.draw(problem, size, 0, dialect=dialect)
    arrays = [ArraySpec(name, list(tensor.data.shape), tensor.dtype.name) for name, tensor in case.inputs.items()]
    arrays += case.outputs
    plain = {name: value.item() if isinstance(value, np.generic) else value for name, value in case.scalars.items()}
    numbers = {n: v for n, v in plain.items() if v is None or (isinstance(v, int | float) and math.isfinite(v))}
    serial.save(
        path,
        Signature(
            list(dict.fromkeys([*case.scalars, *nesting.roots(spec.name for spec in arrays), *case.results])),
            arrays,
            numbers,
            case.hints("float64"),
        ),
    )


if __name__ == "__main__":
    _write(sys.argv[1], json.loads(sys.argv[2]), serial.restore(json.loads(sys.argv[3]), Dialect), sys.argv[4])
