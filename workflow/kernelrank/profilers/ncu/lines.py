"""From the counters of one launch's instructions to those of its source lines."""

import difflib
import itertools
import os
import re
from collections import Counter, defaultdict
from collections.abc import Mapping
from typing import Any

from kernelrank.formats.captures import Line
from kernelrank.profilers.ncu import metrics, sass

Place = tuple[str, int]
NOWHERE: Place = ("", 0)
# Code that the user calls and did not write.
FOREIGN = re.compile(
    r"(?:site|dist)-packages/|^/usr/(?:include|lib)/|/(?:targets/[^/]+|cuda[-.\d]*|bin/\.\.)/include/"
    r"|kernelrank_\w+\.|kernelrank/(?:compilers/headers/)?\w+\.h$"
)
# How Helion's generated code names the line that the next ones come from.
ORIGIN = re.compile(r"\s*# src\[(.+):(\d+)(?:-\d+)?\]:")
# Lines without instructions are kept, so far from one that has some.
CONTEXT = 3
MAX_TEXT = 200
COUNTED = (
    *(metrics.EXECUTED, metrics.LANES, metrics.LOCAL_SECTORS),
    *(name + suffix for name in (metrics.SECTORS, metrics.WAVEFRONTS) for suffix in ("", metrics.IDEAL)),
)


def read_lines(launch: Any, sources: Mapping[str, str]) -> list[Line]:
    """`sources` are the user's files by path. Code that was generated from one is shown there."""
    code = _instructions(launch)
    sass.blame_causes(code)
    _leave_libraries(code)
    by_place = defaultdict(list)
    for instruction in code:
        by_place[instruction.place or NOWHERE].append(instruction)
    lines = [_line(NOWHERE, "", by_place.pop(NOWHERE))] if NOWHERE in by_place else []
    embedded = dict(launch.source_files().items())
    for path, places in itertools.groupby(sorted(by_place), key=lambda place: place[0]):
        used = {number: by_place[path, number] for _, number in places}
        name, text, used = as_written(path, embedded.get(path) or "", used, sources)
        near = {number + step for number in used for step in range(-CONTEXT, CONTEXT + 1)}
        for number in sorted(used.keys() | {number for number in near if 1 <= number <= len(text)}):
            words = text[number - 1].rstrip()[:MAX_TEXT] if 1 <= number <= len(text) else ""
            lines.append(_line((name, number), words, used.get(number, [])))
    return lines


def _instructions(launch: Any) -> list[sass.Instruction]:
    names = set(launch.metric_names())
    stalls = [name for name in names if name.startswith(metrics.STALLED) and not name.endswith("_not_issued")]
    code: dict[int, sass.Instruction] = {}
    for name in [*(name for name in COUNTED if name in names), *stalls]:
        metric = launch[name]
        addresses = metric.correlation_ids() if metric.has_correlation_ids() else None
        for index in range(metric.num_instances() if addresses is not None else 0):
            if value := metric.as_uint64(index):
                if (address := addresses.as_uint64(index)) not in code:  # type: ignore[union-attr]
                    info = launch.source_info(address)
                    place = (info.file_name(), info.line()) if info and info.line() else None
                    code[address] = sass.Instruction(sass.plain(launch.sass_by_pc(address)), place)
                table = code[address].stalls if name in stalls else code[address].counts
                table[name.removeprefix(metrics.STALLED)] = value
    return [code[address] for address in sorted(code)]


def _leave_libraries(code: list[sass.Instruction]) -> None:
    """An inlined instruction names the innermost function. It goes to the user's line that comes last before it."""
    own = [each.place if each.place and not FOREIGN.search(each.place[0]) else None for each in code]
    last = next(filter(None, own), None)
    for instruction, place in zip(code, own, strict=True) if last else ():
        instruction.place = last = place or last


def as_written(
    path: str, embedded: str, used: dict[int, list[sass.Instruction]], sources: Mapping[str, str]
) -> tuple[str, list[str], dict[int, list[sass.Instruction]]]:
    """The file's name for the page, its lines, and `used` by their numbers there."""
    for name, text in sources.items():
        if os.path.realpath(name) == os.path.realpath(path):
            return name, _split(text), used
    generated = _split(embedded)
    for name, text in sources.items():
        moved = _origins(generated, name) or _copies(generated, _split(text))
        if used.keys() <= moved.keys():
            joined: dict[int, list[sass.Instruction]] = defaultdict(list)
            for number, code in used.items():
                joined[moved[number]] += code
            return name, _split(text), joined
    return re.split(r"[/\\]", path)[-1], generated, used


def _copies(generated: list[str], written: list[str]) -> dict[int, int]:
    """The lines that stand in both, as those of a kernel in a string do."""
    ours, theirs = ([line.strip() for line in lines] for lines in (generated, written))
    blocks = difflib.SequenceMatcher(None, ours, theirs, autojunk=False).get_matching_blocks()
    return {first + step + 1: second + step + 1 for first, second, size in blocks for step in range(size)}


def _origins(generated: list[str], name: str) -> dict[int, int]:
    """Each line goes to the one of this file that a comment above it names. The kernel's head goes to the first."""
    marks = [(number, found) for number, line in enumerate(generated, 1) if (found := ORIGIN.match(line))]
    named = {number: int(found[2]) for number, found in marks if found[1] == os.path.basename(name)}
    if not named:
        return {}
    last, origins = named[min(named)], {}
    for number in range(1, len(generated) + 1):
        origins[number] = last = named.get(number, last)
    return origins


def _split(text: str) -> list[str]:
    """As a compiler counts lines: a form feed ends none."""
    return re.split(r"\r\n?|\n", text.rstrip()) if text else []


def _line(place: Place, text: str, code: list[sass.Instruction]) -> Line:
    counts, stalls, mix = Counter[str](), Counter[str](), Counter[str]()
    for instruction in code:
        counts.update(instruction.counts)
        stalls.update(instruction.stalls)
        if kind := sass.class_of(instruction.text):
            mix[kind] += instruction.counts.get(metrics.EXECUTED, 0)
    return Line(
        *place,
        text,
        stalls=dict(stalls.most_common()),
        instructions=counts[metrics.EXECUTED],
        lanes=counts[metrics.LANES],
        mix=dict(+mix),
        sectors=counts[metrics.SECTORS],
        wasted_sectors=max(counts[metrics.SECTORS] - counts[metrics.SECTORS + metrics.IDEAL], 0),
        wavefronts=counts[metrics.WAVEFRONTS],
        bank_conflicts=max(counts[metrics.WAVEFRONTS] - counts[metrics.WAVEFRONTS + metrics.IDEAL], 0),
        local_sectors=counts[metrics.LOCAL_SECTORS],
    )
