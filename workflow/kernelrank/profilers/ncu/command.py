"""How Nsight Compute is run."""

import re
from collections.abc import Sequence
from pathlib import Path

from kernelrank.profilers.ncu import metrics

# Each launch is replayed about twenty times, so a variant with thousands of them is sampled from its start.
MAX_LAUNCHES = 400


def wrapper(ncu: str, report: Path, from_start: bool, points: int = 1, own: Sequence[str] = ()) -> list[str]:
    """The clocks are left as they are: other people may be using the card."""
    return [
        *(ncu, "--clock-control", "none", "--target-processes", "all"),
        *("--profile-from-start", "on" if from_start else "off", "--launch-count", str(MAX_LAUNCHES + 2 * points)),
        *("--section", "SourceCounters", "--import-source", "yes", "--apply-rules", "no"),
        *("--metrics", ",".join([*metrics.ASKED, *own]), "--force-overwrite", "--export", str(report)),
    ]


def refusal(text: str) -> str:
    """Why Nsight Compute gave no counters."""
    if "ERR_NVGPUCTRPERM" in text:
        return "the driver keeps them from this user. See https://developer.nvidia.com/ERR_NVGPUCTRPERM."
    complaint = re.search(r"^==(?:ERROR|WARNING)== (.+)", text, re.MULTILINE)
    return f"ncu says: {complaint[1]}" if complaint else "ncu profiled no kernel."


def refuses(text: str, metric: str) -> bool:
    """Whether it stopped at a metric that it does not know."""
    return any(metric in line.replace("\\", "") for line in text.splitlines() if line.startswith("==ERROR=="))
