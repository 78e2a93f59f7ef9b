"""A study's pictures. Each function draws one, or returns None where the study has nothing for it."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from matplotlib.axes import Axes

from kernelrank.analysis import phrases
from kernelrank.formats.summary import SizeResult, StudyResult, VariantResult
from kernelrank.render import canvas, misses, palette, searches, words
from kernelrank.render.canvas import INK, MAX_ROWS
from kernelrank.render.line_charts import MAX_LINES, roofline, series, sweep, sweep_caption, time_by_size
from kernelrank.render.table import anchor
from kernelrank.render.trace_charts import gap_chart, split_chart, timeline_caption, timeline_chart
from kernelrank.support import units

MAX_SWEEPS, MAX_SERIES = 3, 4
MIN_SWEEP_POINTS = 3


@dataclass(frozen=True)
class Chart:
    name: str
    title: str
    caption: str
    svg: str


Plot = tuple[str, str, str, Axes | None]  # a chart before it is written: its name, title, caption and axes


def _chosen(study: StudyResult, has_data: Callable[[VariantResult], object], most: int) -> tuple[list[str], str]:
    """The variants for one chart, and what its caption must say of them."""
    names, left_out = words.excerpt(study, [name for name, each in study.in_rank_order() if has_data(each)], most)
    unsound = [f"{name} ({status})" for name in names if (status := study.variants[name].status) != "ok"]
    marked = f"Dotted, since not ranked: {phrases.listed(unsound, 3)}." if unsound else ""
    return names, f"{marked} {left_out}".strip()


def speedups(study: StudyResult, names: list[str]) -> Axes | None:
    shown = [study.variants[name] for name in names]
    if len(shown) < 2:
        return None
    over_baseline = all(variant.speedup for variant in shown)
    values = [(variant.speedup if over_baseline else variant.final_ms) or 0.0 for variant in shown]
    bounds = [variant.speedup_interval if over_baseline else variant.final_interval_ms for variant in shown]
    plot = canvas.row_axes(names, [(units.ratio if over_baseline else units.ms)(value) for value in values])
    colours, reach = palette.colours(study), 1.5 * max(values)
    for row, (name, value, interval) in enumerate(zip(names, values, bounds, strict=True)):
        hollow: dict[str, Any] = {"fill": False, "edgecolor": colours[name], "linestyle": ":", "linewidth": 1.4}
        plot.barh(row, value, 0.66, color=colours[name], **({} if study.variants[name].status == "ok" else hollow))
        if interval:
            plot.plot([interval[0], min(interval[1], reach)], [row, row], color=INK, marker="|", linewidth=1)
    if over_baseline:
        plot.axvline(1, color=INK, linewidth=0.7, linestyle=":")
    plot.set_xlim(0, 1.03 * min(reach, max([*values, *(interval[1] for interval in bounds if interval)])))
    canvas.ticks(plot.xaxis, "{:g}×".format if over_baseline else units.ms)
    canvas.x_title(plot, f"Final speedup over {canvas.label(study.baseline)}" if over_baseline else "Final time")
    return plot


def _distance(share: float) -> str:
    if abs(share) < 1e-9:
        return "0"
    return f"{share * 100:+.3g}%" if abs(share) < 1 else f"{share:+,.4g}×" if share < 1e3 else f"{share:+,.0f}×"


def spread(study: StudyResult, shown: dict[str, SizeResult]) -> Axes | None:
    if not shown:
        return None
    plot, colours = canvas.row_axes(list(shown), [f"n = {at.samples}" for at in shown.values()]), palette.colours(study)
    low, first, _, third, high = zip(
        *([q / at.median_ms - 1 for q in at.quantiles_ms] for at in shown.values()), strict=True
    )
    rows, shades = range(len(shown)), [colours[name] for name in shown]
    plot.hlines(rows, low, high, shades, linewidth=1.2)
    plot.hlines(rows, first, third, shades, linewidth=9)
    plot.axvline(0, color=INK, linewidth=0.7)
    canvas.ticks(plot.xaxis, _distance)
    canvas.x_title(plot, "distance from its own median")
    return plot


def _of_the_ranking(study: StudyResult) -> Iterator[Plot]:
    names, note = _chosen(study, lambda variant: variant.final_ms, MAX_ROWS)
    yield "speedup", "Speedup", f"Whiskers are 95% intervals. {note}", speedups(study, names)
    names, note = _chosen(study, lambda variant: variant.sizes, MAX_LINES)
    medians = {name: {size: at.median_ms for size, at in study.variants[name].sizes.items()} for name in names}
    yield "sizes", "Time against size", f"The ranking's medians. {note}", time_by_size(study, medians)
    if host_ms := words.end_to_end_ms(study):
        names, note = _chosen(study, lambda v: any("end_to_end" in at.clocks_ms for at in v.sizes.values()), MAX_LINES)
        caption = f"Host time, which shows from which size the GPU beats the CPU. {note}"
        yield "crossover", "End to end against size", caption, time_by_size(study, {n: host_ms[n] for n in names})
    names, note = _chosen(study, lambda variant: any(at.roofline for at in variant.sizes.values()), MAX_LINES)
    yield "roofline", "Roofline", f"The plain line is this GPU's measured limit. {note}", roofline(study, names)


def _at_one_size(study: StudyResult) -> Iterator[Plot]:
    size = words.headline_size(study)
    where = f" at size {size}" if len(study.sizes) > 1 else ""

    def results(has_data: Callable[[SizeResult], object], most: int) -> tuple[dict[str, SizeResult], str]:
        names, note = _chosen(study, lambda v: (at := v.sizes.get(size)) and at.rank and has_data(at), most)
        return {name: study.variants[name].sizes[size] for name in names}, note

    shown, note = results(lambda at: at.samples > 1 and at.quantiles_ms, MAX_ROWS)
    caption = f"Bars hold half of the n samples, and lines 90%. {note}"
    yield "spread", f"Spread of the samples{where}", caption, spread(study, shown)
    shown, note = results(lambda at: at.breakdown, MAX_ROWS)
    caption = f"One run under the profiler. Work that overlaps counts once. {note}"
    yield "split", f"Kernels, copies and idle GPU{where}", caption, split_chart(study, shown)
    shown, note = results(lambda at: at.metrics, MAX_LINES)
    metrics = dict.fromkeys(metric for at in shown.values() for metric, values in at.metrics.items() if len(values) > 1)
    for index, metric in enumerate(list(metrics)[:MAX_SERIES]):
        curves = {name: at.metrics[metric] for name, at in shown.items() if metric in at.metrics}
        caption = f"As each program printed it, in its run of median time. {note}"
        yield f"series{index}", f"{metric}{where}", caption, series(study, metric, curves)


def _of_traces(study: StudyResult) -> Iterator[Plot]:
    gaps = {(gap.slower, gap.faster): gap for gap in [*study.gaps[:1], *misses.losses(study)[:2]]}
    for index, gap in enumerate(gaps.values()):
        where = f" at size {gap.size}" if len(study.sizes) > 1 else ""
        caption = f"The bars sum to the difference{where}, {units.ns(gap.difference_ns)}."
        yield f"gap{index}", f"Where {gap.slower} loses to {gap.faster}", caption, gap_chart(study, gap)
    for index, name in enumerate(filter(None, (study.selected, study.rival))):
        yield f"timeline{index}", f"One run of {name}", timeline_caption(study, name), timeline_chart(study, name)


def _of_params(study: StudyResult) -> Iterator[Plot]:
    for index, (name, variant) in enumerate(item for item in study.in_rank_order() if item[1].search):
        caption = f"The time of each point, or choice of parameters, at size {searches.size_of(variant)}. "
        caption += f"The line is the best so far. {searches.summary(variant)}"
        yield f"search{index}", f"Search of {name}", caption, searches.chart(study, name)
    grids = [(n, v) for n, v in study.in_rank_order() if v.sizes and not v.search]
    swept = [(n, v) for n, v in grids if sum(bool(p.sizes) for p in v.points) >= MIN_SWEEP_POINTS]
    rest = phrases.listed([name for name, _ in swept[MAX_SWEEPS:]], 3)
    for index, (name, variant) in enumerate(swept[:MAX_SWEEPS]):
        more = f" For {rest}, see the tables under Variants." if rest and index == MAX_SWEEPS - 1 else ""
        yield f"sweep{index}", f"Sweep of {name}", sweep_caption(variant) + more, sweep(study, name, variant)


def draw(title: str, study: StudyResult) -> list[Chart]:
    with canvas.styled():
        return [
            Chart(name, heading, caption.strip(), canvas.to_svg(plot, anchor(title, name)))
            for plots in (_of_the_ranking, _at_one_size, _of_traces, _of_params)
            for name, heading, caption, plot in plots(study)
            if plot
        ]
