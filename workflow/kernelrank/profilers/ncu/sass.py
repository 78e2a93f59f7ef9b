"""A kernel's instructions: their classes, and which of them causes the wait that another is seen in."""

import re
from dataclasses import dataclass, field

CLASSES = {
    "tensor": r"[HIDBQO]G?MMA|UTC\w*MMA",
    "double": r"D(?:ADD|MUL|FMA|SETP|MNMX)|\w+\.\S*F64",
    "atomic": r"ATOM|REDG?\b",
    # HFMA2.MMA with a zero operand is how the compiler loads a constant.
    "half": r"H(?:FMA|MUL|ADD)2(?!\S* R\d+, -?RZ, RZ)",
    "multiply_add": r"FFMA",
    "narrow_load": r"LD[GS]?\.\S*[US]16",
    "global_load": r"LDG|LD\b",
    "shared_load": r"LDS",
    "barrier": r"BAR\b",
}
# The instructions that each of these stalls waits for.
AWAITED = {
    "long_scoreboard": re.compile(r"LD[GL]?\b|ATOMG?\b|TEX|TLD|SULD"),
    "short_scoreboard": re.compile(r"LDSM?\b|ATOMS|SHFL|MUFU|[FI]2[FI]\b"),
}
PREDICATE = re.compile(r"^@!?\w+\s+")
REGISTER = re.compile(r"\bR(\d+)(\.64)?")
# A loop that is unrolled further than this has its loads on the line of their uses, or near it.
LOOK_BACK = 600


@dataclass
class Instruction:
    text: str  # with no predicate
    place: tuple[str, int] | None
    counts: dict[str, int] = field(default_factory=dict)  # by metric
    stalls: dict[str, int] = field(default_factory=dict)


def plain(text: str) -> str:
    return PREDICATE.sub("", " ".join(text.split()))


def class_of(text: str) -> str | None:
    return next((name for name, pattern in CLASSES.items() if re.match(pattern, text)), None)


def blame_causes(code: list[Instruction]) -> None:
    """A sample lands on the instruction that waits. It is moved to the load or the barrier that is waited for."""
    for index, waiting in enumerate(code):
        for reason in waiting.stalls.keys() & {*AWAITED, "barrier"}:
            earlier = code[max(index - LOOK_BACK, 0) : index][::-1]
            if (cause := _cause(waiting, reason, earlier)) is not None:
                cause.stalls[reason] = cause.stalls.get(reason, 0) + waiting.stalls.pop(reason)


def _cause(waiting: Instruction, reason: str, earlier: list[Instruction]) -> Instruction | None:
    if reason == "barrier":
        return next((each for each in earlier if class_of(each.text) == "barrier"), None)
    used = {int(number) + high for number, wide in REGISTER.findall(waiting.text) for high in range(2 if wide else 1)}
    candidates = [each for each in earlier if AWAITED[reason].match(each.text)]
    return next((each for each in candidates if used & _written(each.text)), None)


def _written(text: str) -> set[int]:
    opcode, _, operands = text.partition(" ")
    first, bits = REGISTER.search(operands), re.search(r"\.(64|128|256)\b", opcode)
    return set(range(int(first[1]), int(first[1]) + (int(bits[1]) // 32 if bits else 1))) if first else set()
