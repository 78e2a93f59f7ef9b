"""The entry of a model's study, or of a site's, as that of a problem in torch."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from kernelrank.config.model import DEFAULT_SIZE, Subject
from kernelrank.config.place import Place, existing_file
from kernelrank.config.schema import StudyEntry
from kernelrank.config.variant import Dialect
from kernelrank.formats.sites import CAPTURED, Captured
from kernelrank.support import serial
from kernelrank.support.files import slug

# Gives the folder in which a subject's capture lies, or will lie.
Captures = Callable[[Subject], str]
NOT_CAPTURED = "its calls have not been captured yet. Run: snakemake --cores 1 report"
# A site's study gets these from the model.
FROM_THE_MODEL = ("problem", "model", "format", "arrays", "sizes", "check_sizes", "gradients", "calls")


@dataclass(frozen=True)
class Completed:
    entry: StudyEntry
    dialect: Dialect
    subject: Subject
    captured: Captured | None

    @property
    def broken(self) -> str:
        return self.captured.error if self.captured else NOT_CAPTURED * bool(self.subject.site)


def recording_of(name: str, entry: StudyEntry) -> str:
    return entry.recording or f"kernels/{slug(name)}/recording"


def needed(entries: dict[str, StudyEntry], names: list[str]) -> list[str]:
    """These studies, and those whose winners they apply."""
    applied = [each for name in names for variant in entries[name].variants.values() for each in variant.apply]
    return [name for name in entries if name in names or name in applied]


def completed(name: str, entries: dict[str, StudyEntry], captures: Captures, studies: Place) -> Completed | None:
    entry, place = entries[name], studies / name
    _check_applied(name, entries, place)
    if not (entry.model or entry.site):
        return None
    for key in (key for key in (FROM_THE_MODEL if entry.site else ("problem", "format")) if getattr(entry, key)):
        raise (place / key).error(f"a study with `{'site' if entry.site else 'model'}` has no {key!r}. Remove it.")
    models = [each for each in entries if entries[each].model]
    whole = (place / "site" / "study").require(entry.site.study, models, "model's study") if entry.site else name
    model = entries[whole]
    subject = Subject(
        name,
        existing_file(model.model or "", studies / whole / "model"),
        model.sizes or {DEFAULT_SIZE: dict[str, Any]()},
        tuple(model.gradients),
        model.depends,
        recording_of(name, entry),
        *((entry.site.at, whole) if entry.site else ()),
    )
    folder = captures(subject)
    captured = serial.load(path, Captured) if os.path.exists(path := os.path.join(folder, CAPTURED)) else None
    changes: dict[str, Any] = {"problem": subject.model, "arrays": "torch", "gradients": []}
    if not entry.site:
        dialect = Dialect(in_torch=True, model=subject.model, capture=folder, trained=subject.trained)
        return Completed(entry.model_copy(update=changes), dialect, subject, captured)
    captured = _lacking(entry, captured) if captured else None
    changes |= _of_site(entry, model, captured) if captured and captured.sizes else _without_sizes(entry)
    gradients, fixed = (tuple(captured.gradients), tuple(captured.fixed)) if captured else ((), ())
    dialect = Dialect(
        in_torch=True, gradients=gradients, model=subject.model, site=subject.site, capture=folder, fixed=fixed
    )
    return Completed(
        entry.model_copy(update=changes | {"depends": model.depends + entry.depends}), dialect, subject, captured
    )


def _check_applied(name: str, entries: dict[str, StudyEntry], place: Place) -> None:
    own = [each for each, entry in entries.items() if entry.site and entry.site.study == name]
    for variant_name, variant in entries[name].variants.items():
        at = place / "variants" / variant_name / "apply"
        if variant.apply and not (entries[name].model and own):
            raise at.error("only a model's study can apply winners, from studies with `site:` that name it")
        for study in variant.apply:
            at.require(study, own, "site's study")


def _lacking(entry: StudyEntry, captured: Captured) -> Captured:
    """A site's study that names a size which did not fit cannot be measured as it is written."""
    named = [entry.final, *(each.size for each in entry.targets)]
    named += [size for each in entry.variants.values() for size in each.sizes or ()]
    lost = [size for size in captured.unfit if size in (str(each).partition(" #")[0] for each in named)]
    return Captured(f"It names size {lost[0]}, which does not fit: {captured.unfit[lost[0]]}") if lost else captured


def _of_site(entry: StudyEntry, model: StudyEntry, captured: Captured) -> dict[str, Any]:
    """Weights are constant unless they are trained, so a variant may prepare them."""

    def weight(size: str) -> float:
        return model.calls.get(size, 0) if model.calls else 1

    calls = {
        name: sum(weight(each) * count for each, count in size.calls.items()) for name, size in captured.sizes.items()
    }
    constant = [name for name in captured.weights if name not in captured.gradients]
    return {
        "sizes": {name: size.values for name, size in captured.sizes.items()},
        "calls": {} if entry.final or not any(calls.values()) else calls,
        "prepared": constant if entry.prepared is None else entry.prepared,
    }


def _without_sizes(entry: StudyEntry) -> dict[str, Any]:
    """Nothing that names a size, or one of its numbers, can be understood yet."""
    variants = {name: each.model_copy(update={"sizes": None, "where": []}) for name, each in entry.variants.items()}
    return {"variants": variants, "targets": [], "final": None}
