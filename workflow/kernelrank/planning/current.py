"""A variant's last product and the files behind its result, for runs that do not go through every rule."""

import os
from pathlib import Path

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.formats.builds import Product
from kernelrank.planning import keys, layout
from kernelrank.planning.jobs import VariantJob
from kernelrank.planning.reuse import present
from kernelrank.support import serial


def last_product(study: Study, variant: Variant) -> Product:
    made = Path().glob(layout.folder(layout.OUTPUTS["make"], "*", study.name, variant.name))
    latest = max(made, key=os.path.getmtime, default=None)
    return serial.load(latest, Product) if latest and variant.always_made else Product()


def watched_paths(folder: Path, job: VariantJob) -> list[str]:
    """The user's files that the result in `folder` depends on, those that it missed and the folders that it listed.

    Before the variant has run there, these are only the files that its entry and its sources name.
    """
    paths = {path for variant in job.study.variants.values() for path in keys.named_files(job.study, variant)}
    for reads in present.of_variant(folder):
        looked_at = [*reads.listings, *(path for path in reads.exists if not os.path.isdir(path))]
        paths |= {*reads.files, *(path for path in looked_at if not os.path.isabs(path))}
    return sorted(paths)
