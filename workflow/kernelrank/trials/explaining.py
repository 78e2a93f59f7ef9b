"""`try --why`: the profilers over a trial's variants, with counters whether or not the study asks for them."""

import dataclasses
import shutil
from pathlib import Path

from kernelrank.formats.measurements import Known, Timing
from kernelrank.formats.profile import Profiles
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob, write_job
from kernelrank.support import serial
from kernelrank.trials.carriers import run_stage

# Inside a variant's folder, so that the workflow never takes these counters for its own.
FOLDER = "why"


def profiles(folder: Path, job: VariantJob, timing: Timing) -> Profiles:
    name = job.variant.name
    if not job.variant.counters:
        variants = job.study.variants | {name: dataclasses.replace(job.variant, counters=True)}
        job = dataclasses.replace(job, study=dataclasses.replace(job.study, variants=variants))
        source, folder = folder, folder / FOLDER
        write_job(folder, job)
        for stage in layout.FOLLOWED:
            shutil.copyfile(layout.output(stage, source), layout.output(stage, folder))
        sweeps = {size: each.sweeps[name] for size, each in timing.sizes.items() if name in each.sweeps}
        serial.save(folder / layout.KNOWN, Known(sweeps))
    for stage in ("profile", "parse"):
        run_stage(stage, folder, job.parser)
    return serial.load(layout.output("parse", folder, job.parser), Profiles)
