"""A study's pictures. Each function draws one, or returns None where the study has nothing for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kernelrank.formats.summary import SizeResult, StudyResult, VariantResult
from kernelrank.render import canvas, palette, searches, words
from kernelrank.render.canvas import INK
from kernelrank.render.table import anchor
from kernelrank.render.trace_charts import gap_chart, split_chart, timeline_caption, timeline_chart
from kernelrank.support import units

# More rows or lines than these cannot be read; the tables have the rest.
MAX_ROWS, MAX_LINES, MAX_SWEEPS, MAX_SERIES = 24, 12, 3, 4
MIN_SWEEP_POINTS = 3
# A label such as "16.8 MB" takes about this share of an axis.
LABEL_SHARE = 0.25


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    svg: str


def _at(study: StudyResult, size: str, most: int) -> dict[str, SizeResult]:
    present = [(name, v.sizes[size]) for name, v in study.in_rank_order() if size in v.sizes and v.sizes[size].rank]
    return dict(present[:most])


def speedups(study: StudyResult) -> Axes | None:
    ranked = {name: variant for name, variant in study.in_rank_order() if variant.final_ms}
    shown = dict(list(ranked.items())[:MAX_ROWS])
    if not shown:
        return None
    over_baseline = all(variant.speedup for variant in shown.values())
    values = [(variant.speedup if over_baseline else variant.final_ms) or 0.0 for variant in shown.values()]
    bounds = [variant.speedup_interval if over_baseline else variant.final_interval_ms for variant in shown.values()]
    show = units.ratio if over_baseline else units.ms
    plot, colours = canvas.row_axes(list(shown)), palette.colours(study)
    plot.barh(range(len(shown)), values, 0.66, color=[colours[name] for name in shown])
    reach = 1.5 * max(values)
    for row, (value, interval) in enumerate(zip(values, bounds, strict=True)):
        low, high = interval or (value, value)
        plot.plot(
            [low, min(high, reach)], [row, row], color=INK, marker="|", markersize=6 if interval else 0, linewidth=1
        )
        plot.annotate(show(value), (min(high, reach), row), (5, 0), textcoords="offset points", va="center")
    if over_baseline:
        plot.axvline(1, color=INK, linewidth=0.7, linestyle=":")
    plot.set_xlim(0, 1.17 * min(reach, max([*values, *(interval[1] for interval in bounds if interval)])))
    canvas.ticks(plot.xaxis, "{:g}×".format if over_baseline else units.ms)
    plot.set_xlabel(f"Final speedup over {canvas.label(study.baseline)}" if over_baseline else "Final time")
    return plot


def _line_axes(names: list[str]) -> Axes:
    plot = canvas.axes(2.3, 0.9, right_in=0.55 + max(canvas.width_in(canvas.label(name, 20)) for name in names))
    plot.grid(axis="y")
    return plot


def _line(plot: Axes, study: StudyResult, name: str, x: Any, y: Any, **style: Any) -> Line2D:
    style = {"marker": palette.markers(study)[name], "markersize": 4.5, **style}
    return plot.plot(x, y, color=palette.colours(study)[name], linewidth=1.4, **style)[0]


def _legend(plot: Axes, lines: dict[str, Line2D]) -> None:
    legend = plot.legend(
        lines.values(), ["x"] * len(lines), loc="center left", bbox_to_anchor=(1, 0.5), handlelength=1.4
    )
    for text, name in zip(legend.get_texts(), lines, strict=True):  # matplotlib would drop a name that begins with _
        text.set_text(canvas.label(name, 20))


def time_by_size(study: StudyResult, by_variant: dict[str, dict[str, float]]) -> Axes | None:
    times = dict([(name, own) for name, own in by_variant.items() if own][:MAX_LINES])
    if len(study.sizes) < 2 or not times:
        return None
    plot, order = _line_axes(list(times)), list(study.sizes)
    plot.set_yscale("log")
    _legend(plot, {n: _line(plot, study, n, [*map(order.index, own)], [*own.values()]) for n, own in times.items()})
    plot.set_xticks(range(len(order)), [canvas.label(size, 40 // len(order) + 2) for size in order])
    every = [time for own in times.values() for time in own.values()]
    canvas.ticks(plot.yaxis, units.ms, max(every) / min(every))
    return plot


def spread(study: StudyResult) -> Axes | None:
    shown = {
        n: at
        for n, at in _at(study, words.headline_size(study), MAX_ROWS).items()
        if at.samples > 1 and at.quantiles_ms
    }
    if not shown:
        return None
    plot, colours = canvas.row_axes(list(shown), right_in=0.75), palette.colours(study)
    low, first, _, third, high = zip(
        *([q / at.median_ms - 1 for q in at.quantiles_ms] for at in shown.values()), strict=True
    )
    rows, shades = range(len(shown)), [colours[name] for name in shown]
    plot.hlines(rows, low, high, shades, linewidth=1.2)
    plot.hlines(rows, first, third, shades, linewidth=9)
    plot.axvline(0, color=INK, linewidth=0.7)
    for row, at in enumerate(shown.values()):
        plot.text(1.02, row, f"n = {at.samples}", va="center", transform=plot.get_yaxis_transform(), fontsize=8)
    canvas.ticks(plot.xaxis, lambda share: f"{share * 100:+.3g}%" if abs(share) > 1e-9 else "0")
    plot.set_xlabel("distance from the variant's own median")
    return plot


def _apart(ascending: list[float]) -> list[float]:
    """Those whose labels do not overlap on a logarithmic axis."""
    step, kept = (ascending[-1] / ascending[0]) ** LABEL_SHARE, ascending[:1]
    for value in ascending[1:]:
        if value > step * kept[-1]:
            kept.append(value)
    return kept


def roofline(study: StudyResult) -> Axes | None:
    shown = {name: [(s, at) for s, at in v.sizes.items() if at.roofline] for name, v in study.in_rank_order()}
    shown = dict([(name, sizes) for name, sizes in shown.items() if sizes][:MAX_LINES])
    if not shown:
        return None
    plot, works = _line_axes(list(shown)), {size: shapes.work for size, shapes in study.shapes.items()}
    work = works[next(iter(shown.values()))[0][0]]
    bandwidth, peak = study.ceilings.get("bytes"), study.ceilings.get(work.precision)
    plot.set_xscale("log")
    if bandwidth and peak and all(each.flops and each.bytes for each in works.values()):
        x, kind = {size: (each.flops or 0) / (each.bytes or 1) for size, each in works.items()}, "flops"
        ends = [min(*x.values(), peak / bandwidth) / 4, peak / bandwidth, max(*x.values(), peak / bandwidth) * 4]
        plot.plot(ends, [ends[0] * bandwidth, peak, peak], color=INK, linewidth=1)
        plot.set_yscale("log")
        canvas.ticks(plot.xaxis, "{:g}".format, ends[2] / ends[0])
        plot.set_xlabel("FLOP per byte")
    else:  # with no arithmetic to speak of, the roof is flat
        kind = "bytes" if work.bytes else "flops"
        x = {size: getattr(each, kind) or 1 for size, each in works.items()}
        plot.axhline((bandwidth if work.bytes else peak) or 0, color=INK, linewidth=1)
        unit = "B" if work.bytes else "FLOP"
        marks = _apart(sorted(x.values()))
        plot.set_xticks(marks, [units.amount(amount, unit) for amount in marks])
        plot.minorticks_off()
        plot.set_xlabel("work in one run")
    lines = {
        n: _line(plot, study, n, [x[s] for s, _ in sizes], [at.rates.get(kind) for _, at in sizes])
        for n, sizes in shown.items()
    }
    _legend(plot, lines)
    if plot.get_yscale() == "linear":
        plot.set_ylim(bottom=0)
    span = plot.get_ylim()[1] / plot.get_ylim()[0] if plot.get_yscale() == "log" else None
    canvas.ticks(plot.yaxis, lambda rate: units.amount(rate, "B/s" if kind == "bytes" else "FLOP/s"), span)
    return plot


def sweep(study: StudyResult, name: str, variant: VariantResult) -> Axes:
    best = {size: min(p.sizes[size].median_ms for p in variant.points if size in p.sizes) for size in variant.sizes}
    relative = {p.label: {s: best[s] / at.median_ms for s, at in p.sizes.items() if s in best} for p in variant.points}
    order = sorted((label for label in relative if relative[label]), key=lambda label: -max(relative[label].values()))[
        :MAX_ROWS
    ]
    plot, lines = canvas.row_axes(order, right_in=1.0, most=36), {}
    for index, size in enumerate(best):
        rows = [row for row, label in enumerate(order) if size in relative[label]]
        style = {
            "marker": palette.MARKERS[index % len(palette.MARKERS)],
            "linestyle": "",
            "markersize": 6,
            "clip_on": False,
        }
        lines[size] = _line(
            plot,
            study,
            name,
            [relative[order[row]][size] for row in rows],
            rows,
            fillstyle="full" if index == len(best) - 1 else "none",
            **style,
        )
    _legend(plot, lines)
    canvas.ticks(plot.xaxis, lambda share: f"{share * 100:.4g}%")
    plot.set_xlabel("speed, as a share of the best point's")
    return plot


def series(study: StudyResult, metric: str, curves: dict[str, list[float]]) -> Axes:
    plot = _line_axes(list(curves))
    lines = {
        n: _line(plot, study, n, range(1, len(v) + 1), v, markevery=max(1, len(v) // 12)) for n, v in curves.items()
    }
    _legend(plot, lines)
    plot.xaxis.get_major_locator().set_params(integer=True)  # type: ignore[call-arg]
    canvas.ticks(plot.yaxis, "{:,.5g}".format)
    plot.set_xlabel(f"{canvas.label(metric)}, in the order printed")
    return plot


def _plots(study: StudyResult) -> Iterator[tuple[str, str, str, Axes | None]]:
    size = words.headline_size(study)
    at = f" at {size}" if len(study.sizes) > 1 else ""
    yield "speedup", "Speedup", "Whiskers are 95% intervals.", speedups(study)
    medians = {name: {s: each.median_ms for s, each in v.sizes.items()} for name, v in study.in_rank_order()}
    yield "sizes", "Time against size", "Medians, on a logarithmic axis.", time_by_size(study, medians)
    host_times = words.end_to_end_ms(study)
    yield "crossover", "End to end against size", "Where the CPU and the GPU cross.", time_by_size(study, host_times)
    yield "spread", f"Spread of the samples{at}", "Bars hold half of the samples, and lines 90%.", spread(study)
    yield "roofline", "Roofline", "The unmarked line is what this GPU was measured to do at best.", roofline(study)
    yield (
        "split",
        f"Kernels, copies and idle GPU{at}",
        "One run under nsys. Overlap is counted once.",
        split_chart(study, _at(study, size, MAX_ROWS)),
    )
    for index, gap in enumerate([*study.gaps[:1], *words.missed(study)[:2]]):
        title = f"Where {gap.slower} loses to {gap.faster}"
        yield (
            f"gap{index}",
            title,
            f"The bars sum to the difference of {units.ns(gap.difference_ns)}.",
            gap_chart(study, gap),
        )
    for index, name in enumerate(filter(None, (study.selected, study.rival))):
        yield f"timeline{index}", f"One iteration of {name}", timeline_caption(study, name), timeline_chart(study, name)
    for index, (name, variant) in enumerate(item for item in study.in_rank_order() if item[1].search):
        caption = f"Each point's time at {searches.size_of(variant)}, and the best so far. {searches.summary(variant)}"
        yield f"search{index}", f"Search of {name}", caption, searches.chart(study, name)
    grids = [(n, v) for n, v in study.in_rank_order() if v.sizes and not v.search]
    swept = [(n, v) for n, v in grids if sum(bool(p.sizes) for p in v.points) >= MIN_SWEEP_POINTS]
    for index, (name, variant) in enumerate(swept[:MAX_SWEEPS]):
        yield (
            f"sweep{index}",
            f"Sweep of {name}",
            "The best point is chosen for each size.",
            sweep(study, name, variant),
        )
    printed = _at(study, size, MAX_LINES)
    metrics = dict.fromkeys(
        metric for each in printed.values() for metric, values in each.metrics.items() if len(values) > 1
    )
    for index, metric in enumerate(list(metrics)[:MAX_SERIES]):
        curves = {name: each.metrics[metric] for name, each in printed.items() if metric in each.metrics}
        yield (
            f"series{index}",
            f"{metric}{at}",
            "As printed by each variant's median run.",
            series(study, metric, curves),
        )


def draw(title: str, study: StudyResult) -> list[Chart]:
    with canvas.styled():
        return [
            Chart(name, heading, caption, canvas.to_svg(plot, anchor(title, name)))
            for name, heading, caption, plot in _plots(study)
            if plot
        ]
