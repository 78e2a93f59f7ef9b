"""A problem with its variants in one file.

A variant's name begins with the status that it must get, and its docstring is part of its message.
"""

import ast
import json
import re

from support import kernelrank

STATUSES = {"right": "ok", "fragile": "fragile", "wrong": "wrong"}


def variants_of(path):
    functions = (node for node in ast.parse(path.read_text()).body if isinstance(node, ast.FunctionDef))
    return {node.name: ast.get_docstring(node) or "" for node in functions if node.name.split("_")[0] in STATUSES}


def constants_of(path):
    found = re.findall(r"^(SIZE|STUDY) = (.*)", path.read_text(), re.MULTILINE)
    return {name: ast.literal_eval(text) for name, text in found}


def configure(project, path):
    variants, constants, in_torch = variants_of(path), constants_of(path), "import torch" in path.read_text()
    project.write({"problem.py": path.read_text()})
    project.write({f"{name}.py": f"from problem import *\nrun = {name}\n" for name in variants})
    study = {"problem": "problem.py", "sizes": {"only": constants["SIZE"]}, "time_budget": 0.001}
    own = {} if in_torch else {"arrays": "numpy"}
    study |= {"variants": {name: {"source": f"{name}.py"} | own for name in variants}}
    project.configure(s=study | constants.get("STUDY", {}) | ({"arrays": "torch"} if in_torch else {}))
    return variants


def tried(project):
    done = kernelrank("try", "s", "--json", cwd=project.folder)
    assert done.returncode in (0, 1) and done.stdout, done.stderr
    return json.loads(done.stdout)["variants"]


def require_verdicts(variants, found):
    statuses = {name: each["status"] for name, each in found.items()}
    said = "\n".join(f"{name}: {each['message']}" for name, each in found.items())
    assert statuses == {name: STATUSES[name.split("_")[0]] for name in variants}, said
    for name, words in variants.items():
        assert words in found[name]["message"]
        assert "`tolerance:" not in found[name]["message"] or "`tolerance:" in words, "that would let a bug through"
