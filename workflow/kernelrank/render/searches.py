"""A search on the page: its course, the params that matter, and its failures."""

import math
from collections import Counter

from matplotlib.axes import Axes

from kernelrank.analysis.search import effects
from kernelrank.formats.summary import StudyResult, VariantResult
from kernelrank.render import canvas, palette, words
from kernelrank.render.table import Cell, Row, Table, figure, whole_number, without_empty_columns
from kernelrank.support import units

MAX_FAILURES = 8
# Slower points than this many times the best would flatten the rest of the picture.
SHOWN_RANGE = 8


def size_of(variant: VariantResult) -> str:
    return next(reversed(variant.sizes), "")


def summary(variant: VariantResult) -> str:
    assert variant.search is not None
    search = variant.search
    failed = sum(bool(point.failure) for point in search.points)
    return (
        f"{len(search.points):,} of {search.allowed:,} points were tried"
        + f", of which {failed:,} failed" * bool(failed)
        + f", and {len(search.finalists)} went on to the full check and timing."
    )


def tables(variant: VariantResult) -> list[Table]:
    if not variant.search:
        return []

    def cells(effect: effects.Effect) -> list[Cell]:
        others = ", ".join(f"{value}: {cost - 1:+.0%}" for value, cost in effect.costs.items())
        lists = [Cell(", ".join(map(str, values))) for values in (effect.failing, effect.untried)]
        cost = figure(effect.typical_cost, lambda ratio: f"{ratio - 1:+.0%}")
        return [Cell(effect.param, style="code"), Cell(str(effect.best)), cost, Cell(others), *lists]

    size = size_of(variant)
    header = [
        "Param",
        "Best",
        "Typical cost of another",
        "Best time with each other value",
        "Always failed",
        "Never tried",
    ]
    note = f"{summary(variant)} These are the search's quick times at {size}. "
    note += "A value that it seldom tried may look worse than it is."
    params = Table(
        header, [Row(cells(each)) for each in effects.effects(variant.search, size)], "Which params matter", note
    )
    failed = [point for point in variant.search.points if point.failure]
    reasons = [(point.failure.status, point.failure.message) for point in failed if point.failure]
    rows = [
        Row(
            [
                figure(count, whole_number),
                Cell(status),
                Cell(words.settings(failed[reasons.index((status, text))].params), style="code"),
                Cell(text),
            ]
        )
        for (status, text), count in Counter(reasons).most_common(MAX_FAILURES)
    ]
    return [
        without_empty_columns(params),
        Table(["Points", "Status", "For example", "Why"], rows, "Failures in the search"),
    ]


def chart(study: StudyResult, name: str) -> Axes | None:
    variant = study.variants[name]
    assert variant.search is not None
    times, best = (read(variant.search, size_of(variant)) for read in (effects.times_ms, effects.best_so_far_ms))
    if not best or math.isinf(best[-1]):
        return None
    plot, colour, tries = canvas.axes(1.9, 0.75), palette.colours(study)[name], range(1, len(times) + 1)
    plot.plot(tries, times, ".", color=colour, alpha=0.4, markersize=5)
    plot.step(tries, best, where="post", color=colour, linewidth=1.6)
    top = min(max(filter(math.isfinite, times)), SHOWN_RANGE * best[-1])
    plot.set_yscale("log")
    plot.set_ylim(0.95 * best[-1], 1.05 * top)
    plot.grid(axis="y")
    canvas.ticks(plot.yaxis, units.ms, top / best[-1])
    plot.xaxis.get_major_locator().set_params(integer=True, nbins=5)  # type: ignore[call-arg]
    canvas.x_title(plot, "points tried")
    return plot
