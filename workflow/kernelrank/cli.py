"""The `kernelrank` command. Each subcommand imports what it needs, because every Snakemake job starts here."""

import argparse
import math
import os
import sys
from collections.abc import Sequence
from pathlib import Path

import kernelrank
from kernelrank import layout, serial
from kernelrank.errors import KernelrankError

# 1 is a command's own "no": a regression, or a verdict that is no success.
ERROR_STATUS, INTERRUPTED_STATUS = 2, 130


def init(options: argparse.Namespace) -> int:
    from kernelrank.starter import create

    create(options.folder)
    print(f"Created {options.folder}. In it, run: snakemake --cores 1 report")
    return 0


def inspect(options: argparse.Namespace) -> int:
    from kernelrank.analysis.profiling import read_profile
    from kernelrank.render import terminal

    profile = read_profile(options.files, options.range, options.run)
    print(serial.dumps(profile, indent=1) if options.json else terminal.profile(profile).rstrip())
    return 0


def compare(options: argparse.Namespace) -> int:
    from kernelrank.analysis.compare import compare as compare_summaries
    from kernelrank.render import terminal
    from kernelrank.summary import load_summary

    result = compare_summaries(
        load_summary(options.old), load_summary(options.new), options.threshold / 100, options.speedups
    )
    print(serial.dumps(result, indent=1) if options.json else terminal.comparison(result).rstrip())
    return int(result.failed)


def verdict(options: argparse.Namespace) -> int:
    from kernelrank.render import terminal
    from kernelrank.summary import load_summary

    studies = load_summary(options.summary).studies
    print(
        "\n".join(terminal.verdict(name, study) for name, study in studies.items()).rstrip()
        or "The summary has no study."
    )
    return int(not studies or any(study.verdict != "success" for study in studies.values()))


def explain(options: argparse.Namespace) -> int:
    from kernelrank.api import explain as explain_gap
    from kernelrank.render import terminal

    print(
        terminal.gap(explain_gap(options.study, options.first, options.second, options.size, options.summary)).rstrip()
    )
    return 0


def export(options: argparse.Namespace) -> int:
    from kernelrank.exporter import export as export_variant

    for path in export_variant(options.config, options.summary, options.study, options.variant, options.output):
        print(path)
    return 0


def render(options: argparse.Namespace) -> int:
    from kernelrank.render.pages import write_pages
    from kernelrank.summary import combine, load_summary

    if any((options.output / layout.SUMMARY.name).resolve() == path.resolve() for path in options.summaries):
        raise KernelrankError(
            f"{options.output}: holds one of the summaries, which would be overwritten. Choose another folder."
        )
    write_pages(combine([load_summary(path) for path in options.summaries]), options.output)
    print(f"Report: {options.output / layout.REPORT.name}")
    return 0


def record(options: argparse.Namespace) -> int:
    from kernelrank import recorder, units
    from kernelrank.config.load import load_studies

    for study in recorder.recordable(load_studies(options.config, options.studies), named=bool(options.studies)):
        print(f"{study.name}: {units.amount(recorder.record(study), 'B')} in {study.recording}")
    return 0


def doctor(options: argparse.Namespace) -> int:
    from kernelrank.doctor import examine

    diagnoses = examine(options.config)
    for diagnosis in diagnoses:
        print(f"{diagnosis.state:<8}{diagnosis.subject:<19}{diagnosis.detail}")
    return int(any(diagnosis.state == "broken" for diagnosis in diagnoses))


def schema(_: argparse.Namespace) -> int:
    from kernelrank.config.schema import json_schema

    print(serial.dumps(json_schema(), indent=1))
    return 0


def stage(options: argparse.Namespace) -> int:
    from kernelrank import processes, stages

    processes.end_with_parent()
    stages.run(options.name, options.file.parent)
    return 0


def _percentage(text: str) -> float:
    try:
        if 0 <= (value := float(text.removesuffix("%"))) < math.inf:
            return value
    except ValueError:
        pass
    raise argparse.ArgumentTypeError(f"{text!r} is no percentage of 0 or more")


