"""Ordinary mistakes and their right twins.

Each file of mistakes/ is a problem with its variants. A variant's name begins with the status that it must get, and its
docstring is part of its message.
"""

import ast
import re

import pytest

from support import ROOT

STATUSES = {"right": "ok", "fragile": "fragile", "wrong": "wrong"}
PROBLEMS = sorted((ROOT / "tests/mistakes").glob("*.py"))


def variants_of(path):
    functions = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef))
    return {node.name: ast.get_docstring(node) or "" for node in functions if node.name.split("_")[0] in STATUSES}


def constants_of(path):
    found = re.findall(r"^(SIZE|STUDY) = (.*)", path.read_text(), re.MULTILINE)
    return {name: ast.literal_eval(text) for name, text in found}


def configure(project, path):
    variants, constants, in_torch = variants_of(path), constants_of(path), "import torch" in path.read_text()
    project.write({"problem.py": path.read_text()})
    project.write({f"{name}.py": f"from problem import {name} as run\n" for name in variants})
    study = {"problem": "problem.py", "sizes": {"only": constants["SIZE"]}, "time_budget": 0.001}
    own = {} if in_torch else {"arrays": "numpy"}
    study |= {"variants": {name: {"source": f"{name}.py"} | own for name in variants}}
    project.configure(s=study | constants.get("STUDY", {}) | ({"arrays": "torch"} if in_torch else {}))
    return variants


def require_verdicts(variants, statuses, messages):
    assert statuses == {name: STATUSES[name.split("_")[0]] for name in variants}, "\n".join(
        f"{name}: {text}" for name, text in messages.items()
    )
    for name, words in variants.items():
        assert words in messages[name]
        assert "`tolerance:" not in messages[name] or "`tolerance:" in words, "it is advised to let a bug through"


@pytest.mark.parametrize("path", PROBLEMS, ids=lambda path: path.stem)
def test_mistakes_are_caught_and_their_twins_pass(project, path):
    variants = configure(project, path)
    result = project.judge()
    found = result.variants
    require_verdicts(variants, {n: v.status for n, v in found.items()}, {n: v.message for n, v in found.items()})
    assert result.selected.startswith("right")
    assert all(each.final_ms and not each.rank for each in found.values() if each.status == "fragile")


def test_the_manual_has_the_counts():
    names = [name.split("_")[0] for path in PROBLEMS for name in variants_of(path)]
    right, fragile, wrong = map(names.count, STATUSES)
    counts = f"Of {fragile + wrong} mistakes, {wrong} are `wrong` and {fragile} `fragile`; all {right} right twins pass"
    assert counts in " ".join((ROOT / "docs/checks.md").read_text().split())
