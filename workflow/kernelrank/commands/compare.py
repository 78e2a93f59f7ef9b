"""`kernelrank compare`: two summaries, as a gate for CI."""

import argparse
import math
from pathlib import Path

from kernelrank.analysis.compare import compare as compare_summaries
from kernelrank.formats.summary import load_summary
from kernelrank.render import terminal
from kernelrank.support import serial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("old", type=Path, metavar="OLD.json")
    parser.add_argument("new", type=Path, metavar="NEW.json")
    parser.add_argument("--threshold", type=_percentage, default=5.0, metavar="PERCENT", help="default: %(default)g")
    parser.add_argument(
        "--speedups", action="store_true", help="compare speedups over the baseline, across GPUs or sizes"
    )
    parser.add_argument("--json", action="store_true")


def run(options: argparse.Namespace) -> int:
    result = compare_summaries(
        load_summary(options.old), load_summary(options.new), options.threshold / 100, options.speedups
    )
    print(serial.for_terminal(result, indent=1) if options.json else terminal.comparison(result).rstrip())
    return int(result.failed)


def _percentage(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix("%"))) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is no percentage of 0 or more")
