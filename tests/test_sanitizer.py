"""Reading compute-sanitizer: clean takes a summary of no errors and a clean exit."""

import pytest

from kernelrank.profilers.sanitizer import Outcome, read_outcome
from kernelrank.support.processes import Finished

CLEAN, NO_RACES = "ERROR SUMMARY: 0 errors", "RACECHECK SUMMARY: 0 hazards displayed (0 errors, 0 warnings)"


def outcome(*lines, code=0):
    return read_outcome(
        "tool", Finished(code, "".join(f"========= {line}\n" for line in ("COMPUTE-SANITIZER", *lines)))
    )


@pytest.mark.parametrize("summary", [CLEAN, NO_RACES])
def test_clean(summary):
    assert outcome(summary) == Outcome()


@pytest.mark.parametrize(
    "lines",
    [
        ("Invalid __global__ read of size 4 bytes", "ERROR SUMMARY: 1 error"),
        ("Potential invalid __shared__ read of size 4 bytes", CLEAN),
        (
            "Error: Race reported between Write access at k+0x70",
            "RACECHECK SUMMARY: 1 hazard displayed (1 error, 0 warnings)",
        ),
        (
            "Warning: Race reported between Read access at k+0x90",
            "RACECHECK SUMMARY: 1 hazard displayed (0 errors, 1 warning)",
        ),
        ("Some fault of a later release", "ERROR SUMMARY: 2 errors"),
    ],
)
def test_a_fault(lines):
    assert lines[0] in outcome(*lines).fault.message


@pytest.mark.parametrize(
    ("lines", "code"),
    [
        (("Internal Sanitizer Error: an uncaught error occurred", CLEAN), 0),
        (("Error: process didn't terminate successfully", CLEAN), 0),
        (("Error: Device not supported.", "ERROR SUMMARY: 1 error"), 0),
        ((CLEAN,), 1),
        ((CLEAN,), None),
        ((), 0),
    ],
)
def test_neither_clean_nor_a_fault(lines, code):
    found = outcome(*lines, code=code)
    assert found.doubt and not found.fault
