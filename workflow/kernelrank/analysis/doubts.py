"""Reasons to distrust a study, or the time of the variant that it selects."""

from kernelrank.analysis import roofline
from kernelrank.analysis.standings import Standings
from kernelrank.config.model import Study
from kernelrank.config.variant import ALL, PARAMETERS
from kernelrank.formats.measurements import Values
from kernelrank.formats.summary import VariantResult
from kernelrank.support import nesting, units
from kernelrank.support.errors import unknown

# Whole warps, and so most tiles, divide a multiple of this.
WARP = 32
# What is added to a length to make it awkward. Tensor cores need the rows of narrow types to begin on 16 bytes.
ODD, ALIGNED = 3, {"float8": 16, "int8": 16, "uint8": 16, "float16": 8, "bfloat16": 8}
NOT_AWKWARD = "No size is awkward, so a variant that mishandles a last, partial tile would pass."
# A kernel that touches memory at all takes longer than an empty one by more than this.
EMPTY_NOISE = 1.03
# A variant that has seen all its inputs beforehand could have its answer ready, and then wins by far more than this.
PREPARED_SPEEDUP = 10


def about_study(standings: Standings) -> list[str]:
    study = standings.study
    found = list(dict.fromkeys(doubt for check in standings.measured.checks.values() for doubt in check.doubts))
    if study.problem and not (study.dialect.format or study.subject) and not _has_awkward_size(study):
        smallest = study.sizes[study.by_size(list(study.sizes))[0]]
        longest = max(_lengths(smallest), default=WARP)
        specs = [spec for shapes in standings.shapes.values() for spec in shapes.inputs]
        awkward = longest + max([ODD, *(ALIGNED.get(spec.dtype.partition("_")[0], 0) for spec in specs)])
        awkward += 0 if _is_awkward(awkward) else awkward - longest
        odd = ", ".join(f"{name}: {awkward if value == longest else value}" for name, value in smallest.items())
        found.append(f"{NOT_AWKWARD} Add one, as in `check_sizes: [{{{odd}}}]`.")
    arrays = [spec.name for shapes in standings.shapes.values() for spec in (*shapes.inputs, *shapes.outputs)]
    known = [*nesting.roots(arrays), *(name for shapes in standings.shapes.values() for name in shapes.scalars)]
    prepared = [*(study.prepared or []), *(name for variant in study.variants.values() for name in variant.prepared)]
    fixed = [name for variant in study.variants.values() for name in variant.fixed if name not in (ALL, PARAMETERS)]
    return found + [
        f"`{key}`: {unknown('input', name, known)}"
        for key, names in (("prepared", prepared), ("fixed", fixed))
        for name in dict.fromkeys(names)
        if known and name not in known
    ]


def _is_awkward(length: int) -> bool:
    return bool(length % WARP and length & (length - 1))


def _is_length(value: object) -> bool:
    return type(value) is int and value > 1


def _lengths(size: Values) -> list[int]:
    return [int(value) for value in size.values() if _is_length(value)]


def _has_awkward_size(study: Study) -> bool:
    """A timed size counts by its longest side, since a few heads or channels are awkward in every size."""
    timed = [max(lengths) for size in study.sizes.values() if (lengths := _lengths(size))]
    checked = [length for size in study.check_sizes.values() for length in _lengths(size)]
    return not timed or any(map(_is_awkward, timed + checked))


def too_good(standings: Standings, name: str, result: VariantResult) -> str:
    """Why its time may not be that of the work; empty if there is no such reason."""
    for size in reversed(standings.study.by_size(standings.study.final_sizes)):
        at, timing = result.sizes[size], standings.measured.timing.sizes.get(size)
        gpu_ms = at.clocks_ms.get("cold") or at.clocks_ms.get("hot")
        if at.roofline and at.roofline >= roofline.most_share(at.bound, standings.measured.timing.ceilings):
            return f"at {size} it runs at {units.ratio(at.roofline)} what this GPU can do"
        if gpu_ms and timing and timing.empty_ms and gpu_ms <= EMPTY_NOISE * timing.empty_ms:
            return f"at {size} it takes {units.ms(gpu_ms)}, and an empty kernel takes {units.ms(timing.empty_ms)}"
    shapes = next(iter(standings.shapes.values()), None)
    inputs = {nesting.root(spec.name) for spec in shapes.inputs} if shapes else set()
    if inputs and inputs <= set(result.prepares) and (result.speedup or 0) >= PREPARED_SPEEDUP:
        return "it works on all its inputs outside its time, and may have its answer ready"
    return ""
