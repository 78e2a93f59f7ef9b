"""`kernelrank export`: a study's winners as a package, and the selected variant's source with its params."""

import argparse
import os
import sys
from pathlib import Path

from kernelrank.commands.options import add_config, add_summary
from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.device import devices, machine
from kernelrank.engine import preloading
from kernelrank.exporting import defaults, forms, imports, package, winners
from kernelrank.formats.summary import StudyResult, load_summary
from kernelrank.kinds import load_studies
from kernelrank.store import layout
from kernelrank.support import code_text, files, serial
from kernelrank.support.errors import KernelrankError

# A variant with one of these at least runs.
ON_REQUEST = ("ok", "fragile", "wrong")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_config(parser)
    add_summary(parser)
    parser.add_argument("study", metavar="STUDY")
    parser.add_argument("--variant", help="this one at every size; default: the best at each")
    parser.add_argument("-o", "--output", type=Path, metavar="DIR", help="default: results/STUDY/export")


def run(options: argparse.Namespace) -> int:
    result = load_summary(options.summary).study(options.study)
    name, folder = options.variant or result.selected, options.output or layout.export_dir(options.study)
    if name is None:
        raise KernelrankError(f"{options.study}: no variant is selected, since none is both correct and timed")
    outcome, study = result.variant(name), load_studies(options.config, [options.study])[options.study]
    study = study.with_finalists({n: v.search for n, v in result.variants.items() if v.search and n in study.variants})
    study = study if result.machine.gpu else study.without_gpu()
    if study.dialect.model and not study.dialect.site:
        raise KernelrankError(f"{study.name}: is a model. Export one of its sites' studies, or use api.apply.")
    if outcome.status not in ON_REQUEST:
        raise KernelrankError(f"{study.name}: {name} is {outcome.status}, and only a variant that runs is exported")
    chosen, warning = winners.by_size(result), ""
    for each in [name] if options.variant else dict.fromkeys([name, *chosen.values()]):
        is_stale = winners.is_stale(study, result, each)
        if is_stale and not (options.variant and each in study.variants):
            raise KernelrankError(f"{study.name}: {each} has changed since it was measured. Run the report again.")
        if is_stale or outcome.status != "ok":
            fault = "has changed since it was measured" if is_stale else f"is {outcome.status}"
            warning = f"{each} {fault}. It is exported only because --variant asked for it."
    if options.variant:
        chosen = dict.fromkeys(outcome.sizes or study.variants[name].sizes, name)
    for each in (each for each in chosen.values() if study.dialect.site and _needs_the_model(study.variants[each])):
        raise KernelrankError(
            f"{study.name}: {each} needs the model's own code, which a package lacks. Use api.apply or --variant."
        )
    sources = _sources(study, result, name, folder)
    written = [*sources, *_package(study, result, chosen, folder, warning)]
    for path, content in sources.items():
        files.write(path, content)
    print(*written, sep="\n")
    if warning:
        print(f"kernelrank: {warning}", file=sys.stderr)
    return 0


def _needs_the_model(variant: Variant) -> bool:
    from kernelrank.models import apply

    return not variant.source or (variant.source.endswith(".py") and apply.asks_for_original(variant.source))


def _sources(study: Study, result: StudyResult, name: str, folder: Path) -> dict[Path, str | bytes]:
    """One variant's files, which import each other from the folder, and params.json."""
    variant, outcome = study.variants[name], result.variants[name]
    paths, best = variant.files(), {size: at.params for size, at in outcome.sizes.items()}
    if not paths and not variant.can_be_exported:
        raise KernelrankError(f"{study.name}: {name} has no source files to export")
    root = os.path.commonpath([os.path.dirname(os.path.abspath(path)) for path in paths] or ["."])
    targets = {path: folder / os.path.relpath(path, root) for path in paths}
    if any(target.resolve() == Path(path).resolve() for path, target in targets.items()):
        raise KernelrankError(
            f"{folder}: holds the variant's own source, which would be overwritten. Choose another folder."
        )
    heading = f"{name} of study {study.name}, with the params that won on {result.machine.gpu or result.machine.cpu}."
    texts: dict[Path, str | bytes] = {}
    for path, target in targets.items():
        if not path.endswith(code_text.SOURCE_SUFFIXES):
            texts[target] = files.read_bytes(path)
            continue
        text = files.read_text(path)
        if path.endswith(".py"):
            text = imports.rewritten(path, text, paths, [os.path.dirname(paths[0]), ""], imports.from_root(root))
        texts[target] = (
            defaults.with_params(path, text, variant, best, heading)
            if best and path in variant.entry_points()
            else text
        )
    texts.pop(folder / package.FACE, None)
    sizes = {
        size: {"size": result.sizes[size], "params": at.params, "tuned": at.tuned, "median_ms": at.median_ms}
        for size, at in outcome.sizes.items()
    }
    record = {"study": study.name, "variant": name, "gpu": result.machine.gpu, "entry": outcome.about.entry}
    return texts | {
        folder / "params.json": serial.dumps(record | {"sizes": sizes, "by_size": result.by_size}, indent=2)
    }


def _package(study: Study, result: StudyResult, chosen: dict[str, str], folder: Path, warning: str) -> list[Path]:
    package.clear(folder)
    if others := [name for name in chosen.values() if not study.variants[name].can_be_exported]:
        print(
            f"kernelrank: the folder is no package, since run() cannot call a variant like {others[0]}", file=sys.stderr
        )
        return []
    found = winners.winners(study, result, chosen, folder / package.BUILT)
    device = devices.named(preloading.device_of(study, bool(result.machine.gpu and machine.describe().gpu)))
    names = ", ".join(dict.fromkeys(chosen.values()))
    heading = f"{study.name}: {names}, as measured on {result.machine.gpu or result.machine.cpu}. {warning}".strip()
    return [package.write(study, forms.table(study, found, device), folder, heading, warning)]
