"""The scores of many studies together."""

import statistics
from collections import Counter
from collections.abc import Mapping, Sequence

from kernelrank.formats.measurements import DISAGREEMENT, PASSED_BY_FORMAT
from kernelrank.formats.summary import Score, StudyResult, SuiteResult, VariantResult


def suites(studies: Mapping[str, StudyResult]) -> dict[str, SuiteResult]:
    """Times from different machines share no score."""
    groups: dict[str, dict[str, StudyResult]] = {}
    machines = {(study.suite, study.machine.gpu) for study in studies.values() if study.machine.gpu}
    for name, study in studies.items():
        if study.suite:
            is_mixed = study.machine.gpu and sum(suite == study.suite for suite, _ in machines) > 1
            groups.setdefault(f"{study.suite} on {study.machine.gpu}" if is_mixed else study.suite, {})[name] = study
    return {title: _suite(members) for title, members in groups.items()}


def solutions(study: StudyResult) -> list[str]:
    """The best first."""
    return [name for name, variant in study.in_rank_order() if name != study.baseline and not variant.peer]


def is_disputed(variant: VariantResult) -> bool:
    return any(DISAGREEMENT in text for text in (variant.message, *variant.warnings))


def _passes_suite(variant: VariantResult) -> bool:
    if variant.status in ("ok", "fragile"):
        return not is_disputed(variant)
    return PASSED_BY_FORMAT in variant.message


def _suite(members: dict[str, StudyResult]) -> SuiteResult:
    studies = list(members.values())
    uses = Counter(name for study in studies for name in study.variants if name != study.baseline)
    return SuiteResult(
        list(members),
        _score(studies, [next(iter(solutions(study)), "") for study in studies]),
        {name: _score(studies, [name] * len(studies)) for name, count in uses.items() if count > 1},
    )


def _is_ahead(variant: VariantResult, baseline: VariantResult) -> bool:
    if baseline.rank is None:  # it is fragile
        return bool(variant.speedup_interval and variant.speedup_interval[0] > 1)
    return (variant.rank or 0) < baseline.rank


def _score(studies: Sequence[StudyResult], names: Sequence[str]) -> Score:
    """A tie with the baseline is no win, and neither is a time that is in doubt."""
    entries = [
        (study, name, study.variants[name])
        for study, name in zip(studies, names, strict=True)
        if name in study.variants
    ]
    right = [(study, name, variant) for study, name, variant in entries if variant.status == "ok"]
    timed = [
        (study, variant)
        for study, name, variant in right
        if variant.speedup and not (study.doubt and name == study.selected)
    ]
    wins = [variant.speedup or 0 for study, variant in timed if _is_ahead(variant, study.variants[study.baseline])]
    return Score(
        right=len(right) / len(studies),
        right_by_suite=sum(_passes_suite(variant) for _, _, variant in entries) / len(studies),
        fast_1=len(wins) / len(studies),
        fast_2=sum(speedup > 2 for speedup in wins) / len(studies),
        geometric_mean=statistics.geometric_mean(variant.speedup or 1 for _, variant in timed) if timed else None,
        fell_back=sum(variant.fell_back for _, _, variant in right),
        disputed=sum(is_disputed(variant) for _, _, variant in entries),
    )
