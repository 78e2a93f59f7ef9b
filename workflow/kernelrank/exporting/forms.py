"""The shapes, strides and scalars of each size, from drawing its case again."""

import dataclasses
from collections.abc import Callable
from typing import Any

from kernelrank.checking.problem import CHECK_SEEDS, Case
from kernelrank.checking.verifying import NOTICED
from kernelrank.config.model import Study
from kernelrank.device.base import Device
from kernelrank.dispatch import arrays
from kernelrank.dispatch.choosing import scalar
from kernelrank.dispatch.table import Form, Output, Table, Winners, gradient_of
from kernelrank.formats.measurements import Values
from kernelrank.kinds import problems
from kernelrank.support import dtypes, nesting
from kernelrank.support.errors import KernelrankError

Draw = Callable[[Values, int], Case]


def table(study: Study, winners: Winners, device: Device) -> Table:
    def draw(size: Values, seed: int = CHECK_SEEDS[0]) -> Case:
        return problems.draw(study.problem or "", size, seed, device, dialect=study.dialect)

    sizes = study.sizes | study.check_sizes
    forms = {
        name: dataclasses.replace(form_of(draw(sizes[name]), study), choice=choice, timed=name in study.sizes)
        for name, choice in winners.choices.items()
    }
    smallest = study.by_size([name for name in forms if name in study.sizes])[0]
    case = draw(sizes[smallest], CHECK_SEEDS[1])
    first, second = forms[smallest], form_of(case, study)
    return Table(
        study.name,
        forms,
        winners.codes,
        in_torch=study.dialect.in_torch,
        gradients=study.dialect.gradients,
        is_bare=case.is_bare,
        is_random=bool(case.reruns.notice_randomness(NOTICED)),
        is_ragged=first.outputs != second.outputs,
        free=tuple(name for name, each in first.scalars.items() if type(each) is float or each != second.scalars[name]),
        settled=_settled(case, forms) if study.dialect.site else {},
        axes={} if study.dialect.site else _axes(study, forms, smallest, draw),
    )


def form_of(case: Case, study: Study) -> Form:
    """Without the gradients, which autograd deals with."""
    backward = {*case.upstream, *map(gradient_of, study.dialect.gradients)}
    terms = case.contents({})[1]
    layouts = {
        name: arrays.layout(
            tensor.data.shape,
            dtypes.torch_name(tensor.dtype),
            tuple(step // tensor.dtype.itemsize for step in tensor.layout) if tensor.layout else None,
        )
        for name, tensor in case.inputs.items()
        if name not in backward
    }
    inner = nesting.flattened(terms.nests, lambda each: isinstance(each, nesting.Slot))
    scalars: dict[str, Any] = {name: each for name, each in inner.items() if name not in layouts} | case.scalars
    outputs = {
        spec.name: Output(tuple(spec.shape), spec.dtype, spec.start or "poison")
        for spec in case.outputs
        if spec.name not in backward
    }
    return Form(
        dict(case.size),
        layouts,
        {name: scalar(value) for name, value in scalars.items()},
        outputs,
        {name: outline for name, outline in case.results.items() if name not in backward},
        nests={name: nesting.plain(outline, only_slots=True) for name, outline in terms.nests.items()},
        upstream=tuple(name for name in outputs if gradient_of(name) in case.upstream),
    )


def _settled(case: Case, forms: dict[str, Form]) -> dict[str, Any]:
    """The plain values that all of a site's calls share, such as its module's attributes."""
    return {
        name: scalar(value)
        for name, value in case.scalars.items()
        if all(form.scalars.get(name, ...) == value for form in forms.values())
    }


def _axes(study: Study, forms: dict[str, Form], smallest: str, draw: Draw) -> dict[str, tuple[str, int] | None]:
    """Doubling each number of a size shows whether the shapes depend on it, and which axis has it."""
    found: dict[str, tuple[str, int] | None] = {}
    size = forms[smallest].size
    for name in (name for name, value in size.items() if type(value) is int):
        try:
            probe = form_of(draw(size | {name: 2 * size[name] or 1}, CHECK_SEEDS[0]), study)
        except KernelrankError:  # the problem has no such size, so the user must tell this number
            found[name] = None
            continue
        if probe.arrays != forms[smallest].arrays:
            every = [*forms.values(), probe]
            places = [(array, axis) for array, each in probe.arrays.items() for axis in range(len(each.shape))]
            found[name] = next((place for place in places if all(_has(each, place, name) for each in every)), None)
    return found


def _has(form: Form, place: tuple[str, int], name: str) -> bool:
    array, axis = place
    return array in form.arrays and form.arrays[array].shape[axis : axis + 1] == (form.size[name],)
