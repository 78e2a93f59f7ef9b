"""A workspace's snapshots against a case, by the rule that holds for each output."""

import dataclasses
from collections.abc import Callable, Iterator
from typing import Any

import numpy as np

from kernelrank.analysis import phrases
from kernelrank.checking import diagnosis, randomness
from kernelrank.checking.limits import FLOOR_STEPS, chunks
from kernelrank.checking.problem import CHECK_SEEDS, Case
from kernelrank.checking.tensors import Tensor, adopt, count
from kernelrank.checking.tolerance import GROSS_ERROR, Comparison
from kernelrank.checking.workspace import Workspace
from kernelrank.config.variant import Tolerance, Variant
from kernelrank.device.devices import HOST
from kernelrank.formats.measurements import DISAGREEMENT, PASSED_BY_FORMAT, ArraySpec
from kernelrank.support import dtypes
from kernelrank.support.errors import KernelrankError, VariantError, unknown

OWN_CHECK = "check() of the problem"
# A variant whose error is the measure of others is itself held only to this.
YARDSTICK = Tolerance(GROSS_ERROR / 2)
# So many elements are looked at on the host first. They nearly always settle it.
GLANCE = 1 << 16
# A reference is repeated until so many elements could have differed, and for longer before a variant is called wrong.
NOTICED, NOTICED_AFTER_FAILURE = 32, 512


def verify(workspace: Workspace, case: Case, variant: Variant) -> float | None:
    """The largest error, if the outputs are compared by element. Raises `wrong`."""
    workspace.check_untouched()
    is_judged_twice = case.authority and not (case.has_check or case.random) and case.seed in CHECK_SEEDS
    try:
        return (_verify_twice if is_judged_twice else _verify)(workspace, case, variant)
    except VariantError:
        if len(case.random) == len(case.reruns.notice_randomness(NOTICED_AFTER_FAILURE)):
            raise
    return _verify(workspace, case, variant)


def outputs(workspace: Workspace) -> dict[str, Tensor]:
    return {name: copy.tensor for name, copy in workspace.snapshots.items()}


def _objection(workspace: Workspace, case: Case) -> str | None:
    return case.objection(outputs(workspace))


def _verify(workspace: Workspace, case: Case, variant: Variant) -> float | None:
    """One run tells little of a random output. `verify_distribution` tells the rest."""
    if case.has_check:
        if objection := _objection(workspace, case):
            raise VariantError("wrong", f"{OWN_CHECK}: {objection}")
        return None
    found = []
    for spec in case.outputs:
        stated, text = rule(case, variant, spec)
        if spec.name not in case.random:
            found.append(diagnosis.require(_comparison(workspace, case, spec, stated), text))
        elif not case.expected[spec.name].not_finite:
            got = dataclasses.replace(case.expected[spec.name], values=workspace.snapshots[spec.name].tensor)
            if got.not_finite:
                raise VariantError("wrong", f"{spec.name}: {got.not_finite:,} elements are unwritten or not finite")
    return max(found, default=None)


def verify_distribution(workspace: Workspace, case: Case, variant: Variant, run: Callable[[], object]) -> None:
    """If the reference is random, over many calls of `run`."""

    def drawn() -> dict[str, Tensor]:
        run()
        return outputs(workspace)

    if case.reruns.notice_randomness(NOTICED):
        case.distribution = case.distribution or randomness.Distribution(case)
        stated = {spec.name: rule(case, variant, spec)[0] for spec in case.outputs}
        if objection := case.distribution.objection(drawn, {n: each.rtol or 0.0 for n, each in stated.items() if each}):
            raise VariantError("wrong", objection)
        _verify(workspace, case, variant)


def _verify_twice(workspace: Workspace, case: Case, variant: Variant) -> float | None:
    """Apply our check and that of the problem's public format. A stated tolerance overrules the format's."""
    try:
        error = _verify(workspace, case, variant)
    except VariantError as failure:
        if _objection(workspace, case):
            raise
        failure.args = (f"{failure}\n{DISAGREEMENT} {case.authority}{PASSED_BY_FORMAT}",)
        raise
    if objection := _objection(workspace, case):
        disagreement = f"{DISAGREEMENT} kernelrank's check passes it, and {case.authority}'s does not: {objection}"
        if not variant.tolerance:
            raise VariantError("wrong", f"{disagreement}\nWith a `tolerance:`, only kernelrank's counts.")
        case.overruled[variant.name] = disagreement
    return error


def describe(case: Case, variant: Variant) -> str:
    by_distribution = [f"{', '.join(sorted(case.random))}: the reference's distribution"] * bool(case.random)
    if case.has_check:
        return "; ".join([OWN_CHECK, *by_distribution])
    texts = {spec.name: rule(case, variant, spec)[1] for spec in case.outputs if spec.name not in case.random}
    own = variant.tolerance.outputs if variant.tolerance else {}
    theirs = [f"and {case.authority}'s check"] if case.authority and not (variant.tolerance or case.random) else []
    named = dict.fromkeys(f"{name}: {text}" if name in own else text for name, text in texts.items())
    return "; ".join([*named, *by_distribution, *theirs])


