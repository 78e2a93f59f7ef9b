"""A run against the least time that the card needs for its bytes and its arithmetic."""

from kernelrank.formats.measurements import Work
from kernelrank.support import units

# The ceilings are measurements too, good to a few percent.
CEILING_NOISE = 1.05
# Winograd's convolution saves a factor of 2.25 in arithmetic, and sparse tensor cores one of 2.
BEYOND_ALGORITHMS = 3.0
# How much faster than memory L2 may be where it was not measured. An RTX 4090's is 4.4 times as fast.
UNMEASURED_L2 = 5.0
# L1 serves a part of the traffic too.
BEYOND_L2 = 1.2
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


def most_share(bound: str | None, ceilings: dict[str, float]) -> float:
    """The share of the roofline that neither a cache nor a better algorithm explains."""
    if bound != "memory":
        return BEYOND_ALGORITHMS
    measured = "l2" in ceilings and "bytes" in ceilings
    return max(BEYOND_ALGORITHMS, BEYOND_L2 * ceilings["l2"] / ceilings["bytes"]) if measured else UNMEASURED_L2


def warning(shares: dict[str, float], most: float = UNMEASURED_L2) -> str | None:
    """`shares` are of the roofline, by size."""
    size = max(shares, key=shares.__getitem__, default=None)
    if size is None or shares[size] < most:
        return None
    return (
        f"At {size} it runs at {units.ratio(shares[size])} what this GPU can do. Either it skips work, "
        "such as by keeping a result from an earlier run, or work() overstates the work."
    )


def note(shares: dict[str, float], bound: str | None, most: float = UNMEASURED_L2) -> str | None:
    sizes = [size for size, share in shares.items() if CEILING_NOISE < share < most]
    if not sizes:
        return None
    cause = (
        "the cache serves part of its traffic" if bound == "memory" else "it needs less arithmetic than work() counts"
    )
    return f"It is above the roofline at {', '.join(sizes)}, which is possible where {cause}."
