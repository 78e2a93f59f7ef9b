"""The pictures that have a line, or a row of marks, for each variant or size."""

from typing import Any

from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from kernelrank.analysis import phrases
from kernelrank.formats.summary import StudyResult, VariantResult
from kernelrank.render import canvas, palette
from kernelrank.render.canvas import INK, MAX_ROWS
from kernelrank.support import units

MAX_LINES = 12
MAX_SWEEP_SIZES = 2 * len(palette.MARKERS)
# Below this share of the roof every line lies on the axis, and within this ratio all sizes fall on one spot.
VISIBLE_SHARE, DISTINCT = 0.15, 2.0


def _line_axes(names: list[str], left_in: float = 0.75, bottom_in: float = 0.5) -> Axes:
    plot = canvas.axes(1.9, left_in, top_in=0.1 + canvas.legend_in(names), bottom_in=bottom_in)
    plot.grid(axis="y")
    return plot


def _line(plot: Axes, study: StudyResult, name: str, x: Any, y: Any, **style: Any) -> Line2D:
    """The selected variant is drawn on top. Those that tie with it are broader, and so show from under it."""
    rank = study.variants[study.selected].rank if study.selected else None
    under = name != study.selected and rank is not None and study.variants[name].rank == rank
    shape = {"linewidth": 4, "markersize": 7.5, "alpha": 0.55} if under else {"linewidth": 1.4, "markersize": 4.5}
    style.setdefault("linestyle", "-" if study.variants[name].status == "ok" else ":")
    style = {"marker": palette.markers(study)[name], "zorder": 3 if name == study.selected else 2, **shape, **style}
    return plot.plot(x, y, color=palette.colours(study)[name], **style)[0]


def time_by_size(study: StudyResult, times: dict[str, dict[str, float]]) -> Axes | None:
    if len(study.sizes) < 2 or not times:
        return None
    order = list(study.sizes)
    names = canvas.labels(order)
    widest_in = max(map(canvas.width_in, names))
    upright = widest_in * len(names) > canvas.WIDTH_IN - 1 or widest_in > 0.8
    plot = _line_axes(list(times), bottom_in=0.2 + widest_in if upright else 0.3)
    plot.set_yscale("log")
    lines = {name: _line(plot, study, name, [*map(order.index, own)], [*own.values()]) for name, own in times.items()}
    canvas.legend(plot, lines)
    step = 1 + len(order) // 16
    plot.set_xticks(range(0, len(order), step), names[::step], rotation=90 if upright else 0)
    every = [time for own in times.values() for time in own.values()]
    canvas.ticks(plot.yaxis, units.ms, max(every) / min(every))
    return plot


def _apart(plot: Axes, marks: dict[float, str]) -> dict[float, str]:
    """Those whose labels do not touch on the plot's logarithmic axis."""
    share = (max(map(canvas.width_in, marks.values())) + 0.2) / canvas.plot_width_in(plot)
    step, kept = (max(marks) / min(marks)) ** (1.1 * share), [min(marks)]
    for value in sorted(marks):
        if value > step * kept[-1]:
            kept.append(value)
    return {value: marks[value] for value in kept}


