"""The tables that compare a study's variants, and those of one variant's measurements."""

import contextlib

from kernelrank.analysis.kernels import differences
from kernelrank.analysis.roofline import CEILING_NOISE, RATE_UNITS
from kernelrank.config.bounds import parse_bound
from kernelrank.config.expressions import ExpressionError
from kernelrank.config.model import CLOCKS, GPU_CLOCKS, PASSES
from kernelrank.formats.summary import Cause, Gap, SizeResult, StudyResult, TargetResult, VariantResult
from kernelrank.render import words
from kernelrank.render.palette import colours
from kernelrank.render.profile_tables import size
from kernelrank.render.table import Cell, Row, Table, anchor, figure, whole_number, without_empty_columns
from kernelrank.support import units

# Beyond this a matrix cannot be read, and it would grow with the square of the study.
MAX_MATRIX = 16


def status_cell(status: str) -> Cell:
    return Cell(status, style=f"status {status}")


def variant_cells(title: str, study: StudyResult) -> dict[str, Cell]:
    palette = colours(study)
    return {
        name: Cell(name, link=anchor(title, name), colour=palette[name], detail=", ".join(words.roles(study, name)))
        for name in study.variants
    }


def _throughput(at: SizeResult | None) -> Cell:
    kind = next(
        (
            kind
            for kind in ("flops" if at and at.bound == "compute" else "bytes", *RATE_UNITS)
            if at and kind in at.rates
        ),
        "",
    )
    return figure(at.rates[kind] if at and kind else None, lambda rate: units.amount(rate, RATE_UNITS[kind]))


def _roofline(at: SizeResult | None) -> Cell:
    if not (at and at.roofline and at.bound):
        return figure(at and at.roofline, units.percent)
    excess = "likely cache hits" if at.bound == "memory" else "likely fewer FLOP"
    return figure(at.roofline, units.percent, detail=f"{at.bound}-bound" if at.roofline <= CEILING_NOISE else excess)


def _host(at: SizeResult | None) -> Cell:
    is_larger = at and (at.host_ms or 0) > at.median_ms
    return figure(at and at.host_ms, units.ms, detail="more than the GPU" if is_larger else "")


def _program_cells(at: SizeResult | None, rank_by: str) -> list[Cell]:
    printed, state = at.metrics.get(rank_by) if at else None, at.conditions if at else None
    use, power = (state.utilisation, state.power_w) if state else (None, None)
    return [
        figure(printed[-1] if printed else None, units.number),
        figure(use, units.percent),
        figure(power, "{:.0f} W".format),
    ]


def ranking(title: str, study: StudyResult, brief: bool = False) -> Table:
    ranks = [variant.rank for variant in study.variants.values()]
    names, last = variant_cells(title, study), words.headline_size(study)
    unranked = [name for name, variant in study.variants.items() if variant.status == "ok" and variant.message]
    sizes = list(study.sizes) if len(study.sizes) > 1 or unranked else []  # an unranked variant has no Final
    fastest, rows = {each: words.fastest(study, each) for each in sizes}, []
    for name, variant in study.in_rank_order():
        times = {each: variant.sizes.get(each) for each in sizes}
        rank = figure(variant.rank, lambda rank: f"{rank} (tie)" if ranks.count(rank) > 1 else str(rank))
        medians = [
            figure(at and at.median_ms, units.ms, style="best" * (name in fastest[s])) for s, at in times.items()
        ]
        final = [figure(variant.final_ms, units.ms), figure(variant.speedup, units.ratio, style="strong")]
        bounds = None if name == study.baseline else variant.speedup_interval
        interval = Cell(units.interval(bounds), bounds and bounds[0], "number")
        rank = Cell("not ranked", None, "number") if name in unranked else rank
        rank = rank if variant.status == "ok" else status_cell(variant.status)
        cells = [names[name], *([*medians, *final, interval, rank] if brief else [rank, *final, interval, *medians])]
        at = variant.sizes.get(last)
        cells.append(_host(at if study.rank_by in GPU_CLOCKS else None))
        if not brief:
            items = figure(
                at and at.rates.get("items") if at and len(at.rates) > 1 else None, lambda r: units.amount(r, "items/s")
            )
            cells += [_throughput(at), items, _roofline(at)]
            cells += [figure(at and at.memory_bytes, size), *_program_cells(at, study.rank_by)]
        rows.append(Row(cells, style="selected" if name == study.selected else ""))
    outcome = ["Final", "Speedup", "95% interval"]
    if brief:
        return without_empty_columns(Table(["Variant", *sizes, *outcome, "Rank", "Host"], rows), keep=len(sizes) + 3)
    # A narrow screen shows only the first columns.
    extra = ["Host", "Throughput", "Items", "Roofline", "Memory", study.rank_by, "GPU use", "Power"]
    table = Table(["Variant", "Rank", *outcome, *sizes, *extra], rows, note=words.ranking_note(study))
    return without_empty_columns(table, keep=4)


