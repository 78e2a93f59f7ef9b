"""What each attempt at a variant came to, one JSON line each, for the development log."""

import json
from pathlib import Path

from kernelrank.formats.summary import Attempt, StudyResult
from kernelrank.support import files, serial
from kernelrank.support.errors import KernelrankError

FORMAT = 1
FAILED = ("build_failed", "wrong", "fragile", "crashed", "timed_out")


def read(path: Path) -> list[Attempt]:
    """A line that is damaged is passed over, and stays in the file."""
    attempts = []
    for number, line in enumerate(files.read_text(path).split("\n") if path.exists() else [], 1):
        try:
            record = json.loads(line)
            if record["format"] > FORMAT:
                raise KernelrankError(serial.too_new(f"{path}:{number}", record["format"], FORMAT))
            attempts.append(serial.restore(record, Attempt))
        except (ValueError, TypeError, KeyError):
            continue
    return attempts


def append(path: Path, result: StudyResult, date: str) -> None:
    """Add the variants whose source or status has changed since their last line."""
    latest = {attempt.variant: (attempt.key, attempt.status) for attempt in read(path)}
    lines = [
        serial.dumps(Attempt(date, name, variant.about.key, variant.status, variant.message, variant.final_ms, FORMAT))
        for name, variant in result.variants.items()
        if variant.status in ("ok", *FAILED) and latest.get(name) != (variant.about.key, variant.status)
    ]
    if lines:
        before = files.read_text(path).rstrip("\n").split("\n") if path.exists() else []
        files.write(path, "\n".join([*before, *lines]) + "\n")
