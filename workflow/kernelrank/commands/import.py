"""`kernelrank import`: add problems in a public format to the configuration."""

import argparse
import os
import sys
import tempfile
from pathlib import Path
from typing import Any

from kernelrank.commands import init
from kernelrank.commands.options import add_config
from kernelrank.config import document, editing
from kernelrank.kinds import load_studies
from kernelrank.render.terminal import printable
from kernelrank.suites import finding
from kernelrank.support import files
from kernelrank.support.errors import KernelrankError

MAX_LISTED = 8


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("problem", type=Path, metavar="PROBLEM", help="a file, or a folder of problems")
    parser.add_argument("solutions", type=Path, nargs="*", metavar="SOLUTION", help="files or folders")
    parser.add_argument("--name", metavar="STUDY", help="of the study, or of a folder's suite")
    add_config(parser)


def run(options: argparse.Namespace) -> int:
    found, path = finding.find(options.problem, options.solutions, options.name), options.config
    before = files.read_bytes(path) if os.path.exists(path) else b""
    text, changes = _merged(path, files.decode(before), found.studies)
    if changes:
        _require_valid(path, text, list(changes))
        files.write(os.path.realpath(path), files.encode_like(text, before))
    init.add_workflow(Path())
    lines = [f"{name}: {', '.join(variants)}" for name, variants in changes.items()]
    lines[MAX_LISTED:] = [f"and {len(lines) - MAX_LISTED} more"] * (len(lines) > MAX_LISTED)
    ending = f"{path} has them now. Run: snakemake --cores 1 report"
    print(printable("\n".join([*lines, ending if changes else f"{path} has all of this already."])))
    for reason in found.refused:
        print(printable(f"Left out: {reason}"), file=sys.stderr)
    return 0


def _merged(path: str, text: str, studies: dict[str, dict[str, Any]]) -> tuple[str, dict[str, list[str]]]:
    """The new text, and the variants that it adds by study. A study that is there gets only the new solutions."""
    data = document.parse(path, text)[0]
    known = data["studies"] if isinstance(data, dict) and isinstance(data.get("studies"), dict) else {}
    new = {name: entry for name, entry in studies.items() if name not in known}
    changes = {name: list(entry["variants"]) for name, entry in new.items()}
    for name in studies.keys() & known.keys():
        old = known[name] if isinstance(known[name], dict) else {}
        if os.path.abspath(str(old.get("problem"))) != os.path.abspath(studies[name]["problem"]):
            raise KernelrankError(f"{path}: has a study {name!r} of another problem. Choose a name with --name.")
        variants = old["variants"] if isinstance(old.get("variants"), dict) else {}
        listed, more = [each.get("solution") for each in variants.values() if isinstance(each, dict)], dict[str, Any]()
        for variant, entry in studies[name]["variants"].items():
            if "solution" in entry and entry["solution"] not in listed:
                more[finding.unused(variant, [*variants, *more])] = entry
        if more:
            text, changes[name] = editing.added(path, text, ["studies", name, "variants"], more), list(more)
    return editing.added(path, text, ["studies"], new) if new else text, changes


def _require_valid(path: str, text: str, studies: list[str]) -> None:
    with tempfile.NamedTemporaryFile("w", encoding="utf-8", suffix=".yaml") as trial:
        trial.write(text)
        trial.flush()
        try:
            load_studies(trial.name, studies)
        except KernelrankError as error:
            raise KernelrankError(f"Nothing was imported: {str(error).replace(trial.name, path)}") from None
