"""The points of a sweep that have been measured. A `Search` is stored, so a new field needs a default."""

import contextlib
import json
from dataclasses import dataclass, field
from pathlib import Path

from kernelrank.formats.builds import Failure
from kernelrank.formats.measurements import Screened, Values
from kernelrank.support import files, serial


@dataclass
class Probe:
    """What is known of one point."""

    params: Values
    sizes: dict[str, Screened] = field(default_factory=dict)
    failure: Failure | None = None


@dataclass(frozen=True)
class Search:
    points: list[Probe]  # in the order in which they were tried
    finalists: list[Values]  # those that are checked in full and timed afresh
    allowed: int  # how many points meet `where`
    choices: dict[str, list[bool | int | float | str]] = field(default_factory=dict)


def identity(params: Values) -> str:
    return json.dumps(params, sort_keys=True)


class Ledger:
    """Every measurement of a sweep's points, one JSON line each. A line that a kill has cut short is passed over."""

    def __init__(self, folder: str | Path) -> None:
        self.path = Path(folder, "points.jsonl")

    def read(self) -> dict[str, Probe]:
        """By `identity`."""
        probes: dict[str, Probe] = {}
        for line in files.read_bytes(self.path).splitlines() if self.path.exists() else []:
            with contextlib.suppress(ValueError):
                entry = serial.restore(json.loads(line), Probe)
                probe = probes.setdefault(identity(entry.params), entry)
                probe.sizes |= entry.sizes
                probe.failure = probe.failure or entry.failure
        return probes

    def add(self, *probes: Probe) -> None:
        self.path.parent.mkdir(parents=True, exist_ok=True)
        with self.path.open("a", encoding="utf-8", errors="replace") as file:
            file.writelines(f"\n{serial.dumps(probe)}" for probe in probes)
