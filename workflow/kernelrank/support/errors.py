"""The ways that things go wrong, by what cannot go on: the run, a study, a size or a variant."""

import difflib
import re
from collections.abc import Iterable
from typing import Literal

Status = Literal["ok", "build_failed", "wrong", "crashed", "timed_out", "unavailable", "not_measured"]
# How ptxas, Triton, torch and the driver say that code is for another GPU.
OTHER_GPU = re.compile(
    r"(?:not supported on|requires) \.target|cannot be compiled for architecture|no kernel image is available"
    r"|not supported (?:for|in) this (?:GPU )?architecture"
    r"|(?:requires|only supported on).{0,30}(?:compute capability|sm_?\d\d)"
)
# The most that any GPU has. What asks for more than this one has, but no more than that, is for another GPU.
MOST_SHARED_BYTES, MOST_MULTIPROCESSORS = 227 * 1024, 188


class KernelrankError(Exception):
    """A mistake in the user's files or machine. Its text is shown as it is, without a traceback."""


class ProblemError(KernelrankError):
    """A study's problem failed. That costs the study, and no other."""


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


def suggestion(name: str, known: Iterable[str]) -> str:
    """Empty if no known name is near."""
    near = difflib.get_close_matches(name, known, n=1)
    return f"Did you mean {near[0]!r}?" if near else ""


def unknown(what: str, name: str, known: Iterable[str]) -> str:
    options = list(known)
    hint = suggestion(name, options) or (f"Choose from: {', '.join(options)}." if options else "")
    return f"unknown {what} {name!r}. {hint}".strip()
