"""A study's pictures. Each function draws one, or returns None where the study has nothing for it."""

from collections.abc import Iterator
from dataclasses import dataclass

from matplotlib.axes import Axes

from kernelrank.formats.summary import SizeResult, StudyResult
from kernelrank.render import canvas, headlines, palette, searches, words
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


def _distance(share: float) -> str:
    if abs(share) < 1e-9:
        return "0"
    return f"{share * 100:+.3g}%" if abs(share) < 1 else f"{share:+,.4g}×" if share < 1e3 else f"{share:+,.0f}×"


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
    canvas.ticks(plot.xaxis, _distance)
    plot.set_xlabel("distance from the variant's own median")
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
    for index, gap in enumerate([*study.gaps[:1], *headlines.missed(study)[:2]]):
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
            sweep_caption(variant),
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
