import pytest

from kernelrank.support import units


@pytest.mark.parametrize(("share", "text"), [(-0.0001, "0.0%"), (-0.067, "−6.7%"), (1.25, "125%"), (None, "–")])
def test_percentages(share, text):
    assert units.percent(share) == text


@pytest.mark.parametrize(("bounds", "text"), [((99.98, 100.01), "±0.02%"), ((97, 112), "±12%"), (None, "–")])
def test_an_interval_is_shown_by_its_farther_end(bounds, text):
    assert units.spread(100, bounds) == text
