"""Making a folder a package that needs neither the project nor, unless it has CUDA C++, kernelrank."""

import dataclasses
import os
import pprint
import shutil
from pathlib import Path

import jinja2

from kernelrank import dispatch
from kernelrank.config.model import Study
from kernelrank.dispatch.table import Table
from kernelrank.exporting import imports, winners
from kernelrank.support import dependencies, files, nesting
from kernelrank.support.errors import KernelrankError

PROJECT, RUNTIME, BUILT, TABLE, FACE = "_project", "_dispatch", "_built", "_table.py", "__init__.py"
TEMPLATES = Path(__file__).parent


def clear(folder: Path) -> None:
    """Of an earlier export, so that none of its variants stays in the package."""
    if (folder / FACE).exists() and not (folder / TABLE).exists():
        raise KernelrankError(f"{folder}: is a package of its own, whose {FACE} would be lost. Choose another folder.")
    if (folder / TABLE).exists():
        (folder / FACE).unlink(missing_ok=True)
        for name in (PROJECT, RUNTIME, BUILT):
            shutil.rmtree(folder / name, ignore_errors=True)


def write(study: Study, table: Table, folder: Path, heading: str, warning: str) -> Path:
    problem = None if study.dialect.format or study.dialect.site else study.problem
    needed = {path: dependencies.with_dependencies([path]) for path in filter(None, [problem])}
    for name, code in table.codes.items():
        needed |= {code.module: _files(study, name)} if code.details is None else {}
    everything = [os.path.abspath(path) for paths in needed.values() for path in paths]
    root = os.path.commonpath([os.getcwd(), *map(os.path.dirname, everything)])

    def place(path: str) -> str:
        """A dot in a folder's or a module's name would divide it."""
        *folders, name = os.path.relpath(path, root).split(os.sep)
        name = name.removesuffix(".py").replace(".", "_") + ".py" if name.endswith(".py") else name
        return os.path.join(*(each.replace(".", "_") for each in folders), name)

    for entry, paths in needed.items():
        search = [os.path.dirname(place(entry)), os.path.dirname(place("file"))]
        for path in paths:
            content: str | bytes = files.read_bytes(path)
            if path.endswith(".py"):
                own, spell = list(map(place, paths)), imports.relative_to(place(path))
                content = imports.rewritten(place(path), files.read_text(path), own, search, spell)
            files.write(folder / PROJECT / place(path), content)

    def module(path: str) -> str:
        return place(path).removesuffix(".py").replace(os.sep, ".")

    codes = {
        name: dataclasses.replace(code, module=module(code.module)) if code.details is None else code
        for name, code in table.codes.items()
    }
    table = dataclasses.replace(table, codes=codes, problem=problem and module(problem))
    for source in (*Path(dispatch.__file__).parent.glob("*.py"), Path(nesting.__file__)):
        text = files.read_text(source).replace("from kernelrank.support import", "from . import")
        text = text.replace("from kernelrank.dispatch import", "from . import").replace(
            "from kernelrank.dispatch.", "from ."
        )
        files.write(folder / RUNTIME / source.name, text)
    names = {"table": pprint.pformat(table, 1, 120, sort_dicts=False), "heading": heading, "warning": warning}
    for name, template in ((TABLE, "table.py.jinja"), (FACE, "face.py.jinja")):
        environment = jinja2.Environment(loader=jinja2.FileSystemLoader(TEMPLATES), keep_trailing_newline=True)
        environment.filters["repr"] = repr
        files.write(folder / name, environment.get_template(template).render(names))
    return folder / FACE


def _files(study: Study, name: str) -> list[str]:
    """Its sources, what it `depends` on, and what it was seen to read in their folders."""
    variant = study.variants[name]
    paths = variant.files() + [path for pattern in variant.depends for path in dependencies.matches(pattern)]
    folders = {Path(path).resolve().parent for path in variant.files()}
    beside = [
        path
        for path in winners.files_read(study.name, name)
        if os.path.isfile(path) and folders & set(Path(path).resolve().parents)
        if not any(part.startswith(".") and part != ".." for part in Path(os.path.relpath(path)).parts)
    ]
    return list(dict.fromkeys(map(os.path.normpath, paths + beside)))
