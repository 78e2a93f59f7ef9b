"""A tolerance is advised only after the whole check has passed with it, at every size and on the harder inputs."""

import dataclasses
from typing import Any

from kernelrank.checking.diagnosis import rounded_up
from kernelrank.config.variant import Tolerance
from kernelrank.engine.link import Link
from kernelrank.engine.session import Session
from kernelrank.engine.task import Task
from kernelrank.formats.builds import Allowance, Failure
from kernelrank.formats.measurements import Check, PointCheck

# The largest error differs by this much from draw to draw.
MARGIN = 2


def advised(link: Link, task: Task, name: str, label: str, failure: Failure, sizes: list[str]) -> Failure:
    """The failure with the line that would allow it, or with the reason why there is none."""
    allowances, further = list[Allowance](), failure
    while further.allowance and further.allowance.output not in [each.output for each in allowances]:
        allowances.append(further.allowance)
        result = _checked(link, task, name, label, _tolerance(task, name, allowances), sizes)
        if not result.failure:
            break
        further = result.failure
    if spoilt := result.failure.message if result.failure else next((each.message for each in result.breakages), ""):
        advice = f"A wider tolerance would not mend it, since it then fails {'' if result.failure else 'on '}{spoilt}"
    else:
        error = max(result.error or 0.0, *(each.seen for each in allowances))
        entry = _entry(_tolerance(task, name, allowances, MARGIN * error))
        advice = "This looks like rounding. " * (allowances[0].output is None)
        advice += f"{task.study.dialect.line('tolerance', entry)} passes it at every size."
    first, _, hints = failure.message.partition("\n")
    return Failure(failure.status, f"{first} {advice}\n{hints}".strip())


def _tolerance(task: Task, name: str, allowances: list[Allowance], needed: float = 0.0) -> Tolerance:
    """The variant's own, with these. If it is known which share is `needed`, that takes the place of the widest."""
    tolerance = task.study.variants[name].tolerance or Tolerance()
    for each in allowances:
        if each.output is None:
            steps = {output: own for output, own in tolerance.outputs.items() if own.rtol == 0}
            tolerance = Tolerance(rounded_up(needed) if needed else each.rtol, outputs=steps)
        else:
            outputs = tolerance.outputs | {each.output: Tolerance(each.rtol, each.atol)}
            tolerance = dataclasses.replace(tolerance, outputs=outputs)
    return tolerance


def _entry(tolerance: Tolerance) -> Any:
    keys = {key: value for key, value in vars(tolerance).items() if value is not None and key != "outputs"}
    keys |= {"outputs": {name: _entry(each) for name, each in tolerance.outputs.items()}} if tolerance.outputs else {}
    return keys["rtol"] if keys.keys() == {"rtol"} else keys


def _checked(link: Link, task: Task, name: str, label: str, tolerance: Tolerance, sizes: list[str]) -> PointCheck:
    study = task.study.with_variant(dataclasses.replace(task.study.variants[name], tolerance=tolerance))
    failures = {other: dict(points) for other, points in task.failures.items() if other != name}
    trial, check = (
        dataclasses.replace(task, study=study, failures=failures, breakages={}, unfit={}),
        Check({label: PointCheck()}),
    )
    for size in sizes:
        if trial.alive(name) and label not in trial.failures.get(name, {}):
            check = link.run(Session.check, trial, size, name, [label], check) or check
    return dataclasses.replace(check.points[label], failure=trial.failures.get(name, {}).get(label))
