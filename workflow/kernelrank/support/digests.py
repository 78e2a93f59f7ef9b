"""Short hashes of values and of files."""

import hashlib
import json
import os
from pathlib import Path
from typing import Any

from kernelrank.support import files, serial
from kernelrank.support.code_text import SOURCE_SUFFIXES

# Hashing gigabytes of trace on every run would make a run with nothing to do slow.
MAX_HASHED_BYTES = 64 << 20


def digest(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(serial.plain(parts)).encode()).hexdigest()[:16]


def file_digest(path: str | Path) -> str:
    """Text hashes the same however its lines end and however it is encoded."""
    status = os.stat(path)
    data = files.read_bytes(path, MAX_HASHED_BYTES)
    if status.st_size > MAX_HASHED_BYTES:
        data += f"{status.st_size} {status.st_mtime_ns}".encode()
    elif str(path).endswith(SOURCE_SUFFIXES) or b"\0" not in data:
        data = files.decode(data).encode()
    return hashlib.sha256(data).hexdigest()[:16]
