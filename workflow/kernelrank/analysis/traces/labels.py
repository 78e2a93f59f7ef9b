"""What the name of a range says of it: whether it is an operator or a module, and of which shapes."""

import re
from typing import NamedTuple

# Roles of a range.
PLAIN, OPERATOR, MODULE = range(3)

# torch's profiler writes the first. The second is a dict, as the layer hooks of vLLM write it.
MODULE_NAME = re.compile(r"nn\.Module: (.+)|\{'Module': '([^']+)'")
# emit_nvtx appends these to the names of operators and of annotations alike.
FIELDS = re.compile(r", (?=(?:(?:stashed )?seq|op_id|sizes|input_op_ids) ?= ?)")
OPERATOR_NAME = re.compile(r"\w+::[\w:]+(: .+)?$|triton_")


class Label(NamedTuple):
    name: str
    role: int = PLAIN
    shape: str = ""
    sequence: int = -1  # autograd's number, which an operator shares with its backward pass


def label_of(text: str) -> Label:
    if module := MODULE_NAME.match(text):
        return Label(module[1] or module[2], MODULE)
    name, *rest = FIELDS.split(text)
    fields = {key.split()[-1]: value.strip() for key, _, value in (each.partition("=") for each in rest)}
    if not (name.startswith("aten::") or "seq" in fields or (fields and OPERATOR_NAME.match(name))):
        return Label(name)
    sequence = re.fullmatch(r"\d{1,18}", fields.get("seq", ""))
    return Label(name, OPERATOR, shape_of(fields.get("sizes", "")), int(sequence[0]) if sequence else -1)


def shape_of(sizes: str) -> str:
    """ "[[8, 64], [], [64]]" is "[8, 64] [64]": scalars and other arguments have no sizes."""
    return " ".join(re.findall(r"\[\d[\d, ]*\]", sizes))


def module_family(name: str) -> str:
    """The class of `LlamaMLP_3`, and `layers.*.mlp` for the path `layers.3.mlp`."""
    return re.sub(r"(?<![^.])\d+(?![^.])", "*", name) if "." in name else re.sub(r"_\d+$", "", name)
