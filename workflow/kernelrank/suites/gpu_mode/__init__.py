"""GPU MODE's tasks: a task.yml, a reference.py with its own checker, and solutions with a `custom_kernel`."""

from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError

from kernelrank.support import files
from kernelrank.support.errors import KernelrankError

REFERENCE = "reference.py"
# A task lists these too: where the solution goes, and the harness.
NOT_IMPORTED = ("submission.py", "eval.py")


def read_task(path: Path) -> dict[str, Any]:
    try:
        task = YAML(typ="safe", pure=True).load(files.read_text(path))
    except YAMLError as error:
        raise KernelrankError(f"{path}: not valid YAML: {' '.join(str(error).split())}") from None
    if not isinstance(task, dict):
        raise KernelrankError(f"{path}: expected a task, with `tests` and `benchmarks`")
    return task


def modules(path: Path) -> dict[str, Path]:
    """The files that its harness puts beside a solution, by their names there."""
    listed = read_task(path).get("files")
    found = {name: path.parent / name for name in (REFERENCE, "task.py") if (path.parent / name).exists()}
    for each in listed if isinstance(listed, list) else ():
        if isinstance(each, dict) and str(each.get("name")).endswith(".py") and each["name"] not in NOT_IMPORTED:
            found[each["name"]] = path.parent / str(each.get("source"))
    return found