def _rounds_to_its_limit(ratio: float, target: TargetResult) -> bool:
    with contextlib.suppress(ExpressionError):  # a summary may hold any text
        bound = parse_bound(target.target, target.kind, relative=True)
        return round(ratio, 2) in (bound.low, bound.high)
    return False


def actual(target: TargetResult) -> Cell:
    def show(value: float) -> str:
        if target.unit == "x" and target.status == "fail" and _rounds_to_its_limit(value, target):
            return f"{value:.3f}×"
        known = {"x": units.ratio, "ms": units.ms, "share": "{:.1%}".format}
        if target.unit in known:
            return known[target.unit](value)
        return (
            units.amount(value, target.unit)
            if target.unit
            else f"{value:,.4g}"
            if abs(value) < 1e4
            else f"{value:,.0f}"
        )

    detail = target.reason
    if target.interval and target.interval[0] < target.interval[1]:
        detail = units.interval(target.interval) if target.unit == "x" else " to ".join(map(show, target.interval))
        ends = detail.replace("–", " to ").split(" to ")
        detail = detail if ends[0] != ends[-1] else ""
    return figure(target.actual, show, detail)


def verdict(study: StudyResult, title: str = "") -> Table:
    """With the study's `title`, each target links to its variant."""
    rows = []
    for target in study.targets:
        link = anchor(title, target.variant) if title and target.variant and target.variant in study.variants else ""
        rows.append(
            Row([Cell(target.metric, link=link), Cell(target.target), actual(target), status_cell(target.status)])
        )
    passed = sum(target.status == "pass" for target in study.targets)
    overall = [
        Cell("Overall"),
        Cell("all pass"),
        Cell(f"{passed} of {len(rows)} pass", style="number"),
        status_cell(study.verdict),
    ]
    return Table(["Metric", "Target", "Actual", "Status"], [*rows, Row(overall, style="overall")], sortable=False)


def matrix(title: str, study: StudyResult) -> Table:
    kept, left_out = words.excerpt(study, [name for name, variant in study.in_rank_order() if variant.rank], MAX_MATRIX)
    shown, names = [(name, study.variants[name]) for name in kept], variant_cells(title, study)

    def cell(row: VariantResult, column: VariantResult) -> Cell:
        ratio = (column.final_ms or 0) / (row.final_ms or 1)
        style = "tied" if row.rank == column.rank else "faster" if ratio > 1 else "slower"
        return figure(
            None if row is column else ratio, lambda r: ("≈" if style == "tied" else "") + units.ratio(r), style=style
        )

    rows = [
        Row([Cell(name, colour=names[name].colour), *(cell(row, column) for _, column in shown)]) for name, row in shown
    ]
    note = (
        f"How many times faster each row is than each column, by their Final times; ≈ marks a tie. {left_out}".strip()
    )
    return Table(["Variant", *(name for name, _ in shown)], rows if len(rows) > 1 else [], note=note, sortable=False)


def gap(found: Gap) -> Table:
    def cells(name: str, slower: float, faster: float) -> list[Cell]:
        share = (slower - faster) / found.difference_ns if found.difference_ns else None
        difference = figure(slower - faster, lambda ns: units.ns(ns, signed=True))
        return [
            Cell(name),
            figure(slower, units.ns),
            figure(faster, units.ns),
            difference,
            figure(share, units.percent),
        ]

    rows = [Row(cells(row.name, row.slower_ns, row.faster_ns)) for row in found.rows]
    total = Row(
        cells("Total", sum(r.slower_ns for r in found.rows), sum(r.faster_ns for r in found.rows)), style="overall"
    )
    return Table(["Part", found.slower, found.faster, "Difference", "Share"], [*rows, total], sortable=False)


def causes(found: Gap) -> Table:
    def cells(cause: Cause) -> list[Cell]:
        amounts = [figure(value, lambda n: differences.amount(n, cause.unit)) for value in (cause.slower, cause.faster)]
        return [Cell(cause.name), *amounts, figure(min(cause.explains_ns / found.difference_ns, 1), units.percent)]

    note = (
        "The last column is an estimate, from how busy each part of the GPU was. Causes overlap, so they do not add up."
    )
    header = ["Counter", found.slower, found.faster, "Can explain"]
    return Table(header, [Row(cells(cause)) for cause in found.causes], note=note, sortable=False)


