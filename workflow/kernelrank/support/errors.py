"""The ways that things go wrong, by what cannot go on: the run, a study, a size or a variant."""

import difflib
import re
from collections.abc import Iterable
from typing import Literal

Status = Literal["ok", "fragile", "build_failed", "wrong", "crashed", "timed_out", "unavailable", "not_measured"]
# How ptxas, Triton, torch and the driver say that code is for another GPU.
OTHER_GPU = re.compile(
    r"(?:not supported on|requires) \.target|cannot be compiled for architecture|no kernel image is available"
    r"|not supported (?:for|in) this (?:GPU )?architecture"
    r"|(?:requires|only supported on).{0,30}(?:compute capability|sm_?\d\d)"
)
# The most that any GPU has. What asks for more than this one has, but no more than that, is for another GPU.
MOST_SHARED_BYTES, MOST_MULTIPROCESSORS = 227 * 1024, 188
# How Linux says that a limit of the machine was reached, and what to do.
LIMITS = {
    "File too large|File size limit exceeded": "The size of files is limited here. Raise `ulimit -f`",
    "No space left on device": "A disk is full. Free some space",
    "Disk quota exceeded": "Your disk quota is used up. Free some space",
    "CPU time limit exceeded": "A process's CPU time is limited here. Raise `ulimit -t`",
    "Read-only file system": "A folder cannot be written. Choose another",
}


class KernelrankError(Exception):
    """A mistake in the user's files or machine. Its text is shown as it is, without a traceback."""


class MachineError(KernelrankError):
    """The machine failed, and no study or variant is to blame. Nothing is kept, so the same command can go on later."""


class ProblemError(KernelrankError):
    """A study's problem failed. That costs the study, and no other."""


class UnfitError(KernelrankError):
    """A model's step runs out of memory at one size, while it is being captured."""

    def __init__(self, message: str, size: str) -> None:
        super().__init__(message)
        self.size = size


class NoRoomError(KernelrankError):
    """A size does not fit in memory. That costs the size: one variant's, or with none named, everyone's."""

    def __init__(self, message: str, variant: str | None = None) -> None:
        super().__init__(message)
        self.variant = variant


class VariantError(Exception):
    """One variant failed. It becomes a row of the report, and the run goes on."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status: Status = status

    def __reduce__(self) -> tuple[object, ...]:
        return type(self), (self.status, str(self))


def with_remedy(message: str) -> str:
    """With what to do, if it tells of a limit of the machine."""
    remedy = next((remedy for sign, remedy in LIMITS.items() if re.search(sign, message)), None)
    return f"{message}\n{remedy}, and run the same command again." if remedy and remedy not in message else message


def described(error: OSError | KernelrankError) -> str:
    said = (error.filename, error.strerror or error) if isinstance(error, OSError) else (error,)
    return with_remedy(": ".join(map(str, filter(None, said))))


def suggestion(name: str, known: Iterable[str]) -> str:
    """Empty if no known name is near."""
    near = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {near[0]!r}?" if near else ""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    options = list(known)
    hint = suggestion(name, options) or (f"Choose from: {', '.join(options)}." if options else "")
    return f"unknown {what} {name!r}. {hint}".strip()


class UncapturableError(VariantError):
    """A graph cannot stand for a variant's calls. Its text goes on from "because"."""
