"""Figures as SVG whose text stays text and whose ink follows the page's colour scheme."""

import io
import logging
import re
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any

import matplotlib
from matplotlib.axes import Axes
from matplotlib.backends.backend_svg import FigureCanvasSVG
from matplotlib.figure import Figure
from matplotlib.ticker import FuncFormatter, LogLocator, MaxNLocator, NullLocator

WIDTH_IN = 5.6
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
    "legend.fontsize": 8.5,
}
CHARACTER_IN, ROW_IN = 0.07, 0.25
MAX_LABEL = 26
MIN_PLOT_IN = 1.0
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


def axes(
    height_in: float, left_in: float, right_in: float = 0.25, top_in: float = 0.1, bottom_in: float = 0.45
) -> Axes:
    """Margins are worked out and not measured, since matplotlib's layout engines take most of a figure's time."""
    whole_in = height_in + top_in + bottom_in
    figure = Figure(figsize=(WIDTH_IN, whole_in))
    return figure.add_axes(
        (left_in / WIDTH_IN, bottom_in / whole_in, 1 - (left_in + right_in) / WIDTH_IN, height_in / whole_in)
    )


def row_axes(
    names: list[str], right_in: float = 0.25, top_in: float = 0.1, most: int = MAX_LABEL, least_in: float = 0.0
) -> Axes:
    """One row for each name, from the top."""
    texts = labels(names, most)
    left_in = min(0.2 + max(map(width_in, texts)), WIDTH_IN - right_in - MIN_PLOT_IN)
    plot = axes(max(ROW_IN * len(names) + 0.1, least_in), left_in, right_in, top_in)
    plot.set_yticks([])
    plot.set_ylim(len(names) - 0.4, -0.6)
    for row, text in enumerate(texts):
        plot.text(-0.015, row, text, ha="right", va="center", transform=plot.get_yaxis_transform())
    plot.grid(axis="x")
    return plot


def ticks(axis: Any, show: Callable[[float], str], log_span: float | None = None) -> None:
    """`log_span` is the ratio of the ends of a logarithmic axis."""
    if log_span is None or log_span < 4:
        narrow = axis.axis_name == "x" and axis.axes.get_position().width * WIDTH_IN < 2.6
        axis.set_major_locator(MaxNLocator(3 if narrow else 5, steps=(1, 2, 2.5, 5, 10)))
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
        text = re.sub(r'( id="|href="#|url\(#)', rf"\1{prefix}", text).replace("'DejaVu Sans'", "system-ui, sans-serif")
        return re.sub(r"(\.\d\d)\d+", r"\1", " ".join(text.split()))

    svg = re.sub(r"<defs>\s*<style.*?</defs>", "", svg[svg.index("<svg") :], count=1, flags=re.DOTALL)
    return re.sub(r">\s*\n\s*<", "><", re.sub(r"<[^>]*>", tidy, svg))
