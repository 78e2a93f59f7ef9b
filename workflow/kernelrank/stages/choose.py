"""The choose stage: a site's winners and what they should save, for the model's variants that apply them."""

from pathlib import Path

from kernelrank.config.model import STEADY, Study
from kernelrank.dispatch.table import Winners
from kernelrank.exporting import winners
from kernelrank.formats import sites
from kernelrank.formats.summary import SizeResult, StudyResult
from kernelrank.stages.jobs import StudyJob, read_job
from kernelrank.stages.judge import judged, measurements
from kernelrank.store import layout
from kernelrank.support import serial


def choose(folder: Path) -> None:
    """It needs no profile, so the model does not wait for the profilers."""
    job = read_job(folder, StudyJob)
    study = job.study.with_finalists(measurements(job).searches)
    serial.save(layout.output("choose", folder), chosen(study, judged(job, {}), folder))


def chosen(study: Study, result: StudyResult, folder: Path) -> sites.Chosen:
    names, place = winners.by_size(result), (study.name, study.dialect.site, study.dialect.capture)
    unfit = [name for name in names.values() if not study.variants[name].can_be_exported]
    if not names or unfit:
        error = f"a model cannot call a variant like {unfit[0]}" if unfit else "none of its variants is right and timed"
        return sites.Chosen(*place, Winners({}, {}), error=study.broken or error)
    captured = serial.load(Path(study.dialect.capture, sites.CAPTURED), sites.Captured)
    plain = [name for name, each in study.variants.items() if each.is_plain_reference and result.variants[name].sizes]
    gains: dict[str, float] = {}
    for size, name in names.items() if plain else ():
        old, new = result.variants[plain[0]].sizes.get(size), result.variants[name].sizes[size]
        for model_size, calls in captured.sizes[size].calls.items():
            gains[model_size] = gains.get(model_size, 0.0) + (calls * _gain_ms(old, new) if old else 0.0)
    return sites.Chosen(*place, winners.winners(study, result, names, folder), str(folder), gains)


def _gain_ms(old: SizeResult, new: SizeResult) -> float:
    if STEADY in old.clocks_ms and STEADY in new.clocks_ms:
        return old.clocks_ms[STEADY] - new.clocks_ms[STEADY]
    return old.median_ms - new.median_ms
