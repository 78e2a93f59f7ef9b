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
# A name that is cut to fewer characters says nothing.
MIN_CHARACTERS = 7
# Where one part has this share of the whole, a picture of the parts is a single bar.
ALL_OF_IT = 0.95


def split_chart(study: StudyResult, results: dict[str, SizeResult]) -> Axes | None:
    parts = {
        name: [sum(at.breakdown.kernels_ns.values()), at.breakdown.copy_ns, at.breakdown.idle_ns or 0.0]
        for name, at in results.items()
        if at.breakdown and (at.breakdown.busy_ns or at.breakdown.idle_ns)
    }
    if all(times[0] >= ALL_OF_IT * sum(times) for times in parts.values()):
        return None
    totals = [units.ns(sum(times)) for times in parts.values()]
    plot, colours = canvas.row_axes(list(parts), totals, legend=list(OPACITY)), palette.colours(study)
    for row, (name, times) in enumerate(parts.items()):
        bars = [(sum(times[:index]) / sum(times), time / sum(times)) for index, time in enumerate(times)]
        plot.broken_barh(
            bars, (row - 0.33, 0.66), facecolors=[to_rgba(colours[name], alpha) for alpha in OPACITY.values()]
        )
    canvas.legend(plot, {part: Patch(facecolor=INK, alpha=alpha * 0.8) for part, alpha in OPACITY.items()})
    plot.set_xlim(0, 1)
    canvas.ticks(plot.xaxis, "{:.0%}".format)
    canvas.x_title(plot, "share of the elapsed time")
    return plot


def gap_chart(study: StudyResult, gap: Gap) -> Axes | None:
    differences = [row.difference_ns for row in gap.rows]
    if max(map(abs, differences), default=0) >= ALL_OF_IT * sum(map(abs, differences)):
        return None
    names = ["the kernels that differ" if AGAINST in row.name else row.name for row in gap.rows]
    plot = canvas.row_axes(names, [units.ns(difference, signed=True) for difference in differences], wrap=True)
    colours = palette.colours(study)
    plot.barh(
        range(len(differences)),
        differences,
        0.66,
        color=[colours[gap.slower if d > 0 else gap.faster] for d in differences],
    )
    plot.axvline(0, color=INK, linewidth=0.7)
    canvas.ticks(plot.xaxis, lambda ns: units.ns(ns) if ns else "0")
    canvas.x_title(plot, f"extra time of {canvas.label(gap.slower)}")
    return plot


def timeline_caption(study: StudyResult, name: str) -> str:
    profile = study.variants[name].profile
    shown = sum(span.kind != "range" for span in profile.timeline or []) if profile else 0
    cut = f"Only {shown} of its kernels and copies are drawn. " if shown >= MAX_OPS else ""
    tracks = len({span.track for span in profile.timeline or []}) if profile else 0
    cut += f"{MAX_TRACKS} of its {tracks} rows are shown. " * (tracks > MAX_TRACKS)
    return f"{cut}NVTX rows show what the host does, and streams what the GPU does."


def timeline_chart(study: StudyResult, name: str) -> Axes | None:
    profile = study.variants[name].profile
    if not profile or not profile.timeline:
        return None
    tracks = sorted({span.track for span in profile.timeline}, key=lambda track: (not track.startswith("NVTX"), track))[
        :MAX_TRACKS
    ]
    start, end = min(span.start_ns for span in profile.timeline), max(span.end_ns for span in profile.timeline)
    length = max(end - start, 1)
    work_ns = [span.end_ns - span.start_ns for span in profile.timeline if span.kind != "range"]
    if len(work_ns) < 2 or max(work_ns) >= ALL_OF_IT * length:
        return None
    plot, colour = canvas.row_axes(tracks), palette.colours(study)[name]
    for row, track in enumerate(tracks):
        spans = [span for span in profile.timeline if span.track == track]
        shades = [to_rgba(palette.BASELINE if s.kind == "range" else colour, SPAN_OPACITY[s.kind]) for s in spans]
        bars = [(span.start_ns - start, span.end_ns - span.start_ns) for span in spans]
        plot.broken_barh(
            bars, (row - 0.4, 0.8), facecolors=shades, edgecolors=[shade[:3] for shade in shades], linewidth=0.4
        )
        for span, (left, width) in zip(spans, bars, strict=True):
            text = short_name(span.name) if span.kind == "kernel" else span.name
            room = int(len(text) * canvas.plot_width_in(plot) * width / length / (canvas.width_in(text) or 1)) - 1
            if room >= min(len(text), MIN_CHARACTERS):
                plot.text(left + width / 2, row, canvas.label(text, room), ha="center", va="center")
    plot.set_xlim(0, length)
    canvas.ticks(plot.xaxis, lambda ns: units.ns(ns) if ns else "0")
    return plot
