"""The names of C++ functions, as people read them."""

import ctypes
import itertools
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator

from kernelrank.support import torch_names

# Operators that hold an angle bracket come first, so that they are not taken for one.
PUNCTUATION = re.compile(r'"(?:\\.|[^"\\])*"|<<|<=|->|[<>()\[\]{},]')
# Words that tell a reader nothing of how two kernels differ.
VAGUE = re.compile(r"T?\d+u?l?|const|void|operator|lambda|instance|unsigned|true|false")
MAX_MARK = 24


def demangle(symbol: str) -> str:
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_char_p
    readable = function(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    return readable.decode() if readable else symbol


def outermost(text: str) -> Iterator[tuple[int, str]]:
    """The commas and brackets that lie inside no other bracket, with their positions."""
    open_ones: list[str] = []
    for match in PUNCTUATION.finditer(text):
        mark = match[0]
        in_expression = any(each != "<" for each in open_ones)
        if mark in ")]}" or (mark == ">" and open_ones and not in_expression):
            del open_ones[-1:]
        elif mark in "([{" or (mark == "<" and not in_expression):
            open_ones.append(mark)
            if len(open_ones) == 1:
                yield match.start(), mark
            continue
        elif mark != ",":
            continue
        if not open_ones:
            yield match.start(), mark


def split_list(text: str) -> list[str]:
    """The items of a list of C++ parameters or template arguments."""
    cuts = [-1, *(position for position, mark in outermost(text) if mark == ","), len(text)]
    return [item for start, end in itertools.pairwise(cuts) if (item := text[start + 1 : end].strip())]


def bracketed(text: str, opening: str) -> Iterator[tuple[int, int]]:
    """The positions of each outermost pair of brackets of one kind."""
    marks = [each for each in outermost(text) if each[1] != ","]
    for (start, mark), (end, _) in zip(marks[::2], marks[1::2], strict=False):
        if mark == opening:
            yield start, end


def short_name(name: str, limit: int = 56) -> str:
    """A C++ kernel name without its return type, namespaces and arguments; short template arguments stay."""
    text = re.sub(r"\(anonymous namespace\)::|<unnamed>::|^void |\((?:unsigned )?(?:int|long|bool)\)", "", name)
    text = re.sub(r"^std::enable_if<.*?>::type ", "", text)
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "<") - (character == ">")
        if character == "(" and depth == 0 and index:
            text = text[:index]
            break
    head, bracket, rest = text.partition("<")
    head = head.rpartition("::")[2]
    rest = re.sub(r"\b(?!const::)\w+::", "", rest)
    if "at::" in name and torch_names.GENERIC.fullmatch(head) and (work := torch_names.functor(rest)):
        return f"{head}<{work}>"
    if len(head) + len(rest) >= limit and bracket:
        # In generic wrappers, the functor is what tells kernels apart.
        functor = re.search(r"\w*(?:Functor|Ops?\b|_kernel|_impl|cutlass_)\w*", rest)
        rest = f"…{functor[0]}…>" if functor else "…>"
    text = head + bracket + rest
    return (text if len(text) <= limit + 16 else text[: limit + 15] + "…") or name


def distinct_names(names: Iterable[str]) -> dict[str, str]:
    """Short names. Those that would be equal get a word that sets them apart, or else a number."""
    namesakes = defaultdict(list)
    for name in dict.fromkeys(names):
        namesakes[short_name(name)].append(name)
    result: dict[str, str] = {}
    for short, group in namesakes.items():
        marks = _marks(group) if len(group) > 1 else [""]
        result |= {name: f"{short} [{mark}]" if mark else short for name, mark in zip(group, marks, strict=True)}
    return result


def _marks(names: list[str]) -> list[str]:
    words = [list(dict.fromkeys(_words(name))) for name in names]
    holders = Counter(word for each in words for word in each)
    rare = [[word for word in each if holders[word] < len(names) and not VAGUE.fullmatch(word)] for each in words]
    marks = [min(each, key=holders.__getitem__, default="") for each in rare]
    return [
        f"{mark} #{marks[:index].count(mark) + 1}".strip() if marks.count(mark) > 1 else mark
        for index, mark in enumerate(marks)
    ]


def _words(name: str) -> Iterator[str]:
    """Without namespaces. A long one, such as cuBLAS makes of a kernel's settings, is taken apart."""
    for word in re.findall(r"\b\w+\b(?!::)", name):
        yield from [word] if len(word) <= MAX_MARK else (part[:MAX_MARK] for part in word.split("_") if part)


def plain_name(name: str) -> str:
    """For a sentence, from a whole or a short name: "copy (bfloat16)", "fused softmax #0"."""
    short = short_name(name)
    return torch_names.plain(name) or torch_names.plain(short) or short


def base_name(kernel: str) -> str:
    """What nsys, Nsight Compute and the compiler agree on in a kernel's name."""
    return short_name(kernel).partition("<")[0]
