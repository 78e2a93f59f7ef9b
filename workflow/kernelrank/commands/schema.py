"""`kernelrank schema`: the JSON Schema of variants.yaml."""

import argparse

from kernelrank.kinds import json_schema
from kernelrank.support import serial


def add_arguments(parser: argparse.ArgumentParser) -> None:
    """It has none."""


def run(options: argparse.Namespace) -> int:
    print(serial.dumps(json_schema(), indent=1))
    return 0
