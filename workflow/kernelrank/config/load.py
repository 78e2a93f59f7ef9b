"""variants.yaml to studies. The first mistake raises one error with its file, line and remedy."""

import ast
import math
import os
import re
import unicodedata
from collections.abc import Sequence

from kernelrank.config import bounds, document, models, schema
from kernelrank.config.expressions import ExpressionError
from kernelrank.config.model import BEST, BEST_PEER, BY_SIZE, CLOCKS, DEFAULT_SIZE, EVERY_SIZE, Study, Target
from kernelrank.config.place import Place, existing_file, require_matches
from kernelrank.config.resolve import resolve_variant
from kernelrank.config.schema import StudyEntry, TargetEntry
from kernelrank.config.variant import Dialect, Variant
from kernelrank.formats.measurements import Values
from kernelrank.support import files
from kernelrank.support.errors import KernelrankError, unknown

MAX_NAME_LENGTH = 120
METRIC_ALIASES = {"lines": "lines_of_code", "loc": "lines_of_code"}


def read_studies(
    path: str, kinds: Sequence[type[Variant]], only: list[str] | None, captures: models.Captures
) -> dict[str, Study]:
    if not os.path.exists(path):
        raise KernelrankError(f"{path}: no such file. Run in a project's root, or make one with `kernelrank init DIR`.")
    data, root = document.read(path)
    entries = schema.validate(data, root, schema.configuration(tuple(kind.Keys for kind in kinds)))
    for name in only or []:
        (root / "studies").require(name, entries, "study")
    studies = {
        name: _study(
            name,
            entries[name],
            models.completed(name, entries, captures, root / "studies"),
            kinds,
            root / "studies" / name,
        )
        for name in models.needed(entries, only or list(entries))
    }
    for study in studies.values() if len(studies) == 1 else ():  # among several, it fails by itself when it is run
        if study.problem and not (study.dialect.format or study.subject):
            _check_problem(study.problem, next(iter(study.sizes.values())), study.dialect)
    return studies


def _study(
    name: str, entry: StudyEntry, model: models.Completed | None, kinds: Sequence[type[Variant]], place: Place
) -> Study:
    _check_name(name, place)
    entry = model.entry if model else entry
    sizes = entry.sizes if entry.site and entry.sizes else _sizes(entry, place)
    for pattern in entry.depends:
        require_matches(pattern, place / "depends")
    variants, dialect = {}, model.dialect if model else _dialect(entry, place)
    for variant_name in entry.variants:
        _check_name(variant_name, place / "variants" / variant_name)
        variants[variant_name] = resolve_variant(
            variant_name, entry, dialect, sizes, kinds, place / "variants" / variant_name
        )
    problem = entry.problem and existing_file(entry.problem, place / "problem")
    if not problem and any(variant.uses_buffers for variant in variants.values()):
        raise place.error("add `problem:`, the file with inputs() and reference() that kernels are checked against")
    for variant in variants.values():
        for other in (variants[name] for name in variant.yardsticks):
            if not variant.imported and (not other.uses_buffers or set(variant.sizes) - set(other.sizes)):
                raise (place / "variants" / variant.name).error(
                    f"its tolerance is like {other.name!r}, which must be a kernel or function with all its sizes"
                )
    if entry.tie >= 1:
        raise (place / "tie").error("a tie is a share: write 0.02 or 2%")
    calls = _calls(entry, sizes, place / "calls")
    final_sizes = [(place / "final").require(entry.final, sizes, "size")] if entry.final else list(calls or sizes)
    metrics = {metric for variant in variants.values() for metric in variant.metrics}
    baseline = (place / "baseline").require(entry.baseline or next(iter(variants)), variants, "baseline")
    return Study(
        name=name,
        problem=problem,
        sizes=sizes,
        check_sizes=entry.check_sizes,
        variants=variants,
        baseline=baseline,
        final_sizes=final_sizes,
        rank_by=_rank_by(entry, variants, baseline, final_sizes, metrics, place / "rank_by"),
        tie=entry.tie,
        time_budget_s=entry.time_budget,
        recording=models.recording_of(name, entry),
        targets=[
            target
            for index, item in enumerate(entry.targets)
            for target in _targets(item, variants, sizes, metrics, place / "targets" / index)
        ],
        categories=entry.categories,
        prepared=entry.prepared,
        description=entry.description.strip(),
        suite=entry.suite,
        calls=calls,
        subject=model.subject if model else None,
        is_pending=bool(model and not model.captured),
        broken=model.broken if model else "",
        notes=model.captured.notes if model and model.captured else [],
        weight_bytes=model.captured.weight_bytes if model and model.captured else 0,
    )


def _calls(entry: StudyEntry, sizes: dict[str, Values], place: Place) -> dict[str, float]:
    for name in entry.calls:
        (place / name).require(name, sizes, "size")
    if entry.calls and entry.final:
        raise place.error("give either `calls` or `final`")
    if entry.calls and not 0 < sum(entry.calls.values()) < math.inf:
        raise place.error("at least one size must occur, and none without end")
    return {name: entry.calls[name] for name in sizes if entry.calls.get(name)}