def measurements(variant: VariantResult) -> Table:
    metrics = list(dict.fromkeys(name for at in variant.sizes.values() for name in at.metrics))
    header = [
        "Size",
        "Point",
        "Median",
        "95% interval",
        "Speedup",
        "Samples",
        "Host",
        "Steady",
        "Cold",
        "Hot",
        "Timestamps",
        "End to end",
        "Throughput",
    ]
    header[-1:-1] = [name.capitalize() for name in PASSES]
    header += ["Roofline", "Memory", "Energy", "Power", "GPU use", "Profiler overhead", *metrics]
    rows = []
    for name, at in variant.sizes.items():
        bounds = Cell(units.spread(at.median_ms, at.interval_ms), style="number")
        cells = [Cell(name), Cell(at.point), figure(at.median_ms, units.ms), bounds, figure(at.speedup, units.ratio)]
        cells += [
            figure(at.samples, whole_number),
            figure(at.host_ms, units.ms),
            *(figure(at.clocks_ms.get(clock), units.ms) for clock in (*CLOCKS, *PASSES)),
        ]
        cells += [
            _throughput(at),
            _roofline(at),
            figure(at.memory_bytes, size),
        ]
        cells += [figure(at.energy_j, words.energy), figure(at.power_w, "{:.0f} W".format)]
        cells += [
            figure(at.conditions and at.conditions.utilisation, units.percent),
            figure(at.profiler_overhead, "{:+.1%}".format),
        ]
        cells += [figure(at.metrics[metric][-1] if metric in at.metrics else None, units.number) for metric in metrics]
        rows.append(Row(cells))
    return without_empty_columns(Table(header, rows, "Measurements", sortable=False))


def points(variant: VariantResult) -> Table:
    sizes, rows = list(variant.sizes), []
    for point in variant.points:
        times = [
            figure(
                at.median_ms if (at := point.sizes.get(name)) else None,
                units.ms,
                style="best" if variant.sizes[name].point == point.label else "faint" if at and at.dropped else "",
            )
            for name in sizes
        ]
        registers = figure(max((item.registers for item in point.resources), default=None), str)
        spills = figure(max((item.spill_bytes for item in point.resources), default=None), size)
        message = point.message.partition("\n")[0][:160]
        why = Cell(message, whole=point.message if message != point.message else "")
        rows.append(Row([Cell(point.label, style="code"), *times, registers, spills, status_cell(point.status), why]))
    note = "A point is one choice of parameters. The best at each size is bold, and was timed again for the ranking."
    return without_empty_columns(Table(["Point", *sizes, "Registers", "Spills", "Status", "Why"], rows, "Sweep", note))


def work(study: StudyResult) -> Table:
    rows = []
    for name, values in study.sizes.items():
        amounts = study.shapes[name].work if name in study.shapes else None
        moved, flops = (amounts.bytes, amounts.flops) if amounts else (None, None)
        cells = [
            Cell(name),
            Cell(words.settings(values)),
            figure(moved, size),
            figure(flops, lambda n: units.amount(n, "FLOP")),
        ]
        cells += [
            figure(flops / moved if flops and moved else None, units.number),
            figure(amounts and amounts.items, whole_number),
        ]
        rows.append(Row(cells))
    header = ["Size", "Values", "Traffic", "Arithmetic", "FLOP per byte", "Items"]
    return without_empty_columns(Table(header, rows if any(study.sizes.values()) else [], sortable=False))


def passes(title: str, study: StudyResult) -> Table:
    """Forward and backward, each timed alone, with its speedup over the baseline's."""
    names, baseline, rows = variant_cells(title, study), study.variants[study.baseline], []
    for name, variant in study.in_rank_order():
        cells = []
        for each in study.sizes:
            own, other = (v.sizes[each].clocks_ms if each in v.sizes else {} for v in (variant, baseline))
            for part in PASSES:
                compared = part in own and part in other and variant is not baseline
                cells.append(figure(own.get(part), units.ms, units.ratio(other[part] / own[part]) if compared else ""))
        rows += [Row([names[name], *cells])] if any(cell.value for cell in cells) else []
    header = [f"{each} {part}" if len(study.sizes) > 1 else part for each in study.sizes for part in PASSES]
    note = f"Each pass alone, and its speedup over {study.baseline}. The ranking is of both passes in one run."
    return Table(["Variant", *header], rows, note=note)


def end_to_end(title: str, study: StudyResult) -> Table:
    """Only the host's clock is fair between a CPU and a GPU."""
    times, names = words.end_to_end_ms(study), variant_cells(title, study)
    best = words.end_to_end_winners(study)
    rows = [
        Row([names[name], *(figure(own.get(s), units.ms, style="best" * (best.get(s) == name)) for s in study.sizes)])
        for name, own in times.items()
    ]
    return Table(["Variant", *study.sizes], rows, note=words.crossover(study))
