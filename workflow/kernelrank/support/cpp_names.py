"""The names of C++ functions, as people read them."""

import ctypes
import re


def demangle(symbol: str) -> str:
    function = ctypes.CDLL("libstdc++.so.6")["__cxa_demangle"]
    function.restype = ctypes.c_char_p
    readable = function(symbol.encode(), None, None, None) if symbol.startswith("_Z") else None
    return readable.decode() if readable else symbol


def short_name(name: str, limit: int = 56) -> str:
    """A C++ kernel name without its return type, namespaces and arguments; short template arguments stay."""
    text = re.sub(r"\(anonymous namespace\)::|<unnamed>::|^void |\((?:unsigned )?(?:int|long|bool)\)", "", name)
    depth = 0
    for index, character in enumerate(text):
        depth += (character == "<") - (character == ">")
        if character == "(" and depth == 0 and index:
            text = text[:index]
            break
    head, bracket, rest = text.partition("<")
    head = head.rpartition("::")[2]
    rest = re.sub(r"\w+::", "", rest)
    if len(head) + len(rest) >= limit and bracket:
        # In generic wrappers such as PyTorch's, the functor is what tells kernels apart.
        functor = re.search(r"\w*(?:Functor|Ops?\b|_kernel|_impl)\w*", rest)
        rest = f"…{functor[0]}…>" if functor else "…>"
    text = head + bracket + rest
    return (text if len(text) <= limit + 16 else text[: limit + 15] + "…") or name