def roofline(study: StudyResult, names: list[str]) -> Axes | None:
    """Against FLOP per byte where the sizes differ in that, else against their work, under a flat roof."""
    shown = {name: [(s, at) for s, at in study.variants[name].sizes.items() if at.roofline] for name in names}
    works = {size: study.shapes[size].work for sizes in shown.values() for size, _ in sizes}
    if len(works) < 2 or max(at.roofline or 0 for sizes in shown.values() for _, at in sizes) < VISIBLE_SHARE:
        return None
    last_size, last = next(iter(shown.values()))[-1]
    bandwidth, peak = study.ceilings.get("bytes"), study.ceilings.get(works[last_size].precision)
    x = {size: (each.flops or 0) / each.bytes if each.bytes else 0.0 for size, each in works.items()}
    sloped = bandwidth and peak and max(x.values()) > DISTINCT * min(x.values()) > 0
    kind = "flops" if sloped or last.bound == "compute" else "bytes"
    x = x if sloped else {size: getattr(each, kind) or 1 for size, each in works.items()}
    if max(x.values()) < DISTINCT * min(x.values()):
        return None
    plot = _line_axes(list(shown), left_in=1.0)
    plot.set_xscale("log")
    if sloped and bandwidth and peak:
        ends = [min(*x.values(), peak / bandwidth) / 4, peak / bandwidth, max(*x.values(), peak / bandwidth) * 4]
        plot.plot(ends, [ends[0] * bandwidth, peak, peak], color=INK, linewidth=1)
        plot.set_yscale("log")
        canvas.ticks(plot.xaxis, "{:g}".format, ends[2] / ends[0])
        canvas.x_title(plot, "FLOP per byte")
    else:
        plot.axhline((bandwidth if kind == "bytes" else peak) or 0, color=INK, linewidth=1)
        marks = _apart(plot, {work: units.amount(work, "B" if kind == "bytes" else "FLOP") for work in x.values()})
        plot.set_xticks(list(marks), list(marks.values()))
        plot.minorticks_off()
        canvas.x_title(plot, "work in one run")
    lines = {
        n: _line(plot, study, n, [x[s] for s, _ in sizes], [at.rates.get(kind) for _, at in sizes])
        for n, sizes in shown.items()
    }
    canvas.legend(plot, lines)
    if plot.get_yscale() == "linear":
        plot.set_ylim(bottom=0)
    span = plot.get_ylim()[1] / plot.get_ylim()[0] if plot.get_yscale() == "log" else None
    unit = "B/s" if kind == "bytes" else "FLOP/s"
    canvas.ticks(plot.yaxis, lambda rate: units.amount(rate, unit) if rate else "", span)
    return plot


def _varied(variant: VariantResult) -> list[str]:
    names = dict.fromkeys(name for point in variant.points for name in point.params)
    return [name for name in names if len({repr(point.params.get(name)) for point in variant.points}) > 1]


def sweep_caption(variant: VariantResult) -> str:
    timed = sum(bool(point.sizes) for point in variant.points)
    told = [f"Each row is one choice of {phrases.listed(_varied(variant))}. Each size uses its own best."]
    told += [f"The best {MAX_ROWS} of {timed} choices are shown."] * (timed > MAX_ROWS)
    told += [f"Only the {MAX_SWEEP_SIZES} largest sizes are shown."] * (len(variant.sizes) > MAX_SWEEP_SIZES)
    return " ".join(told)


def sweep(study: StudyResult, name: str, variant: VariantResult) -> Axes:
    best = {size: min(p.sizes[size].median_ms for p in variant.points if size in p.sizes) for size in variant.sizes}
    varied = _varied(variant)
    rows = [
        (", ".join(str(point.params.get(each, "–")) for each in varied), shares)
        for point in variant.points
        if (shares := {size: best[size] / at.median_ms for size, at in point.sizes.items() if size in best})
    ]
    rows = sorted(rows, key=lambda row: -max(row[1].values()))[:MAX_ROWS]
    sizes = list(best)[-MAX_SWEEP_SIZES:]
    plot = canvas.row_axes([text for text, _ in rows], legend=sizes, wrap=True)
    lines = {}
    for index, size in enumerate(sizes):
        present = {row: shares[size] for row, (_, shares) in enumerate(rows) if size in shares}
        lines[size] = plot.plot(
            list(present.values()),
            list(present),
            color=palette.colours(study)[name],
            marker=palette.MARKERS[index % len(palette.MARKERS)],
            fillstyle="full" if index == len(sizes) - 1 else "none" if index < len(palette.MARKERS) else "left",
            linestyle="",
            clip_on=False,
        )[0]
    canvas.legend(plot, lines)
    canvas.ticks(plot.xaxis, lambda share: f"{share * 100:.4g}%")
    canvas.x_title(plot, "speed, as a share of the best")
    return plot


def series(study: StudyResult, metric: str, curves: dict[str, list[float]]) -> Axes | None:
    if len({value for values in curves.values() for value in values}) < 2:
        return None
    plot = _line_axes(list(curves))
    lines = {
        n: _line(plot, study, n, range(1, len(v) + 1), v, markevery=max(1, len(v) // 12)) for n, v in curves.items()
    }
    canvas.legend(plot, lines)
    plot.xaxis.get_major_locator().set_params(integer=True, nbins=5)  # type: ignore[call-arg]
    canvas.ticks(plot.yaxis, "{:,.5g}".format)
    canvas.x_title(plot, f"{canvas.label(metric)}, in the order printed")
    return plot
