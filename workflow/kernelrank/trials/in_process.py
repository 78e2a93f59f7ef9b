"""`api.bench`: the checks, clocks and ranks, for functions of the calling process."""

import contextlib
import functools
import os
import sys
import uuid
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from kernelrank.analysis.judge import judge
from kernelrank.config.model import DEFAULT_SIZE, Study
from kernelrank.config.schema import StudyEntry
from kernelrank.formats.builds import Build, PointBuild
from kernelrank.formats.measurements import Check, PointCheck, Timing
from kernelrank.formats.profile import Measurements
from kernelrank.formats.summary import Description, StudyResult
from kernelrank.kinds import callables
from kernelrank.measure.bench import ContextLostError
from kernelrank.measure.gpu import claims, machine
from kernelrank.measure.gpu.cards import cards
from kernelrank.measure.gpu.device import device
from kernelrank.measure.session import Session
from kernelrank.measure.worker.task import Task
from kernelrank.support.errors import KernelrankError

NAME = "bench"

_describe = functools.cache(machine.describe)


def bench(
    functions: Mapping[str, callables.Function], arguments: Sequence[Any], reference: callables.Function | None
) -> StudyResult:
    if not isinstance(functions, Mapping) or not functions or not all(map(callable, functions.values())):
        raise KernelrankError('bench() takes names and functions, as in bench({"a": f, "b": g}, x).')
    functions = {str(name): function for name, function in functions.items()}
    gpu = any(map(callables.is_on_gpu, arguments))
    with (
        _card() if gpu else contextlib.nullcontext(),
        callables.variants(functions, arguments, reference) as (call, variants),
    ):
        defaults = {name: field.default for name, field in StudyEntry.model_fields.items()}
        study = Study(
            name=NAME,
            problem="the reference",
            sizes={DEFAULT_SIZE: {}},
            check_sizes={},
            variants=variants,
            baseline=next(iter(variants)),
            final_sizes=[DEFAULT_SIZE],
            rank_by="cold" if gpu else "end_to_end",
            tie=defaults["tie"],
            time_budget_s=defaults["time_budget"],
            recording="",
        )
        builds = {name: Build({"": PointBuild()}) for name in variants}
        task, session = Task("time", study, builds, os.devnull, problem=call.problem()), Session(gpu)
        try:
            checks = {name: session.check(task, each, Check({"": PointCheck()})) for name, each in variants.items()}
            timing = session.time(task, Timing(machine=_describe(gpu)))
        except ContextLostError:
            name, failures = list(task.failures.items())[-1]
            raise KernelrankError(
                f"{name}: {failures[''].message}\nThis process can no longer use the GPU, and must be restarted. "
                "`kernelrank try` survives such a fault."
            ) from None
    return judge(study, Measurements(timing, checks), "measured", {name: Description() for name in variants})


@contextlib.contextmanager
def _card() -> Iterator[None]:
    """Hold the card that the caller is using, and leave it none of our memory."""
    gpu = device()
    if gpu.cupy.cuda.Device().id != gpu.number:
        raise KernelrankError(f"bench() has used GPU {gpu.number} in this process, and cannot change to another.")
    name = str(uuid.UUID(bytes=gpu.runtime.getDeviceProperties(gpu.number)["uuid"].ljust(16, bytes(1))[:16]))
    with claims.claim_card([next((card for card in cards() if card.uuid.endswith(name)), cards()[0])]):
        gpu.synchronise()
        yield
    if "torch" in sys.modules:
        gpu.cupy.get_default_memory_pool().free_all_blocks()
