"""Figures as SVG whose text stays text and whose ink follows the page's colour scheme."""

import io
import logging
import math
import re
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.artist import Artist
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

# All text is 9 pt. At this width that is 11 px on a phone, and 8 pt where two charts share the width of A4.
WIDTH_IN = 4.1
# Stands for the page's text colour until the SVG is written.
INK = "#010203"
STYLE = {
    "svg.fonttype": "none",
    "svg.hashsalt": "kernelrank",
    "font.size": 9,
    "font.family": "DejaVu Sans",
    "text.parse_math": False,
    "text.usetex": False,
    **dict.fromkeys(
        ("text.color", "axes.labelcolor", "axes.edgecolor", "xtick.color", "ytick.color", "grid.color"), INK
    ),
    **dict.fromkeys(("axes.spines.top", "axes.spines.right", "axes.spines.left", "legend.frameon"), False),
    **dict.fromkeys(("xtick.major.size", "ytick.major.size"), 0),
    "axes.facecolor": "none",
    "axes.linewidth": 0.5,
    "axes.axisbelow": True,
    "grid.alpha": 0.14,
    "figure.facecolor": "none",
    "xtick.major.pad": 6,
}
CHARACTER_IN, ROW_IN = 0.07, 0.25
MAX_LABEL = 22
MIN_PLOT_IN = 1.0
# The room that a label such as "250 µs" needs on a horizontal axis.
TICK_IN = 0.75
LEGEND_ROW_IN, LEGEND_KEY_IN = 0.18, 0.4
# More cannot be read; the tables have the rest.
MAX_ROWS = 24


def label(text: str, most: int = MAX_LABEL) -> str:
    text = "".join(character for character in text if character.isprintable())
    return text if len(text) <= most else text[: most - 1] + "…"


def labels(texts: list[str], most: int = MAX_LABEL) -> list[str]:
    """Shortened so that they still differ: cut at the end, else in the middle, else around where they part."""
    whole = [label(text, len(text)) for text in texts]
    shortened = [label(text, most) for text in whole]
    if len(set(shortened)) < len(set(whole)):
        head = (most - 1) // 3
        shortened = [text if len(text) <= most else f"{text[:head]}…{text[head + 1 - most :]}" for text in whole]
    if len(set(shortened)) < len(set(whole)):
        shortened = [_where_it_parts(text, whole, most) for text in whole]
    if len(set(shortened)) < len(set(whole)):
        shortened = [f"{label(text, most - 4)} #{index}" for index, text in enumerate(shortened, 1)]
    return shortened


