"""Numbers as people read them: about three digits, in the unit that suits the value."""

import math

MISSING = "–"
TIME_UNITS = (("s", 1e9), ("ms", 1e6), ("µs", 1e3), ("ns", 1.0))
PREFIXES = (("P", 1e15), ("T", 1e12), ("G", 1e9), ("M", 1e6), ("k", 1e3), ("", 1.0))


def number(value: float) -> str:
    if value == 0 or not math.isfinite(value):
        return f"{value:g}"
    if abs(value) < 1e-3:
        return f"{value:.2g}"
    return f"{value:,.{max(0, 2 - math.floor(math.log10(abs(value))))}f}"


def _scale(value: float, units: tuple[tuple[str, float], ...]) -> tuple[str, float]:
    return next(((name, size) for name, size in units if abs(value) >= size), units[-1])


def time_unit(nanoseconds: float) -> tuple[str, float]:
    return _scale(nanoseconds, TIME_UNITS)


def ns(value: float | None, signed: bool = False) -> str:
    if value is None:
        return MISSING
    unit, size = time_unit(value)
    text = f"{abs(value):.0f}" if unit == "ns" else number(abs(value) / size)
    return f"{'−' if value < 0 else '+' if signed and value else ''}{text} {unit}"


def ms(value: float | None) -> str:
    return ns(None if value is None else value * 1e6)


def amount(value: float | None, unit: str) -> str:
    """`amount(2.5e9, "B/s")` is "2.50 GB/s"; a unit that is a word keeps apart from its prefix."""
    if value is None:
        return MISSING
    prefix, size = _scale(value, PREFIXES)
    digits = f"{value:.0f}" if size == 1 and value == int(value) else number(value / size)
    return f"{digits}{prefix} {unit}" if unit.startswith("items") else f"{digits} {prefix}{unit}"


def ratio(value: float | None) -> str:
    if value is None:
        return MISSING
    return f"{value:.2f}×" if 0.1 <= value < 10 else f"{number(value)}×"


def interval(bounds: tuple[float, float] | None) -> str:
    if bounds is None:
        return MISSING
    return "–".join(f"{bound:.3f}" if 0.1 <= bound < 10 else number(bound) for bound in bounds)


def percent(share: float | None) -> str:
    if share is None:
        return MISSING
    return (f"{share:.0%}" if abs(share) >= 0.1 else f"{share:z.1%}").replace("-", "−")


def spread(value: float, bounds: tuple[float, float] | None) -> str:
    """An interval by its farther end, since both ends of a tight one would read the same."""
    if bounds is None or not value:
        return MISSING
    share = max(abs(bound / value - 1) for bound in bounds)
    return f"±{share:.2%}" if share < 0.01 else f"±{percent(share)}"


def count(value: int, noun: str, plural: str = "") -> str:
    return f"{value:,} {noun if value == 1 else plural or noun + 's'}"