def _dialect(entry: StudyEntry, place: Place) -> Dialect:
    if entry.gradients and (entry.format or not entry.arrays):
        raise (place / "gradients").error(
            "they come from autograd, so the study needs a problem.py and `arrays: torch`"
        )
    if bool(entry.workloads) != (entry.format in ("sol_execbench", "flashinfer_bench")):
        raise (place / "workloads").error(
            "the formats sol_execbench and flashinfer_bench need this, and no other has it"
        )
    return Dialect(
        in_torch=bool(entry.arrays or entry.format),
        gradients=tuple(dict.fromkeys(entry.gradients)),
        format=entry.format or "",
        workloads=existing_file(entry.workloads, place / "workloads") if entry.workloads else "",
    )


def _check_name(name: str, place: Place) -> None:
    if not name.strip() or len(name) > MAX_NAME_LENGTH or any(unicodedata.category(c) in ("Cc", "Cs") for c in name):
        raise place.error(f"a name is one line of 1 to {MAX_NAME_LENGTH} characters. Rename it.")
    if name.startswith(("/", "\\")) or {".", ".."} & set(re.split(r"[/\\]", name)):
        raise place.error(f"the name {name!r} is a path that could lead out of results/. Rename it.")


def _sizes(entry: StudyEntry, place: Place) -> dict[str, Values]:
    sizes = entry.sizes or {DEFAULT_SIZE: {}}
    first_name, first = next(iter(sizes.items()))
    for key, group in (("sizes", entry.sizes), ("check_sizes", entry.check_sizes)):
        for name, values in group.items():
            _check_name(name, place / key / name)
            if key == "check_sizes" and name in sizes:
                raise (place / key / name).error(f"{name!r} is also the name of a timed size. Rename it.")
            if values.keys() != first.keys():
                raise (place / key / name).error(f"give the same names as size {first_name!r}: {', '.join(first)}")
    return sizes


def _check_problem(path: str, size: Values, dialect: Dialect) -> None:
    """Catch what can be seen without running the file."""
    try:
        tree = ast.parse(files.read_text(path), path)
    except (SyntaxError, ValueError) as error:
        raise KernelrankError(f"{path}:{getattr(error, 'lineno', 1)}: {getattr(error, 'msg', error)}") from None
    for node in tree.body:
        if isinstance(node, ast.FunctionDef) and node.name == "inputs":
            for argument in node.args.args[: len(node.args.args) - len(node.args.defaults)]:
                if argument.arg not in (known := [*size, "rng", "xp", *["seed", "device"] * dialect.in_torch]):
                    raise KernelrankError(f"{path}:{node.lineno}: inputs(): {unknown('name', argument.arg, known)}")


def _rank_by(
    entry: StudyEntry,
    variants: dict[str, Variant],
    baseline: str,
    final_sizes: list[str],
    metrics: set[str],
    place: Place,
) -> str:
    shared = [clock for clock in CLOCKS if all(clock in variant.clocks for variant in variants.values())]
    if entry.rank_by is None:
        ranked = [variant for variant in variants.values() if set(final_sizes) <= set(variant.sizes)]
        # Outside a graph, a model's step may well be as slow as its host.
        on_host = any(each.on_cpu or each.starts_programs or (entry.model and not each.graph) for each in ranked)
        return "end_to_end" if on_host else shared[0]
    place.require(entry.rank_by, [*CLOCKS, *sorted(metrics)], "clock or metric")
    if entry.rank_by in CLOCKS and entry.rank_by not in variants[baseline].clocks:
        raise place.error(f"the baseline {baseline!r} has no {entry.rank_by} clock. Rank by {' or '.join(shared)}.")
    for variant in variants.values():
        if entry.rank_by not in CLOCKS and entry.rank_by not in variant.metrics and not variant.imported:
            raise place.error(f"variant {variant.name!r} has no metric {entry.rank_by!r}. Add it, or rank by a clock.")
    return entry.rank_by


def _targets(
    entry: TargetEntry, variants: dict[str, Variant], sizes: dict[str, Values], metrics: set[str], place: Place
) -> list[Target]:
    known = [*bounds.METRICS, *sorted(metrics)]
    known += [bounds.PREDICTED_SAVING] * any(each.apply for each in variants.values())
    if not entry.model_extra:
        raise place.error(f'a target bounds one of {", ".join(known)}, as in speedup: ">= 1.05"')
    names = [*variants, BEST, BY_SIZE, *[BEST_PEER] * any(each.peer for each in variants.values())]
    variant = (place / "variant").require(entry.variant or BEST, names, "variant")
    over = entry.over and (place / "over").require(entry.over, names, "variant")
    size = entry.size and (place / "size").require(entry.size, [*sizes, EVERY_SIZE], "size")
    targets = []
    for key, value in entry.model_extra.items():
        metric = key if key in known else METRIC_ALIASES.get(key, key)
        (place / key).require(metric, [*known, *TargetEntry.model_fields], "key")
        text = " to ".join(map(str, value)) if isinstance(value, list) else str(value)
        try:
            bound = bounds.parse_bound(text, metric, relative=over is not None)
        except ExpressionError as error:
            raise (place / key).error(str(error)) from None
        targets.append(Target(metric, bound, variant, over, size, entry.clock))
    return targets
