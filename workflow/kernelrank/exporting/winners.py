"""Which code runs at each size."""

from collections.abc import Collection
from pathlib import Path

from kernelrank.config.model import Study
from kernelrank.dispatch.table import Choice, Winners
from kernelrank.engine import building
from kernelrank.formats.reads import Content
from kernelrank.formats.summary import StudyResult
from kernelrank.store import keys, layout, present


def is_stale(study: Study, result: StudyResult, name: str) -> bool:
    """Whether the variant, or a file that it read, has changed since it was measured."""
    if name not in study.variants or keys.variant_key(study, study.variants[name]) != result.variants[name].about.key:
        return True
    return not all(present.Present().has(*each) for each in files_read(study.name, name).items())


def files_read(study: str, variant: str) -> dict[str, Content]:
    reads = present.stored(layout.folder(layout.STORE_FOLDER, layout.CURRENT, study, variant))
    return reads.files if reads else {}


def by_size(result: StudyResult) -> dict[str, str]:
    """A summary from before there was `by_size` has the selected variant."""
    selected = result.variants[result.selected].sizes if result.selected else ()
    return {size: each.variant for size, each in result.by_size.items()} or dict.fromkeys(
        selected, result.selected or ""
    )


def winners(study: Study, result: StudyResult, chosen: dict[str, str], folder: Path) -> Winners:
    """`chosen` has a variant for each size. What needs compiling is built into `folder`."""
    choices = {}
    for size, name in chosen.items():
        variant, at = study.variants[name], result.variants[name].sizes.get(size)
        params = at.params if at else next(iter(variant.points_at(study.sizes[size]).values()))
        choices[size] = Choice(name, params, at.tuned if at else {}, is_movable=bool(at and at.graph_calls > 1))
    choices |= _at_check_sizes(study, result, choices)
    codes = {}
    for name in dict.fromkeys(chosen.values()):
        variant = study.variants[name]
        points = [each.params for each in choices.values() if each.variant == name]
        variant = variant.only([each for place, each in enumerate(points) if each not in points[:place]])
        site = building.site(study, variant, folder, result.machine.arch or "")
        if code := variant.exported(site, _inputs(result.variants[name].prepares, variant.prepared)):
            codes[name] = code
    for size, choice in choices.items():
        if choice.variant not in codes:
            choices[size] = Choice(compiled=study.variants[choice.variant or ""].is_compiled_reference)
    return Winners(choices, codes)


def _inputs(*names: Collection[str]) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for each in names for name in each))


def _at_check_sizes(study: Study, result: StudyResult, timed: dict[str, Choice]) -> dict[str, Choice]:
    """They were checked, and not timed. Each gets the choice of the smallest timed size that ran there."""
    found = {}
    for size, values in study.check_sizes.items():
        for choice in (timed[each] for each in study.by_size(list(timed))[::-1]):
            name = choice.variant or ""
            if size in result.variants[name].checked_sizes and study.variants[name].runs_at(choice.params, values):
                found[size] = choice
    return found
