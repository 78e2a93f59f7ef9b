"""`api.bench`: the checks, clocks and ranks, for functions of the calling process."""

import functools
from collections.abc import Mapping, Sequence
from typing import Any

from kernelrank.analysis.judge import judge
from kernelrank.config.model import DEFAULT_SIZE, STEADY, Study
from kernelrank.config.resolve import resolve_call
from kernelrank.config.schema import StudyEntry
from kernelrank.device import machine
from kernelrank.engine.bench import ContextLostError
from kernelrank.engine.host import Host, Storage
from kernelrank.engine.link import Link
from kernelrank.engine.measuring import Engine
from kernelrank.engine.sizes import BRISK
from kernelrank.formats.builds import PointBuild
from kernelrank.formats.summary import Description, StudyResult
from kernelrank.kinds import call, callables
from kernelrank.store.points import Facts, PointStore
from kernelrank.support.errors import KernelrankError

NAME = "bench"

_describe = functools.cache(machine.describe)


def bench(
    functions: Mapping[str, call.Function],
    arguments: Sequence[Any],
    reference: call.Function | None,
    check: call.Function | None,
    **keys: Any,
) -> StudyResult:
    if not isinstance(functions, Mapping) or not functions or not all(map(callable, functions.values())):
        raise KernelrankError('bench() takes names and functions, as in bench({"a": f, "b": g}, x).')
    functions = {str(name): function for name, function in functions.items()}
    if not (check is None or callable(check)):
        raise KernelrankError("bench(): `check` is a function of `got` and `expected`, which returns None or a reason.")
    device, keys = call.device_for(arguments), resolve_call(keys, functions)
    with (
        device.borrowed() as card,
        callables.variants(functions, arguments, reference, check, **keys) as (made, variants),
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
            rank_by=STEADY if device.has_clock else "end_to_end",
            tie=defaults["tie"],
            time_budget_s=defaults["time_budget"],
            recording="",
        )
        entries = {name: Storage(PointStore()) for name in variants}
        for entry in entries.values():
            entry.store.add(Facts({}, PointBuild()))
        link = Link(made.problem())
        engine = Engine(Host(_describe(bool(card)), gpu=bool(card)), link, card)
        try:
            measured = engine.measure(study, entries, BRISK)
        except ContextLostError as lost:
            raise KernelrankError(
                f"{lost}\nThis process can no longer use the GPU, and must be restarted. "
                "`kernelrank try` survives such a fault."
            ) from None
    return judge(study, measured, "measured", {name: Description() for name in variants})
