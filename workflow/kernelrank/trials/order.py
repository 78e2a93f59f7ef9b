"""What one trial asks for."""

import dataclasses
from dataclasses import dataclass
from pathlib import Path

from kernelrank.config.model import Study
from kernelrank.formats.builds import Build
from kernelrank.formats.measurements import Check, Machine
from kernelrank.planning.jobs import VariantJob
from kernelrank.support.errors import KernelrankError


@dataclass(frozen=True)
class Order:
    study: Study  # with all its variants
    machine: Machine
    jobs: dict[str, tuple[Path, VariantJob]]  # of the variants on trial and their rivals
    on_trial: list[str]
    sizes: list[str]  # to be timed
    winners: dict[str, list[str]]  # a rival's points that won before, so that its sweep is not run again

    @property
    def narrowed(self) -> Study:
        """The study with only these variants and sizes, and no targets."""
        study, sizes = self.study, self.sizes
        variants = {
            name: dataclasses.replace(variant, sizes=[size for size in variant.sizes if size in sizes])
            for name, variant in study.variants.items()
            if name in self.jobs
        }
        return dataclasses.replace(
            study,
            variants=variants,
            sizes={size: study.sizes[size] for size in sizes},
            final_sizes=[size for size in study.final_sizes if size in sizes] or sizes,
            baseline=study.baseline if study.baseline in variants else next(iter(variants)),
            targets=[],
        )

    def to_time(self, builds: dict[str, Build], checks: dict[str, Check]) -> dict[str, Build]:
        labels = {
            name: [label for label in check.passing if label in self.winners.get(name, check.passing)]
            for name, check in checks.items()
        }
        return {name: builds[name].only(each) for name, each in labels.items() if each}


class CannotIsolateError(KernelrankError):
    """Variants cannot have processes of their own here, so a warm process would not survive them."""
