"""Telling code that is wrong from code that is for another GPU."""

import contextlib
import dataclasses
import re
from collections.abc import Callable
from typing import TypeVar

from kernelrank.compilers.flags import capability
from kernelrank.compilers.unit import Unit
from kernelrank.support.errors import OTHER_GPU, VariantError

T = TypeVar("T")

# Hopper has all of the older cards' features, and some that later ones lack.
RICHEST_ARCH = "sm_90"
# A header leaves out what the card does not have, so its use reads like a slip of the pen.
MAY_BE_LEFT_OUT = re.compile(r"undefined|no member|incomplete type|no instance|no operator|#error|not supported|sm_\d")


def for_this_gpu(unit: Unit, build: Callable[[Unit], T]) -> T:
    """A file that builds only for other GPUs is unavailable, and has not failed."""
    try:
        return build(unit)
    except VariantError as error:
        if error.status != "build_failed":
            raise
        failure = error
    if OTHER_GPU.search(str(failure)) or _builds_elsewhere(unit, build, str(failure)):
        raise VariantError("unavailable", f"it needs a feature that this GPU ({unit.arch}) lacks.\n{failure}")
    raise failure


def _builds_elsewhere(unit: Unit, build: Callable[[Unit], object], errors: str) -> bool:
    if capability(unit.arch) != capability(RICHEST_ARCH) and MAY_BE_LEFT_OUT.search(errors):
        with contextlib.suppress(VariantError):
            build(dataclasses.replace(unit, arch=RICHEST_ARCH))
            return True
    return False
