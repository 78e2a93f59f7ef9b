"""Sizes that did not fit in memory, and what is left to rank on."""

import dataclasses
import re

from kernelrank.config.model import Study
from kernelrank.formats.profile import Measurements

RETRY = "With more memory free, run with `--config retry=true`."
# After the amounts, torch lists every process on the card and advises on its allocator.
TORCH_ADVICE = re.compile(r"GPU \d+ has a total capacity .*? of which (\S+ \S+) is free\..*?Management\s+\(http\S+\)")


def cause(text: str) -> str:
    brief = TORCH_ADVICE.sub(r"Only \1 was free.", text)
    return f"{brief.rstrip('.')}. {RETRY}"


def unfit(measured: Measurements, name: str) -> dict[str, str]:
    """By size, how the variant ran out of memory."""
    check = measured.checks.get(name)
    return measured.timing.unfit.get(name, {}) | (check.unfit if check else {})


def lost_sizes(study: Study, measured: Measurements) -> dict[str, str]:
    """Those at which nothing can be compared: the baseline does not fit, or no other variant that is right does."""
    lost = {}
    for size in (*study.sizes, *study.check_sizes):
        lacking = {name: text for name in study.variants if (text := unfit(measured, name).get(size))}
        timed = measured.timing.sizes[size].variants.keys() if size in measured.timing.sizes else set()
        if lacking and (study.baseline in lacking or not timed - lacking.keys() - {study.baseline}):
            lost[size] = lacking.get(study.baseline) or next(iter(lacking.values()))
    return lost


def fitted(study: Study, measured: Measurements) -> Study:
    """Its Final is over the sizes that fit. If none of its own does, it is the largest of the others."""
    lost = lost_sizes(study, measured)
    others = [size for size in study.by_size(list(study.sizes)) if size not in lost]
    final = [size for size in study.final_sizes if size not in lost] or others[-1:] or study.final_sizes
    return dataclasses.replace(study, final_sizes=final)


def about_study(study: Study, measured: Measurements) -> list[str]:
    """`study` is as it was configured."""
    final = fitted(study, measured).final_sizes
    moved = f", so the Final is at {', '.join(final)}" * (final != study.final_sizes)
    return [
        f"Size {size} does not fit in memory{moved * (size in study.final_sizes)}: {cause(text)}"
        for size, text in lost_sizes(study, measured).items()
    ]


def about_variant(study: Study, measured: Measurements, name: str) -> list[str]:
    lost = lost_sizes(study, measured)
    return [
        f"It runs out of memory at {size}{', so it has no Final' * (size in study.final_sizes)}: {cause(text)}"
        for size, text in unfit(measured, name).items()
        if size not in lost
    ]


def about_counters(measured: Measurements, name: str) -> list[str]:
    """A variant is counted alone, so it can fit then at a size that it loses when it is timed beside the others."""
    parts = measured.profiles[name].parts if name in measured.profiles else []
    counted = {part.size for part in parts if part.profile.counters}
    return [
        f"Its counters are not shown, since they are of {size}, which did not fit when it was timed."
        for size in unfit(measured, name)
        if size in counted
    ]
