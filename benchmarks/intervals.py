"""Whether a 95% interval holds from run to run: fresh runs of `kernelrank try`, against the median of them all.

python benchmarks/intervals.py [RUNS], on a GPU
"""

import json
import statistics
import subprocess
import sys
from collections import defaultdict
from concurrent.futures import ThreadPoolExecutor
from typing import Any

TRIED = {
    "embedding": ["warp_bands", "row_bands", "coalesced_1d", "strided_2d"],
    "softmax": ["v1_baseline", "v4_optimized"],
    "layernorm": ["partial_sums", "atomics"],
}
RUNS = 8


def tried(study: str) -> list[dict[str, Any]]:
    """The studies start side by side, and take the card in turn."""
    command = [sys.executable, "-m", "kernelrank", "try", study, *TRIED[study], "--json"]
    runs = [subprocess.check_output(command, text=True) for _ in range(int(sys.argv[1]) if sys.argv[1:] else RUNS)]
    print(*runs, sep="", end="", file=sys.stderr)
    return [json.loads(run) for run in runs]


def main() -> None:
    figures: dict[str, dict[str, list[Any]]] = defaultdict(lambda: defaultdict(list))
    with ThreadPoolExecutor() as pool:
        for run in (run for runs in pool.map(tried, TRIED) for run in runs):
            for name in run["tried"]:
                key, variant = f"{run['study']} {name}", run["variants"][name]
                figures["Speedup on the Final"][key].append((variant["speedup"], variant["speedup_interval"]))
                figures["Final time"][key].append((variant["final_ms"], variant["final_interval_ms"]))
                for size, at in variant["sizes"].items():
                    figures["Speedup at a size"][f"{key} {size}"].append((at["speedup"], at["speedup_interval"]))
    print("| Interval of | Intervals | Hold the median of all runs | Median width |\n| --- | ---: | ---: | ---: |")
    for kind, series in figures.items():
        held, widths = [], []
        for runs in series.values():
            centre = statistics.median(value for value, _ in runs)
            held += [low <= centre <= high for _, (low, high) in runs]
            widths += [(high - low) / value for value, (low, high) in runs]
        print(f"| {kind} | {len(held)} | {statistics.fmean(held):.0%} | {statistics.median(widths):.2%} |")


if __name__ == "__main__":
    main()
