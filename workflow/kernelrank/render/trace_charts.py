"""The pictures that come from traces."""

from matplotlib.axes import Axes
from matplotlib.colors import to_rgba
from matplotlib.patches import Patch

from kernelrank.analysis.gap_words import AGAINST
from kernelrank.analysis.traces.timeline import MAX_OPS
from kernelrank.formats.summary import Gap, SizeResult, StudyResult
from kernelrank.render import canvas, palette
from kernelrank.render.canvas import INK
from kernelrank.support import units
from kernelrank.support.cpp_names import short_name

# A variant's own colour, at these strengths.
OPACITY = {"kernels": 1.0, "copies": 0.5, "idle GPU": 0.16}
SPAN_OPACITY = {"kernel": 0.62, "copy": 0.3, "range": 0.25}
MAX_TRACKS = 10
# About this many characters fit across a timeline.
TIMELINE_CHARACTERS = 72


def split_chart(study: StudyResult, results: dict[str, SizeResult]) -> Axes | None:
    parts = {
        name: [sum(at.breakdown.kernels_ns.values()), at.breakdown.copy_ns, at.breakdown.idle_ns or 0.0]
        for name, at in results.items()
        if at.breakdown
    }
    if not parts:
        return None
    plot, colours = canvas.row_axes(list(parts), right_in=0.75, top_in=0.3), palette.colours(study)
    for row, (name, times) in enumerate(parts.items()):
        bars = [(sum(times[:index]) / sum(times), time / sum(times)) for index, time in enumerate(times)]
        plot.broken_barh(
            bars, (row - 0.33, 0.66), facecolors=[to_rgba(colours[name], alpha) for alpha in OPACITY.values()]
        )
        plot.text(1.02, row, units.ns(sum(times)), va="center", transform=plot.get_yaxis_transform())
    keys = [Patch(facecolor=INK, alpha=alpha * 0.8) for alpha in OPACITY.values()]
    plot.legend(keys, OPACITY, loc="lower left", bbox_to_anchor=(0, 1), ncols=3, borderaxespad=0, handlelength=1.2)
    plot.set_xlim(0, 1)
    canvas.ticks(plot.xaxis, "{:.0%}".format)
    plot.set_xlabel("share of the elapsed time")
    return plot


def gap_chart(study: StudyResult, gap: Gap) -> Axes | None:
    if len(gap.rows) < 2 or not any(row.difference_ns for row in gap.rows):
        return None
    plot, colours = (
        canvas.row_axes([row.name.partition(AGAINST)[0] for row in gap.rows], right_in=0.85, most=30),
        palette.colours(study),
    )
    differences = [row.difference_ns for row in gap.rows]
    plot.barh(
        range(len(differences)),
        differences,
        0.66,
        color=[colours[gap.slower if d > 0 else gap.faster] for d in differences],
    )
    for row, difference in enumerate(differences):
        plot.text(1.02, row, units.ns(difference, signed=True), va="center", transform=plot.get_yaxis_transform())
    plot.axvline(0, color=INK, linewidth=0.7)
    canvas.ticks(plot.xaxis, lambda ns: units.ns(ns) if ns else "0")
    plot.locator_params(axis="x", nbins=3)
    plot.set_xlabel(f"extra time of {canvas.label(gap.slower)}")
    return plot


def timeline_caption(study: StudyResult, name: str) -> str:
    profile = study.variants[name].profile
    shown = sum(span.kind != "range" for span in profile.timeline or []) if profile else 0
    cut = f"Only {shown} of its kernels and copies are drawn. " if shown >= MAX_OPS else ""
    return f"{cut}NVTX ranges are the host's; the streams are the GPU's."


def timeline_chart(study: StudyResult, name: str) -> Axes | None:
    profile = study.variants[name].profile
    if not profile or not profile.timeline:
        return None
    tracks = sorted({span.track for span in profile.timeline}, key=lambda track: (not track.startswith("NVTX"), track))[
        :MAX_TRACKS
    ]
    plot, colour = canvas.row_axes(tracks), palette.colours(study)[name]
    start, end = min(span.start_ns for span in profile.timeline), max(span.end_ns for span in profile.timeline)
    length = max(end - start, 1)
    for row, track in enumerate(tracks):
        spans = [span for span in profile.timeline if span.track == track]
        shades = [to_rgba(palette.BASELINE if s.kind == "range" else colour, SPAN_OPACITY[s.kind]) for s in spans]
        bars = [(span.start_ns - start, span.end_ns - span.start_ns) for span in spans]
        plot.broken_barh(
            bars, (row - 0.4, 0.8), facecolors=shades, edgecolors=[shade[:3] for shade in shades], linewidth=0.4
        )
        for span, (left, width) in zip(spans, bars, strict=True):
            if (room := int(TIMELINE_CHARACTERS * width / length)) >= 5:
                text = canvas.label(short_name(span.name) if span.kind == "kernel" else span.name, room)
                plot.text(left + width / 2, row, text, ha="center", va="center", fontsize=7.5)
    plot.set_xlim(0, length)
    canvas.ticks(plot.xaxis, lambda ns: units.ns(ns) if ns else "0")
    return plot