def rule(case: Case, variant: Variant, spec: ArraySpec) -> tuple[Tolerance | None, str]:
    """An output's tolerance in numbers, with None for the default, and in words."""
    for name in variant.tolerance.outputs.keys() - {*case.expected, *case.results} if variant.tolerance else ():
        raise KernelrankError(f"{variant.name}: tolerance: {unknown('output', name, case.results)}")
    given, expected = (variant.tolerance or Tolerance()).of(spec.name), case.expected[spec.name]
    if not dtypes.is_float(expected.dtype):
        if given.rtol is None or expected.dtype.kind == "b" or expected.dtype.metadata:
            return None, "exact"
        # A share that was meant for the floats beside it would let an index be off by hundreds.
        has_floats = any(dtypes.is_float(each.dtype) for each in case.expected.values())
        if given is variant.tolerance and has_floats and expected.dtype.itemsize > 2 and (given.atol or 0) < 1:
            return None, f"exact, as wide integers beside floats are unless `outputs` gives {spec.name} its own"
    if given.like == variant.name:
        return YARDSTICK, f"it sets the tolerance, and is held to rtol {YARDSTICK.rtol:g}"
    if given.like and given.times and (error := case.yardsticks.get(given.like, {}).get(spec.name)) is not None:
        # If the `like` variant is exact, a multiple of its error is zero, so rounding is always allowed for.
        least = expected.step * (FLOOR_STEPS if expected.dtype.itemsize > 2 else 0.5)
        return Tolerance(max(given.times * error, least)), f"{given.times:g} × the error of {given.like}"
    if given.rtol is None:
        precision = f"{expected.computed_in}, which the reference uses" if expected.computed_in else spec.dtype
        return None, f"default for {precision}" + (f", since {given.like} is not right" if given.like else "")
    return given, f"rtol {given.rtol:g}, atol " + (f"{given.rtol:g} × RMS" if given.atol is None else f"{given.atol:g}")


def _comparison(workspace: Workspace, case: Case, spec: ArraySpec, stated: Tolerance | None) -> Comparison:
    got = workspace.snapshots[spec.name].tensor
    return Comparison(got, case, case.expected[spec.name], stated, workspace.poison_of(spec))


def errors(workspace: Workspace, case: Case) -> dict[str, float]:
    """The error of each output that is right enough to set another variant's tolerance."""
    scans = {spec.name: _comparison(workspace, case, spec, YARDSTICK).scan() for spec in case.outputs}
    return {name: scan.error for name, scan in scans.items() if not scan.bad}


def verify_change(workspace: Workspace, old: Case, new: Case, variant: Variant, mixed: bool) -> None:
    """After a run on `new`, which was drawn at random. Only what no unlucky draw explains is a failure.

    Where `mixed` inputs come from two draws, that leaves only the old result.
    """
    try:
        verify(workspace, new, variant)
    except VariantError as error:
        if old.outputs == new.outputs and not new.random and _passes(workspace, old, variant):
            raise VariantError("wrong", f"it gave the result of the earlier inputs. {error}") from None
        scans = (
            _comparison(workspace, new, spec, YARDSTICK).scan() for spec in new.outputs if spec.name not in new.random
        )
        if not mixed and (new.has_check or any(scan.is_gross for scan in scans)):
            raise


def _passes(workspace: Workspace, case: Case, variant: Variant) -> bool:
    try:
        verify(workspace, case, variant)
    except VariantError:
        return False
    return True


def doubts(first: Case, second: Case, has_counters: bool) -> list[str]:
    """Outputs that a variant could get right without doing the work. A model's counters are the same on any input."""
    found: dict[str, list[str]] = {}
    for name, expected in first.expected.items():
        other = second.expected[name].values
        habit = _constant(expected.values, other) or ("the same" if expected.values.same_bytes(other) else "")
        if name in first.random or (has_counters and not dtypes.is_float(other.dtype) and other.data.size == 1):
            continue
        if expected.is_noise or second.expected[name].is_noise:
            text = "only rounding noise around zero, so a variant that writes zeros passes."
            found.setdefault(text, []).append(name)
        elif habit:
            text = f"{habit} for both of the check's inputs, so a variant that does no work gets it right."
            remedy = f" Change inputs() in {first.path}, and draw from its `rng`." * first.is_editable
            found.setdefault(text + remedy, []).append(name)
    return [
        f"The reference's {names[0]} is {text}"
        + f" The same holds for {phrases.listed(names[1:], 2)}." * (len(names) > 1)
        for text, names in found.items()
    ]


def _constant(*tensors: Tensor) -> str:
    def parts() -> Iterator[Any]:
        yield from (adopt(tensor.numbers(slice(GLANCE))).to(HOST).data for tensor in tensors)
        yield from (tensor.numbers(part) for tensor in tensors for part in chunks(tensor.data.size))

    with np.errstate(invalid="ignore"):
        if not any(count(values == values) for values in parts()):
            return "all NaN" if any(tensor.data.size for tensor in tensors) else "empty"
        return "" if any(count(values != 0) for values in parts()) else "all zeros"
