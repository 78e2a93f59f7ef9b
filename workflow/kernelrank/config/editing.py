"""Adding entries to a YAML file's text, so that all that is there stays as it is, comments and layout included."""

import io
import json
import re
import textwrap
from collections.abc import Sequence
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.nodes import MappingNode, Node

from kernelrank.config import document
from kernelrank.support.errors import KernelrankError

INDENT = 2


def added(path: str, text: str, keys: Sequence[str], entries: dict[str, Any]) -> str:
    """`text` with `entries` at the end of the mapping that `keys` lead to."""
    text += "\n" if text and not text.endswith("\n") else ""
    wanted = document.parse(path, text)[0] or {}
    try:
        edited = _inserted(text, document.compose(path, text), keys, entries)
        inner = wanted
        for key in keys[:-1]:
            inner = inner[key]
        inner[keys[-1]] = (inner.get(keys[-1]) or {}) | document.parse(path, _block(entries))[0]
        if document.parse(path, edited)[0] == wanted:
            return edited
    except (KernelrankError, LookupError, AttributeError, TypeError, StopIteration):
        pass
    where = ".".join(keys)
    raise KernelrankError(f"{path}: {where} is an alias, or cannot be added to. Add this by hand:\n{_block(entries)}")


def _block(entries: dict[str, Any]) -> str:
    yaml, stream = YAML(typ="safe", pure=True), io.StringIO()
    yaml.width, yaml.allow_unicode, yaml.sort_base_mapping_type_on_output = 1 << 16, False, False  # type: ignore[assignment]
    yaml.representer.ignore_aliases = lambda data: True
    yaml.dump(entries, stream)
    return stream.getvalue()


def _inserted(text: str, root: Node | None, keys: Sequence[str], entries: dict[str, Any]) -> str:
    node: Any = root
    if root is None or keys[0] not in (key.value for key, _ in root.value):
        return text + _block({keys[0]: entries})
    for name in keys:
        in_flow = node.flow_style
        key, node = next(pair for pair in node.value if pair[0].value == name)
    is_empty = not isinstance(node, MappingNode) or not node.value
    if getattr(node, "flow_style", False) and (in_flow or not is_empty):
        head = text[: node.end_mark.index - 1].rstrip()
        comma = "" if head.endswith(("{", ",")) else ", "
        return head + comma + json.dumps(entries)[1:-1] + text[len(head) :]
    lines = text.splitlines(keepends=True)
    if is_empty:
        lines[key.start_mark.line] = re.sub(r": *(\{ *\}|null|~)", ":", lines[key.start_mark.line], count=1)
    indent = key.start_mark.column + INDENT if is_empty else node.value[0][0].start_mark.column
    end = key.start_mark.line + 1
    for number, line in enumerate(lines[end:], end + 1):
        if line.strip() and line.startswith(" " * indent):
            end = number
        elif line.strip() and not line.lstrip().startswith("#"):
            break
    gap = "\n" if len(keys) == 1 and not is_empty else ""
    return "".join([*lines[:end], gap, textwrap.indent(_block(entries), " " * indent), *lines[end:]])
