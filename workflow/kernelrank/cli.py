"""The `kernelrank` command."""

import argparse
import importlib
import os
import sys
from collections.abc import Container, Sequence

import kernelrank
from kernelrank.support.errors import KernelrankError, described

# 1 is a command's own "no": a regression, or a verdict that is no success.
ERROR_STATUS, INTERRUPTED_STATUS = 2, 130
# Each is a module of `kernelrank.commands`. One with no help is not listed.
COMMANDS = {
    "init": "create a small working project",
    "try": "build, check and time some variants beside the baseline, once or at every save",
    "sites": "list where a model's time goes, and add a study for any part of it",
    "import": "add problems of KernelBench, GPU MODE, SOL-ExecBench or flashinfer-bench",
    "inspect": "print the tables and findings of an nsys trace",
    "compare": "exit with 1 if a variant has become slower or has broken",
    "verdict": "print the verdict tables; exit with 1 unless all are a success",
    "explain": "show where the difference between two variants went",
    "export": "write a package that calls the best variant for each shape",
    "render": "write the pages for one summary, or for several side by side",
    "record": "save the last run for machines with no GPU",
    "doctor": "say what this machine can do, and how to mend the rest",
    "schema": "print the JSON Schema of variants.yaml",
    "stage": None,
}


def parser(only: Container[str] = COMMANDS) -> argparse.ArgumentParser:
    """Commands are imported only if they are wanted, since most of a short one's time is imports."""
    root = argparse.ArgumentParser(prog="kernelrank", description="The main job is `snakemake --cores 1 report`.")
    root.add_argument("--version", action="version", version=f"kernelrank {kernelrank.__version__}")
    commands = root.add_subparsers(metavar="COMMAND", required=True)
    for name, text in COMMANDS.items():
        sub = commands.add_parser(name, help=text, description=text) if text else commands.add_parser(name)
        if name in only:
            module = importlib.import_module(f"kernelrank.commands.{name}")
            module.add_arguments(sub)
            sub.set_defaults(handler=module.run)
    return root


def main(arguments: Sequence[str] | None = None) -> int:
    arguments = sys.argv[1:] if arguments is None else arguments
    options = parser(only=arguments[:1]).parse_args(arguments)
    if hasattr(sys.stdout, "reconfigure"):  # µ and × must not be fatal in an ASCII locale
        sys.stdout.reconfigure(errors="replace")
    try:
        status: int = options.handler(options)
        sys.stdout.flush()
    except BrokenPipeError:
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return ERROR_STATUS
    except (KernelrankError, OSError) as error:
        print(f"kernelrank: {described(error)}", file=sys.stderr)
        return ERROR_STATUS
    except KeyboardInterrupt:
        return INTERRUPTED_STATUS
    return status
