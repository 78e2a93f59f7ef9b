"""Reading text as people save it, and writing files whole or not at all."""

import codecs
import os
import shutil
from pathlib import Path

from kernelrank.errors import KernelrankError

# UTF-32 comes first because its little-endian mark begins with UTF-16's.
BYTE_ORDER_MARKS = (
    (codecs.BOM_UTF32_LE, "utf-32"),
    (codecs.BOM_UTF32_BE, "utf-32"),
    (codecs.BOM_UTF16_LE, "utf-16"),
    (codecs.BOM_UTF16_BE, "utf-16"),
    (codecs.BOM_UTF8, "utf-8-sig"),
)
LFS_POINTER = b"version https://git-lfs"
# A write that runs out of space leaves a few blocks at most.
MIN_FREE_BYTES = 1 << 20


def decode(data: bytes) -> str:
    """Text with Unix line ends, from UTF-8, UTF-16, UTF-32 or Windows-1252."""
    encoding = next((name for mark, name in BYTE_ORDER_MARKS if data.startswith(mark)), None)
    head = data[:400]
    if encoding is None and head.count(0) > len(head) / 3:
        encoding = "utf-16-le" if head[1::2].count(0) > head[0::2].count(0) else "utf-16-be"
    try:
        text = data.decode(encoding or "utf-8")
    except UnicodeDecodeError:
        text = data.decode(encoding or "cp1252", errors="replace")
    return text.replace("\r\n", "\n").replace("\r", "\n")


def read_bytes(path: str | Path, limit: int = -1) -> bytes:
    try:
        with open(path, "rb") as file:
            return file.read(limit)
    except OSError as error:
        raise KernelrankError(f"{path}: cannot be read: {error.strerror}") from None


def read_text(path: str | Path) -> str:
    return decode(read_bytes(path))


def write(path: str | Path, content: str | bytes) -> None:
    """Replace `path` in one step, so that a full disk or a kill leaves the old file or the new one."""
    path = Path(path)
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        path.parent.mkdir(parents=True, exist_ok=True)
        try:
            partial.write_bytes(content.encode(errors="replace") if isinstance(content, str) else content)
            partial.replace(path)
        finally:
            partial.unlink(missing_ok=True)
    except OSError as error:
        raise KernelrankError(f"{path}: cannot be written: {error.strerror}") from None


def require_space(folder: Path) -> None:
    """A compiler, profiler or variant that fails on a full disk is not to blame, so its failure must not be kept."""
    usage = shutil.disk_usage(folder)
    if usage.total and usage.free < MIN_FREE_BYTES:  # some network file systems report no sizes
        raise KernelrankError(f"{folder}: no space is left on this disk. Free some, and run the same command again.")


def packaged(folder: str) -> Path:
    """A folder that wheels carry inside the package and a checkout keeps beside it: rules, report or profiles."""
    package = Path(__file__).parent
    return next(
        place / folder for place in (package, package.parent, package.parent.parent) if (place / folder).is_dir()
    )
