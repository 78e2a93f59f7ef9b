"""`kernelrank sites`: where a model's time goes, and a study for any part of it."""

import argparse
import os
import re
import sys
from pathlib import Path
from typing import Any

import jinja2

from kernelrank.commands.options import add_config
from kernelrank.config import document, editing
from kernelrank.config.model import Study
from kernelrank.formats.sites import Captured
from kernelrank.render import terminal
from kernelrank.stages.capture import captured_studies
from kernelrank.store import layout
from kernelrank.suites.finding import unused
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError, unknown

FIRST_VARIANT = Path(__file__).with_name("site.py.jinja")
# As in Llama_RMS_Norm and GPT2_MLP, but not in ReLU.
WORD_BREAK = re.compile(r"(?<=[^_])(?=[A-Z][a-z])|(?:(?<=\w[a-z]{2})|(?<=\d))(?=[A-Z]{2})")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    parser.add_argument("study", metavar="STUDY")
    parser.add_argument("--size", help="default: all")
    parser.add_argument("--add", nargs="+", default=[], metavar="SITE", help="write a study for each of these")
    parser.add_argument("--json", action="store_true")


def run(options: argparse.Namespace) -> int:
    study, captured = _captured(options.config, options.study)
    if not study.subject or study.subject.site:
        raise KernelrankError(f"{study.name}: is no model's study, which has `model:` in place of `problem:`")
    if options.size not in (None, *study.sizes):
        raise KernelrankError(f"{study.name}: {unknown('size', options.size, study.sizes)}")
    if options.size in captured.unfit:
        raise KernelrankError(
            f"{study.name}: size {options.size} does not fit in memory: {captured.unfit[options.size]}"
        )
    for note in captured.notes:
        print(note, file=sys.stderr)
    for at in dict.fromkeys(options.add):
        print(_add(options.config, study, at), file=sys.stderr if options.json else sys.stdout, flush=True)
    steps = {size: step for size, step in captured.steps.items() if options.size in (None, size)}
    if options.json:
        size = next(iter(steps))
        print(serial.for_terminal({"size": size} | vars(steps[size]) | {"sizes": steps}))
    elif not options.add:
        print(terminal.steps(study.name, steps).rstrip())
    return 0


def _captured(config: str, name: str) -> tuple[Study, Captured]:
    study = captured_studies(config, name)[name]
    if study.broken:
        raise KernelrankError(f"{name}: {study.broken}")
    made = layout.output("capture", study.dialect.capture)
    return study, serial.load(made, Captured) if study.subject else Captured()


def _add(config: str, model: Study, at: str) -> str:
    """The site is captured from a copy of the configuration first, so that a mistake changes nothing."""
    before = files.read_bytes(config)
    text = files.decode(before)
    known = document.parse(config, text)[0]["studies"]
    site = {"study": model.name, "at": at}
    for name in (name for name, entry in known.items() if entry.get("site") == site):
        return f"{config} has {name} for {at} already."
    last = re.findall(r"[^\W\d]\w*", at)[-1:]
    word = WORD_BREAK.sub("_", "".join(last) or "site").lower().removeprefix(f"{model.name.lower()}_")
    name, folder = unused(f"{model.name}_{word}", list(known)), os.path.dirname(model.dialect.model)
    taken = [os.path.splitext(each)[0] for each in os.listdir(folder or ".")]
    source = os.path.join(folder, unused(f"{word}_first", taken) + ".py")
    rivals: dict[str, Any] = {"original": {"reference": "eager"}, "compiled": {"reference": "compiled", "peer": True}}
    trial = layout.CACHE / "sites.yaml"
    files.write(trial, editing.added(config, text, ["studies"], {name: {"site": site, "variants": rivals}}))
    captured = _captured(str(trial), name)[1]
    entry = {"site": site, "variants": rivals | {"first": {"source": source}}}
    text = editing.added(config, text, ["studies"], {name: entry})
    applying = unused(f"with_{word}", list(model.variants))
    own = {"reference": "eager"} | ({"graph": True} if model.variants[model.baseline].graph else {}) | {"apply": [name]}
    text = editing.added(config, text, ["studies", model.name, "variants"], {applying: own})
    files.write(source, _first_variant(at, captured))
    files.write(os.path.realpath(config), files.encode_like(text, before))
    return f"{name}: write your kernel in {source}. {model.name} runs with the winners as {applying}."


def _first_variant(at: str, captured: Captured) -> str:
    sizes = captured.sizes.values()
    names = list(dict.fromkeys(name for size in sizes for name in size.arguments))
    passed = [name for name in names if any(name in size.passed for size in sizes)]
    described = {
        name: " or ".join(dict.fromkeys(size.arguments[name] for size in sizes if name in size.arguments))
        for name in names
    }
    values = {
        "at": repr(at)[1:-1].replace('"', "'"),
        "passed": {name: described[name] for name in passed},
        "optional": [name for name in passed if not all(name in size.passed for size in sizes)],
        "others": {name: described[name] for name in names if name not in passed},
    }
    template = jinja2.Template(files.read_text(FIRST_VARIANT), keep_trailing_newline=True, trim_blocks=True)
    return str(template.render(values))
