"""The winners of a model's sites, as the last report has them."""

from pathlib import Path

from kernelrank.exporting.winners import by_size, is_stale
from kernelrank.formats.sites import Chosen
from kernelrank.formats.summary import StudyResult, load_summary
from kernelrank.kinds import load_studies
from kernelrank.store import layout
from kernelrank.support import serial
from kernelrank.support.errors import KernelrankError, unknown


def reported(name: str, config: str, summary: str | Path) -> list[Chosen]:
    """Of all the sites of a model's study, or of one site's study."""
    studies, results = load_studies(config), load_summary(summary).studies
    if name not in studies:
        raise KernelrankError(unknown("study", name, studies))
    sites = [
        each
        for each in studies.values()
        if each.subject and each.dialect.site and name in (each.name, each.subject.model_study)
    ]
    if not sites:
        raise KernelrankError(f"{name}: has no sites. Add one with `kernelrank sites {name} --add SITE`.")
    found = []
    for study in sites:
        path, result = layout.output("choose", layout.linked(layout.CHOICE_FOLDER, study.name)), results.get(study.name)
        if result is None or not path.exists():
            raise KernelrankError(f"{study.name}: has not been measured. Run: snakemake --cores 1 report")
        if result.origin == "recorded":
            raise KernelrankError(
                f"{study.name}: its winners are from a recording. Run the report on a GPU to apply them."
            )
        study = study if result.machine.gpu else study.without_gpu()
        for variant in (each for each in by_size(result).values() if is_stale(study, result, each)):
            raise KernelrankError(f"{study.name}: {variant} has changed since it was measured. Run the report again.")
        found.append(serial.load(path, Chosen))
        _require_right_in_model(study.name, results.get(result.site_of or ""))
    return [each for each in found if not each.error] or found


def _require_right_in_model(site: str, model: StudyResult | None) -> None:
    """A winner may be right by itself, and spoil the model."""
    tried = {name: each for name, each in (model.variants.items() if model else ()) if site in each.applied}
    spoilt = [name for name, each in tried.items() if each.status in ("wrong", "fragile")]
    if spoilt and not any(each.status == "ok" for each in tried.values()):
        raise KernelrankError(
            f"{site}: in the model, {spoilt[0]} is {tried[spoilt[0]].status}. {tried[spoilt[0]].message}"
        )
