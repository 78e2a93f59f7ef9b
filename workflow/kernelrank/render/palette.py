"""A variant keeps its colour and marker in every table and picture of its study."""

import colorsys

from kernelrank.formats.summary import StudyResult

# Okabe and Ito's palette, then three of Paul Tol's: all are safe for colour-blind readers, and show on dark and light.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#aa4499", "#44aa99", "#8877dd")
BASELINE = "#7f8790"
GOLDEN_TURN = 0.381966
MARKERS = "osD^vPX"


def colours(study: StudyResult) -> dict[str, str]:
    others = [name for name in study.variants if name != study.baseline]
    return {study.baseline: BASELINE} | {name: _colour(index) for index, name in enumerate(others)}


def _colour(index: int) -> str:
    """After the palette, hues a golden angle apart, which never repeat."""
    if index < len(COLOURS):
        return COLOURS[index]
    channels = colorsys.hls_to_rgb(index * GOLDEN_TURN % 1, (0.38, 0.52, 0.66)[index % 3], 0.7)
    return "#" + "".join(f"{round(255 * channel):02x}" for channel in channels)


def markers(study: StudyResult) -> dict[str, str]:
    return {name: MARKERS[index % len(MARKERS)] for index, name in enumerate(study.variants)}
