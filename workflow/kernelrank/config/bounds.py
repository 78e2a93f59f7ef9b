"""The text of a target, such as ">= 1.5×", "1.5 to 2" or "< 500 µs"."""

import re

from kernelrank.config.expressions import ExpressionError, number
from kernelrank.config.model import Bound

PREFIXES = {"": 1.0, "k": 1e3, "m": 1e6, "g": 1e9, "t": 1e12, "p": 1e15}
RATIO = {"": 1.0, "x": 1.0, "×": 1.0, "%": 0.01}
MILLISECONDS = {"": 1.0, "ns": 1e-6, "us": 1e-3, "µs": 1e-3, "μs": 1e-3, "ms": 1.0, "s": 1e3}
BYTES = {f"{prefix}b": size for prefix, size in PREFIXES.items()} | {
    f"{prefix}ib": 1024.0**power for power, prefix in enumerate("kmgt", 1)
}
RATES = {"b/s": "bytes", "flop/s": "flops", "flops": "flops", "items/s": "items"}
THROUGHPUT = {prefix + rate: size for rate in RATES for prefix, size in PREFIXES.items()}
UNITS = {"speedup": RATIO, "roofline": RATIO, "time": MILLISECONDS, "memory": BYTES, "throughput": THROUGHPUT}
EXAMPLES = {"time": '"<= 500 us"', "memory": '"<= 2 GB"', "throughput": '">= 2000 GB/s"', "roofline": '">= 90%"'}

# What a bare number means. A program's metric could go either way, so it needs a sign.
MORE_IS_BETTER = ("speedup", "throughput", "roofline")
LESS_IS_BETTER = ("time", "memory", "error", "lines_of_code")
METRICS = MORE_IS_BETTER + LESS_IS_BETTER
# Of a model's variant, as a multiple of the saving that was measured.
PREDICTED_SAVING = "predicted_saving"

SIGNS = {">=": ">=", "≥": ">=", "=>": ">=", "<=": "<=", "≤": "<=", "=<": "<=", ">": ">", "<": "<"}
QUANTITY = r"([-+]?(?:\d[\d_]*(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+|\*\*\d+)?)\s*([^\d.,–-]*?)"
ONE_SIDED = re.compile(rf"({'|'.join(SIGNS)})?\s*{QUANTITY}")
BAND = re.compile(rf"{QUANTITY}\s*(?:to|\.\.|–|-)\s*{QUANTITY}")
MAX_LENGTH = 80


def parse_bound(text: str, metric: str, relative: bool) -> Bound:
    """With `relative`, the target is a ratio over another variant and takes no unit."""
    text = " ".join(text.split())
    example = '">= 1.5"' if relative else EXAMPLES.get(metric, '">= 1.5"')
    unreadable = ExpressionError(f'cannot read the bound {text[:MAX_LENGTH]!r}; write it like {example} or "1.5 to 2"')
    units = RATIO if relative else UNITS.get(metric, {"": 1.0, "%": 0.01})

    def amount(digits: str, unit: str) -> float:
        if _spelling(unit) not in units:
            raise unreadable
        return number(digits) * units[_spelling(unit)]

    if len(text) > MAX_LENGTH:
        raise unreadable
    if band := BAND.fullmatch(text):
        low, high = amount(band[1], band[2] or band[4]), amount(band[3], band[4])
        if low > high:
            raise ExpressionError(f"the band {text!r} is empty; put the smaller number first")
        return Bound(text, low, high, unit=_rate(band[4]))
    side = ONE_SIDED.fullmatch(text)
    if not side or (not side[1] and metric not in METRICS):
        raise unreadable
    sign = SIGNS[side[1]] if side[1] else ">=" if metric in MORE_IS_BETTER else "<="
    value = amount(side[2], side[3])
    least, most = (value, None) if sign[0] == ">" else (None, value)
    return Bound(f"{sign} {text[side.start(2) :]}", least, most, strict=len(sign) == 1, unit=_rate(side[3]))


def _spelling(unit: str) -> str:
    return unit.replace(" ", "").lower()


def _rate(unit: str) -> str | None:
    return next((kind for suffix, kind in RATES.items() if _spelling(unit).endswith(suffix)), None)