def _where_it_parts(text: str, all_texts: list[str], most: int) -> str:
    others = (other for other in all_texts if other != text)
    shared = max(next(i for i in range(len(text) + 1) if text[i : i + 1] != other[i : i + 1]) for other in others)
    start = min(shared - most // 3, len(text) - most + 1)
    return label(text if start <= 1 else f"…{text[start:]}", most)


def width_in(text: str) -> float:
    """An estimate that errs on the wide side, since the browser chooses the font."""
    return CHARACTER_IN * sum(1.05 if c.islower() and c.isascii() else 1.25 if c.isascii() else 1.8 for c in text)


@contextmanager
def styled() -> Iterator[None]:
    """The browser draws the text, so a glyph that matplotlib's own font lacks is no loss."""
    logging.getLogger("matplotlib.font_manager").setLevel(logging.ERROR)
    with matplotlib.rc_context(STYLE), warnings.catch_warnings():  # type: ignore[arg-type]
        warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support")
        yield


def axes(height_in: float, left_in: float, right_in: float = 0.3, top_in: float = 0.1, bottom_in: float = 0.5) -> Axes:
    """Margins are worked out and not measured, since matplotlib's layout engines take most of a figure's time."""
    whole_in = height_in + top_in + bottom_in
    figure = Figure(figsize=(WIDTH_IN, whole_in))
    return figure.add_axes(
        (left_in / WIDTH_IN, bottom_in / whole_in, 1 - (left_in + right_in) / WIDTH_IN, height_in / whole_in)
    )


def _in_two(text: str) -> list[str]:
    """A long label as two lines, parted at the gap between words that is nearest to its middle."""
    if len(text) <= MAX_LABEL:
        return [text]
    gaps = re.finditer(" |(?<=[_<])", text)
    cuts = [gap.start() for gap in gaps if len(text) - gap.end() <= MAX_LABEL and gap.start() <= MAX_LABEL]
    cut = min(cuts, key=lambda cut: abs(2 * cut - len(text)), default=len(text) // 2)
    return [text[:cut], text[cut:].strip()]


def row_axes(names: list[str], values: Sequence[str] = (), legend: Sequence[str] = (), wrap: bool = False) -> Axes:
    """One row for each name, from the top. `values` stand in a column on the right, where no line crosses them."""
    texts = [_in_two(text) for text in labels(names, 2 * MAX_LABEL - 8 if wrap else MAX_LABEL)]
    right_in = 0.1 + max(map(width_in, values)) if values else 0.3
    widest_in = max(width_in(line) for lines in texts for line in lines)
    row_in = ROW_IN + 0.13 * (max(map(len, texts)) - 1)
    left_in = min(0.15 + widest_in, WIDTH_IN - right_in - MIN_PLOT_IN)
    plot = axes(row_in * len(names) + 0.1, left_in, right_in, 0.1 + legend_in(legend))
    plot.set_yticks([])
    plot.set_ylim(len(names) - 0.4, -0.6)
    for row, lines in enumerate(texts):
        plot.text(-0.03, row, "\n".join(lines), ha="right", va="center", transform=plot.get_yaxis_transform())
    for row, text in enumerate(values):
        plot.text(1.03, row, text, va="center", transform=plot.get_yaxis_transform())
    plot.grid(axis="x")
    return plot


def x_title(plot: Axes, text: str) -> None:
    """Under the axis, and moved left as far as it must be to stay inside the picture."""
    box, half_in = plot.get_position(), width_in(text) / 2
    middle = min((box.x0 + box.x1) / 2, 1 - half_in / WIDTH_IN)
    plot.set_xlabel(text, x=(middle - box.x0) / box.width)


def plot_width_in(plot: Axes) -> float:
    return float(plot.get_position().width * WIDTH_IN)


def _legend_columns(names: Sequence[str]) -> int:
    return max(int(WIDTH_IN / (LEGEND_KEY_IN + max(map(width_in, labels(list(names)))))), 1)


def legend_in(names: Sequence[str]) -> float:
    """The height to keep free above a plot for its legend."""
    return 0.1 + LEGEND_ROW_IN * math.ceil(len(names) / _legend_columns(names)) if names else 0.0


def legend(plot: Axes, keys: Mapping[str, Artist]) -> None:
    # The names are set afterwards, since matplotlib would drop one that begins with an underscore.
    spacing = {"handlelength": 1.4, "handletextpad": 0.5, "columnspacing": 1, "labelspacing": 0.4, "borderaxespad": 0}
    columns = _legend_columns(list(keys))
    drawn = plot.figure.legend(list(keys.values()), ["x"] * len(keys), loc="upper left", ncols=columns, **spacing)
    for text, name in zip(drawn.get_texts(), labels(list(keys)), strict=True):
        text.set_text(name)


def ticks(axis: Any, show: Callable[[float], str], log_span: float | None = None) -> None:
    """`log_span` is the ratio of the ends of a logarithmic axis."""
    if log_span is None or log_span < 4:
        steps = max(int(plot_width_in(axis.axes) / TICK_IN), 2) if axis.axis_name == "x" else 5
        axis.set_major_locator(MaxNLocator(steps, steps=(1, 2, 2.5, 5, 10), min_n_ticks=2))
    else:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if log_span < 120 else (1,), numticks=7))
    axis.set_minor_locator(NullLocator())
    axis.set_major_formatter(
        FuncFormatter(lambda value, _: re.sub(r"(\.\d*?)0+\b", r"\1", show(value)).replace(". ", " "))
    )


def to_svg(plot: Axes, prefix: str) -> str:
    """Ids get `prefix`, because all pictures share one page."""
    buffer = io.StringIO()
    canvas: Any = FigureCanvasSVG(plot.figure)  # type: ignore[arg-type]
    canvas.print_svg(buffer, metadata=dict.fromkeys(("Date", "Creator", "Format", "Type")))
    svg = buffer.getvalue()

    def tidy(tag: re.Match[str]) -> str:
        text = re.sub(r'^<g id="[^"]*"', "<g", tag[0]).replace(INK, "currentColor")
        text = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", text)
        text = re.sub(r"font-size: 9px; font-family: 'DejaVu Sans'; | transform=.rotate\(-0 [^)]*\).", "", text)
        return re.sub(r"(\.\d\d)\d+", r"\1", " ".join(text.split()))

    svg = re.sub(r"<defs>\s*<style.*?</defs>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    svg = re.sub(r">\s*\n\s*<", "><", re.sub(r"<[^>]*>", tidy, svg))
    return _joined(svg).replace("<svg ", '<svg font-size="9" font-family="system-ui, sans-serif" ', 1)


def _joined(svg: str) -> str:
    """Shapes in a row that look alike become one path, which makes a timeline a fraction of its size."""

    def one(run: re.Match[str]) -> str:
        outlines = "".join(re.findall(r'<path d="([^"]*)"', run[0]))
        return f'<path d="{outlines}"{run[1]}/>'

    svg = re.sub(r"<g>(<(?:path|use) [^>]*/>|<text [^>]*>[^<]*</text>)</g>", r"\1", svg)
    return re.sub(r'<path d="[^"]*"([^>]*)/>(?:<path d="[^"]*"\1/>)+', one, svg)
