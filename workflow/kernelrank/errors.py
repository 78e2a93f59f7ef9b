"""The two ways that things go wrong: the run cannot go on, or one variant cannot."""

from typing import Literal

Status = Literal["ok", "build_failed", "wrong", "crashed", "timed_out", "unavailable", "not_measured"]


class KernelrankError(Exception):
    """A mistake in the user's files or machine. Its text is shown as it is, without a traceback."""


class VariantError(Exception):
    """One variant failed. It becomes a row of the report, and the run goes on."""

    def __init__(self, status: Status, message: str) -> None:
        super().__init__(message)
        self.status: Status = status