def parser() -> argparse.ArgumentParser:
    root = argparse.ArgumentParser(prog="kernelrank", description="The main job is `snakemake --cores 1 report`.")
    root.add_argument("--version", action="version", version=f"kernelrank {kernelrank.__version__}")
    commands = root.add_subparsers(metavar="COMMAND", required=True)

    def command(run: object, text: str, config: bool = False, summary: bool = False) -> argparse.ArgumentParser:
        sub = commands.add_parser(getattr(run, "__name__", ""), help=text, description=text)
        sub.set_defaults(handler=run)
        if config:
            sub.add_argument("--config", default=layout.CONFIG, metavar="FILE", help="default: %(default)s")
        if summary:
            sub.add_argument(
                "--summary", type=Path, default=layout.SUMMARY, metavar="FILE", help="default: %(default)s"
            )
        return sub

    command(init, "create a small working project").add_argument("folder", type=Path, metavar="DIR")
    sub = command(inspect, "print the tables and findings of an nsys trace")
    sub.add_argument(
        "files", nargs="+", type=Path, metavar="FILE", help=".nsys-rep, .sqlite, or CSV or text from nsys stats"
    )
    sub.add_argument("--range", metavar="NAME", help="only the work launched inside this NVTX range")
    sub.add_argument("--run", type=int, metavar="N", help="which run, where a text holds several")
    sub.add_argument("--json", action="store_true")
    sub = command(compare, "exit with 1 if a variant has become slower or has broken")
    sub.add_argument("old", type=Path, metavar="OLD.json")
    sub.add_argument("new", type=Path, metavar="NEW.json")
    sub.add_argument("--threshold", type=_percentage, default=5.0, metavar="PERCENT", help="default: %(default)g")
    sub.add_argument("--speedups", action="store_true", help="compare speedups over the baseline, across GPUs or sizes")
    sub.add_argument("--json", action="store_true")
    sub = command(verdict, "print the verdict tables; exit with 1 unless all are a success")
    sub.add_argument("summary", nargs="?", type=Path, default=layout.SUMMARY, metavar="SUMMARY")
    sub = command(explain, "show where the difference between two variants went", summary=True)
    for name in ("study", "first", "second"):
        sub.add_argument(name, metavar=name.upper())
    sub.add_argument("--size", help="default: the largest that both have")
    sub = command(export, "write out the selected variant's source with its winning params", config=True, summary=True)
    sub.add_argument("study", metavar="STUDY")
    sub.add_argument("--variant", help="default: the selected one")
    sub.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: results/STUDY/export")
    sub = command(render, "write the pages for one summary, or for several side by side")
    sub.add_argument("summaries", nargs="+", type=Path, metavar="SUMMARY")
    sub.add_argument("-o", "--output", type=Path, required=True, metavar="DIR")
    command(record, "save the last run for machines with no GPU", config=True).add_argument(
        "studies", nargs="*", metavar="STUDY"
    )
    command(doctor, "say what this machine can do, and how to mend the rest", config=True)
    command(schema, "print the JSON Schema of variants.yaml")
    sub = commands.add_parser("stage")  # what the rules call; it has no help, and is no part of the interface
    sub.set_defaults(handler=stage)
    sub.add_argument("name")
    sub.add_argument("file", type=Path)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    options = parser().parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):  # µ and × must not be fatal in an ASCII locale
        sys.stdout.reconfigure(errors="replace")
    try:
        status: int = options.handler(options)
        sys.stdout.flush()
    except KernelrankError as error:
        print(f"kernelrank: {error}", file=sys.stderr)
        return ERROR_STATUS
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ERROR_STATUS
    except OSError as error:
        print(
            f"kernelrank: {': '.join(map(str, filter(None, (error.filename, error.strerror or error))))}",
            file=sys.stderr,
        )
        return ERROR_STATUS
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    return status
