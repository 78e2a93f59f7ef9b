"""`kernelrank inspect`: the tables and findings of a trace, or of a report of Nsight Compute."""

import argparse
from pathlib import Path

from kernelrank.profilers.reading import read_profile
from kernelrank.render import terminal
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument(
        "files",
        nargs="+",
        type=Path,
        metavar="FILE",
        help=".nsys-rep, .sqlite, CSV or text from nsys stats, .ncu-rep, .ncu-repz, or torch's .json or .json.gz",
    )
    parser.add_argument("--range", metavar="NAME", help="only the work launched inside this range, module or operator")
    parser.add_argument("--run", type=int, metavar="N", help="which run, where a text holds several")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--html", type=Path, metavar="PAGE", help="also write it as a page")


def run(options: argparse.Namespace) -> int:
    profile = read_profile(options.files, options.range, options.run)
    if options.html:
        if options.html.resolve() in map(Path.resolve, options.files):
            raise KernelrankError(f"{options.html}: is the trace itself. Give --html another path.")
        from kernelrank.render.trace_page import trace_page  # which loads matplotlib and Jinja

        files.write(options.html, trace_page(profile, ", ".join(path.name for path in options.files)))
    if options.json:
        print(serial.for_terminal(serial.plain(profile) | {"short_names": profile.short_names()}, indent=1))
    else:
        print(terminal.profile(profile).rstrip())
    return 0
