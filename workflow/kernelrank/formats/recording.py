"""A study's raw measurements, kept beside its kernels for machines that have no GPU.

recording.json          the format, where and when it was made, each variant's key and the files that it read
measurements.json.xz    checks, samples, counters, and the profiles of traces too long to keep
traces/*.sqlite.xz      the tables that kernelrank reads, and no others
captured.json           of a model, its shares of time; of a site, its shapes and counts, with no tensor
"""

import lzma
from dataclasses import dataclass, field
from pathlib import Path

from kernelrank.formats.captures import Capture
from kernelrank.formats.measurements import Machine, Values
from kernelrank.formats.profile import Measurements
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError

FORMAT = 1
MANIFEST, MEASUREMENTS, TRACES = "recording.json", "measurements.json.xz", "traces"


@dataclass(frozen=True)
class Recording:
    format: int
    date: str
    machine: Machine
    keys: dict[str, str]
    products: dict[str, str] = field(default_factory=dict)  # digests of what `build:` commands made
    digest: str = ""  # of the other files, so that results made from an older recording are not current
    reads: dict[str, dict[str, str]] = field(default_factory=dict)  # variant -> file of the project -> digest
    optional: list[str] = field(default_factory=list)  # those of the files that a checkout may lack
    finalists: dict[str, list[Values]] = field(default_factory=dict)  # of the variants that were searched


@dataclass
class Recorded:
    measurements: Measurements
    captures: dict[str, Capture] = field(default_factory=dict)  # their traces are relative to the recording


def manifest(folder: str) -> Recording | None:
    path = Path(folder, MANIFEST)
    return serial.load(path, Recording, FORMAT) if path.exists() else None


def unpack(path: Path) -> bytes:
    data = files.read_bytes(path)
    try:
        return lzma.decompress(data)
    except lzma.LZMAError:
        cause = (
            "is a Git LFS pointer. Run `git lfs pull`"
            if data.startswith(files.LFS_POINTER)
            else "is damaged. Restore it"
        )
        raise KernelrankError(f"{path}: {cause}, or make it again with `kernelrank record` on a GPU.") from None


def contents(folder: str) -> Recorded:
    path = Path(folder, MEASUREMENTS)
    return serial.loads(unpack(path).decode(), Recorded, str(path))
