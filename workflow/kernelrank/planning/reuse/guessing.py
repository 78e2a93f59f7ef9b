"""Where a run cannot be followed: the files that its entry and its sources name, and those that they name in turn."""

import os
import re
import sys
from collections.abc import Iterator
from pathlib import Path

from kernelrank.planning.jobs import VariantJob
from kernelrank.planning.reuse.owners import Owners
from kernelrank.support import dependencies, files

# A longer file is data, and names nothing.
MAX_TEXT_BYTES = 1 << 18
NAME = re.compile(r"[\w./+-]{1,200}")


def guess(job: VariantJob, made: Path | None, owners: Owners) -> list[str]:
    """The absolute paths of the files that a run probably read, going by its command and sources."""
    roots = job.variant.files() + ([job.study.problem] if job.study.problem else [])
    folders = list(dict.fromkeys(["", *map(os.path.dirname, roots), *sys.path]))
    folders = [folder for folder in folders if owners.of(os.path.abspath(folder)) == "user"]
    pending = [*roots, *_named(" ".join(job.variant.described().values()), folders)]
    pending += map(str, made.rglob("*.so*")) if made else ()
    found: dict[str, None] = {}
    while pending:
        path = os.path.abspath(pending.pop())
        if path not in found and os.path.isfile(path) and os.access(path, os.R_OK) and owners.of(path) == "user":
            found[path] = None
            if os.path.getsize(path) <= MAX_TEXT_BYTES and b"\0" not in (content := files.read_bytes(path)):
                pending += dependencies.with_dependencies([path], folders)
                pending += _named(content.decode(errors="replace"), [os.path.dirname(path), *folders])
    return list(found)


def _named(text: str, folders: list[str]) -> Iterator[str]:
    """Words with a dot or a slash, as files and as modules."""
    for word in {word for word in NAME.findall(text) if re.search(r"[./][A-Za-z_]", word)}:
        for folder in folders:
            yield from (os.path.join(folder, name) for name in (word, word.replace(".", "/") + ".py"))
