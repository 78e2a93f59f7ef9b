"""`kernelrank init`: a small working project."""

import argparse
from pathlib import Path

from kernelrank.kinds import json_schema
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError

STARTER = Path(__file__).parent / "starter"
IGNORED = "/results/\n.snakemake/\n__pycache__/\n"


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("folder", type=Path, metavar="DIR")


def run(options: argparse.Namespace) -> int:
    create(options.folder)
    print(f"Created {options.folder}. In it, run: snakemake --cores 1 report")
    return 0


def create(folder: Path) -> None:
    """The folder may exist, and hold other files. None is ever overwritten."""
    contents: dict[Path, str] = {}
    for source, target in (
        (STARTER, folder),
        (files.packaged("profiles"), folder / "profiles"),
    ):
        paths = (path for path in sorted(source.rglob("*")) if path.is_file() and "__pycache__" not in path.parts)
        contents |= {target / path.relative_to(source): files.read_text(path) for path in paths}
    contents[folder / "config/variants.schema.json"] = serial.dumps(json_schema(), indent=1) + "\n"
    if folder.exists() and not folder.is_dir():
        raise KernelrankError(f"{folder}: is a file. Name a folder.")
    if clashes := [path for path in contents if path.exists()]:
        raise KernelrankError(f"{clashes[0]}: exists already, and nothing was written. Name a new folder.")
    if not (folder / ".gitignore").exists():
        contents[folder / ".gitignore"] = IGNORED
    for path, text in contents.items():
        files.write(path, text)


def add_workflow(folder: Path) -> None:
    """Let Snakemake run in a folder that has no Snakefile yet."""
    if not any((folder / name).exists() for name in ("Snakefile", "workflow/Snakefile")):
        files.write(folder / "Snakefile", files.read_text(STARTER / "Snakefile"))
        if not (profile := folder / "profiles/default/config.yaml").exists():
            files.write(profile, files.read_text(files.packaged("profiles") / "default/config.yaml"))
