"""From all the paths that a run named, to those that its result depends on."""

import os
import re
import shutil
import sys
from pathlib import Path

from kernelrank.formats.reads import Content, Listing, Reads
from kernelrank.planning.jobs import VariantJob
from kernelrank.planning.reuse import present, variables
from kernelrank.planning.reuse.owners import Owners
from kernelrank.support import digests, files
from kernelrank.support.accesses import Access, Accesses
from kernelrank.support.code_text import SOURCE_SUFFIXES

# How much of a file is searched for names. Longer text is data; a program's strings may lie far into it.
MAX_TEXT_BYTES, MAX_PROGRAM_BYTES = 1 << 20, 64 << 20
IMPORT_LINE = re.compile(rb"^.*(?:import|__all__).*$", re.MULTILINE)


def learn(job: VariantJob, accesses: Accesses, owners: Owners) -> Reads:
    reads = Reads(blind=accesses.blind)
    written = {path for path, access in accesses.paths.items() if _was_written(path, access)}
    folders: list[str] = []
    for path, access in accesses.paths.items():
        owner = owners.of(path)
        if owner == "nobody" or access.uses == {"write"} or _lies_in(path, written):
            continue
        if job.on_cluster and _is_local_to_node(path):
            continue
        if owner == "installed":
            _add_installed(reads, path, access)
        elif owners.of(os.path.abspath(name := owners.name(path))) != "user":
            continue
        elif access.before == digests.FOLDER and "read" in access.uses:
            folders.append(name)
        else:
            _add_own(reads, name, access)
        if "execute" in access.uses and not job.on_cluster and path != sys.executable:
            reads.programs |= {name: path} if shutil.which(name := os.path.basename(path)) == path else {}
    texts = [*map(_searched_part, reads.files), *map(os.fsencode, job.variant.described().values())]
    reads.words = sorted({word for text in texts for word in variables.words(text)})
    reads.variables = {name: job.environment[name] for name in reads.words if name in job.environment}
    reads.exists = {path: found for path, found in reads.exists.items() if _is_asked_for(path, texts)}
    imported = {word.decode() for text in texts for line in _imports(text) for word in re.findall(rb"\w+", line)}
    outputs = {owners.name(os.path.dirname(path)) for path in written if owners.of(path) == "user"}
    for folder in folders:
        if not (os.path.isabs(folder) and owners.is_common(folder)):
            patterns = _patterns(folder, reads, sorted(imported), holds_output=folder in outputs)
            reads.listings[folder] = Listing(patterns, present.listing(folder, patterns))
    return reads


def _was_written(path: str, access: Access) -> bool:
    """Databases and memory maps are opened for writing and only read. An empty file that is opened so is a lock."""
    if access.uses.isdisjoint(("write", "update")):
        return False
    if access.before is None or digests.version(path) != access.before:
        return True
    return os.path.isfile(path) and ("write" in access.uses or not os.path.getsize(path))


def _lies_in(path: str, places: set[str]) -> bool:
    while path and path not in places:
        path = path.rpartition("/")[0]
    return bool(path)


def _is_local_to_node(path: str) -> bool:
    """The host that plans has other system files and temporary files, and cannot compare these."""
    device, project, root, temporary = map(_device, (path, ".", "/", "/tmp"))
    return device != project and device in (root, temporary)


def _device(path: str) -> int:
    return next(place for place in (Path(path), *Path(path).parents) if os.path.exists(place)).stat().st_dev


def _uses_content(path: str, access: Access) -> bool:
    """Python, make and ninja only look at a source's date, and then use what they made from it before."""
    is_file = access.before not in (None, digests.FOLDER, digests.SPECIAL)
    return is_file and (path.endswith(SOURCE_SUFFIXES) or not access.uses.isdisjoint(("read", "update", "execute")))


def _add_installed(reads: Reads, path: str, access: Access) -> None:
    if _uses_content(path, access):
        reads.installed[path] = present.stamp(path) or ""
        if digests.version(path) != access.before:
            reads.unsettled.append(path)


def _add_own(reads: Reads, name: str, access: Access) -> None:
    if not _uses_content(name, access):
        reads.exists[name] = access.before is not None
        return
    reads.files[name] = Content(digests.content(name), access.before or "")
    if digests.version(name) != access.before:  # after the digest, so that no edit can come between
        reads.unsettled.append(name)


def _searched_part(path: str) -> bytes:
    if not os.access(path, os.R_OK) or not os.path.isfile(path):
        return b""
    is_program = files.read_bytes(path, 4) == b"\x7fELF"
    content = files.read_bytes(path, MAX_PROGRAM_BYTES if is_program else MAX_TEXT_BYTES)
    return content if is_program or b"\0" not in content else b""


def _imports(text: bytes) -> list[bytes]:
    return [] if b"\0" in text else IMPORT_LINE.findall(text)


def _is_asked_for(path: str, texts: list[bytes]) -> bool:
    """Outside the project, drivers and libraries look for much that comes and goes."""
    if not os.path.isabs(path):
        return True
    name = re.compile(rb"(?<![\w.-])" + re.escape(os.fsencode(os.path.basename(path))) + rb"(?![\w./-])")
    return any(name.search(text) for text in texts)


def _patterns(folder: str, reads: Reads, imported: list[str], holds_output: bool) -> list[str]:
    """Which new entries of a folder that was listed would matter.

    Python lists each folder that it imports from, and a new variant beside the others must not outdate them. There,
    only a module that is imported by name matters, or one more data file of a type that was read.
    """
    prefix = "" if folder == "." else folder + "/"
    below = [path.removeprefix(prefix) for path in reads.files if path.startswith(prefix)]
    imports_from = folder == "." or os.path.abspath(folder) in sys.path or any(n.endswith(".py") for n in below)
    if not (imports_from or holds_output or any(Path(folder).glob("*.py"))):
        return ["*"]
    suffixes = {os.path.splitext(name)[1] for name in below if "/" not in name} - {"", ".so", *SOURCE_SUFFIXES}
    return [*imported, *(f"*{suffix}" for suffix in sorted(suffixes))]
