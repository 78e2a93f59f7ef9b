"""`kernelrank explain`: where the difference between two variants went."""

import argparse

from kernelrank.api import explain as explain_gap
from kernelrank.commands.options import add_summary
from kernelrank.render import terminal


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_summary(parser)
    for name in ("study", "first", "second"):
        parser.add_argument(name, metavar=name.upper())
    parser.add_argument("--size", help="default: the largest that both have")


def run(options: argparse.Namespace) -> int:
    print(
        terminal.gap(explain_gap(options.study, options.first, options.second, options.size, options.summary)).rstrip()
    )
    return 0
