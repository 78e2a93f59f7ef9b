"""Which of kernelrank's own code each stage's results depend on. A new release runs only those stages again."""

import functools
import hashlib
from pathlib import Path

import kernelrank
from kernelrank.planning import layout
from kernelrank.support import files

PACKAGE = Path(kernelrank.__file__).parent
# Files and folders of the package. Each group is also outdated by those before it, through the keys of its inputs.
CODE = {
    "measure": (
        "compilers kinds measure suites "
        "config/expressions.py config/model.py config/variant.py formats/builds.py "
        "formats/measurements.py formats/reads.py formats/searches.py profilers/ncu profilers/nsys/command.py "
        "profilers/nsys/session.py profilers/sanitizer.py "
        "planning/reuse planning/tasks.py stages/build.py stages/capture.py stages/check.py stages/counting.py "
        "stages/profiled.py stages/sanitizing.py stages/search.py stages/timing.py trials/referee.py "
        "support/accesses.py support/dtypes.py support/processes.py support/seccomp.py support/usercode.py"
    ),
    "parse": (
        "analysis/traces formats/profile.py profilers/nsys stages/parse.py "
        "support/cpp_names.py support/spreadsheet.py support/units.py"
    ),
    "judge": "analysis formats stages/judge.py support/code_text.py support/cpp_names.py support/units.py",
    "render": "__init__.py render stages/render.py support/spreadsheet.py",
}


@functools.cache
def code(group: str) -> str:
    return _digest_of([PACKAGE / part for part in CODE[group].split()])


def templates() -> str:
    return _digest_of([files.packaged("report"), layout.OWN_TEMPLATES])


def _digest_of(places: list[Path]) -> str:
    hashed = hashlib.sha256()
    for place in places:
        for path in (place, *sorted(place.rglob("*.*"))):
            if path.is_file() and "__pycache__" not in path.parts:
                hashed.update(path.name.encode() + path.read_bytes())
    return hashed.hexdigest()[:16]
