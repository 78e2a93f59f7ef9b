"""A variant keeps its colour and marker in every table and picture of its study."""

from kernelrank.formats.summary import StudyResult

# Okabe and Ito's palette, then three of Paul Tol's: all are safe for colour-blind readers, and show on dark and light.
COLOURS = ("#0072b2", "#e69f00", "#009e73", "#cc79a7", "#56b4e9", "#d55e00", "#999933", "#aa4499", "#44aa99", "#8877dd")
BASELINE = "#7f8790"
MARKERS = "osD^vPX"


def colours(study: StudyResult) -> dict[str, str]:
    others = [name for name in study.variants if name != study.baseline]
    return {study.baseline: BASELINE} | {name: COLOURS[index % len(COLOURS)] for index, name in enumerate(others)}


def markers(study: StudyResult) -> dict[str, str]:
    return {name: MARKERS[index % len(MARKERS)] for index, name in enumerate(study.variants)}
