"""The keys of a whole program, and what they come to."""

import itertools
import json
import os
import re
import shlex
from dataclasses import dataclass, field

from kernelrank.config.expressions import PLACEHOLDER
from kernelrank.config.place import Place, require_placeholders
from kernelrank.config.schema import (
    MetricEntry,
    Metrics,
    RunKeys,
    StudyEntry,
    Text,
    Texts,
    Words,
)
from kernelrank.config.variant import Metric

UNIT_ENDINGS = {"per_s": "per_s", "per_second": "per_s", "seconds": "s", "s": "s", "ms": "ms", "us": "us", "ns": "ns"}
SHELL_OPERATORS = {"|", "||", ";", "&", "&&", ">", ">>", "<", "2>", "2>&1"}


class ProgramKeys(RunKeys):
    command: Words | None = None
    build: Texts = []
    program: str | None = None
    cwd: str | None = None
    env: dict[str, Text | None] = {}
    metrics: Metrics = {}
    gpu: bool | None = None
    flags: Words = []


@dataclass(frozen=True)
class Program:
    command: list[str]
    build: list[list[str]] = field(default_factory=list)
    program: str | None = None
    cwd: str | None = None
    env: dict[str, str | None] = field(default_factory=dict)
    metrics: dict[str, Metric] = field(default_factory=dict)
    gpu: bool | None = None  # None: not known


def read_program(entry: ProgramKeys, study: StudyEntry, place: Place) -> Program:
    compiled = bool(entry.source and entry.source.endswith((".cu", ".cpp", ".cc", ".c")) and not entry.build)
    command = entry.command or ["{program}"]
    if entry.build and not entry.program:
        raise (place / "build").error("add `program:`, the file that the build makes, such as {build_dir}/app")
    if entry.cwd and not PLACEHOLDER.search(entry.cwd) and not os.path.isdir(entry.cwd):
        raise (place / "cwd").error(f"no such folder: {entry.cwd}")
    _refuse_shell_syntax(command, place / "command")
    try:
        lines = [shlex.split(line) for text in entry.build for line in text.replace("\\\n", " ").splitlines()]
    except ValueError as error:
        raise (place / "build").error(str(error)) from None
    build = [list(words) for line in lines for joins, words in itertools.groupby(line, "&&".__eq__) if not joins]
    for words in build:
        _refuse_shell_syntax(words, place / "build")
    if not study.problem:  # with one, the names of its arrays are known only when it runs
        known = [*entry.params, *next(iter(study.sizes.values()), {}), "build_dir", "python"]
        known += ["program"] if entry.program or entry.source else []
        require_placeholders(command, known, place / "command")
    return Program(
        command=command,
        build=build,
        program=entry.program or (None if compiled else entry.source),
        cwd=entry.cwd,
        env=entry.env,
        metrics={name: _metric(name, metric) for name, metric in (study.metrics | entry.metrics).items()},
        gpu=True if entry.gpu is None and compiled and str(entry.source).endswith(".cu") else entry.gpu,
    )


def _refuse_shell_syntax(words: list[str], place: Place) -> None:
    if operators := SHELL_OPERATORS.intersection(words):
        raise place.error(f"no shell runs this command, so {min(operators)} cannot work. Use a script.")
    if words and (assigned := re.fullmatch(r"([A-Za-z_]\w*)=(.*)", words[0], re.DOTALL)):
        raise place.error(
            f"no shell runs this command, so {words[0]} cannot work. "
            f"Write `env: {{{assigned[1]}: {json.dumps(assigned[2])}}}`, or begin the command with `env`."
        )


def _metric(name: str, entry: MetricEntry) -> Metric:
    implied = (unit for ending, unit in UNIT_ENDINGS.items() if f"_{name.lower()}".endswith(f"_{ending}"))
    return Metric(entry.pattern, entry.unit or next(implied, None))
