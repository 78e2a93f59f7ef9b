"""A run against the least time that the card needs for its bytes and its arithmetic."""

from kernelrank.formats.measurements import Work
from kernelrank.support import units

# The ceilings are measurements too, good to a few percent.
CEILING_NOISE = 1.05
# L2 is two to three times as fast as memory, so no reuse explains more.
BEYOND_CACHES = 3.0
RATE_UNITS = {"bytes": "B/s", "flops": "FLOP/s", "items": "items/s"}


def amounts(work: Work) -> dict[str, float]:
    return {name: amount for name in RATE_UNITS if (amount := getattr(work, name))}


def floor(work: Work, ceilings: dict[str, float]) -> tuple[float, str] | None:
    """The least time in ms, and what sets it: "memory" or "compute"."""
    terms = [(work.bytes, ceilings.get("bytes"), "memory"), (work.flops, ceilings.get(work.precision), "compute")]
    if any(amount and not ceiling for amount, ceiling, _ in terms):
        return None
    return max(
        ((amount / ceiling * 1e3, bound) for amount, ceiling, bound in terms if amount and ceiling), default=None
    )


def warning(shares: dict[str, float]) -> str | None:
    """`shares` are of the roofline, by size."""
    size = max(shares, key=shares.__getitem__, default=None)
    if size is None or shares[size] < BEYOND_CACHES:
        return None
    return (
        f"At {size} it runs at {units.ratio(shares[size])} what this GPU can do. Either it skips work, "
        "such as by keeping a result from an earlier run, or work() overstates the work."
    )


def note(shares: dict[str, float], bound: str | None) -> str | None:
    sizes = [size for size, share in shares.items() if CEILING_NOISE < share < BEYOND_CACHES]
    if not sizes:
        return None
    cause = (
        "the cache serves part of its traffic" if bound == "memory" else "it needs less arithmetic than work() counts"
    )
    return f"It is above the roofline at {', '.join(sizes)}, which is possible where {cause}."
