"""Ordinary mistakes and their right twins, from the files of mistakes/."""

import pytest

from mistaken import STATUSES, configure, require_verdicts, tried, variants_of
from support import ROOT

PROBLEMS = sorted((ROOT / "tests/mistakes").glob("*.py"))


@pytest.mark.parametrize("path", PROBLEMS, ids=lambda path: path.stem)
def test_mistakes_are_caught_and_their_twins_pass(project, path):
    variants = configure(project, path)
    result = project.judge()
    found = result.variants
    require_verdicts(variants, {name: vars(each) for name, each in found.items()})
    assert result.selected.startswith("right")
    assert all(each.final_ms and not each.rank for each in found.values() if each.status == "fragile")


@pytest.mark.gpu
@pytest.mark.parametrize(
    "path", [path for path in PROBLEMS if "import torch" in path.read_text()], ids=lambda p: p.stem
)
def test_those_in_torch_get_the_same_verdicts_on_the_gpu(project, path):
    require_verdicts(configure(project, path), tried(project))


def test_the_manual_has_the_counts():
    names = [name.split("_")[0] for path in PROBLEMS for name in variants_of(path)]
    right, fragile, wrong = map(names.count, STATUSES)
    counts = f"Of {fragile + wrong} mistakes, {wrong} are `wrong` and {fragile} `fragile`; all {right} right twins pass"
    assert counts in " ".join((ROOT / "docs/benchmarks.md").read_text().split())
