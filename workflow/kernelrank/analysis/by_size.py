"""The best right variant at each size."""

from kernelrank.analysis import statistics
from kernelrank.analysis.ranking import is_slower
from kernelrank.analysis.standings import Standings
from kernelrank.analysis.statistics import Estimate
from kernelrank.config.model import GPU_CLOCKS
from kernelrank.formats.summary import Choice


def winners(standings: Standings) -> dict[str, str]:
    """It stays with the selected variant, unless the data tell that another is faster. That may be the baseline."""
    study, selected, found = standings.study, standings.selected(), {}
    for size in study.by_size(list(study.sizes)):
        times = {name: time for name, time in _times(standings, size).items() if not study.variants[name].peer}
        if best := min(times, key=lambda name: times[name].value, default=None):
            stays = selected in times and not is_slower(times[selected or ""], times[best], standings.margin(size))
            found[size] = selected if selected and stays else best
    return found


def _times(standings: Standings, size: str) -> dict[str, Estimate]:
    """A time on the host is no rival of one on the GPU's clock, whose data lie elsewhere."""
    study = standings.study
    names = [name for name, each in study.variants.items() if not (each.on_cpu and study.rank_by in GPU_CLOCKS)]
    return {
        name: time
        for name in names
        if (time := standings.comparable_time(name, size)) and not standings.fragility(name)
    }


def final(standings: Standings, clock: str | None = None) -> Estimate | None:
    chosen, sizes = winners(standings), standings.study.final_sizes
    times = {
        size: time
        for size in sizes
        if size in chosen and (time := standings.comparable_time(chosen[size], size, clock))
    }
    return statistics.combined(times, standings.study.final) if len(times) == len(sizes) else None


def choices(standings: Standings) -> dict[str, Choice]:
    study, selected, found = standings.study, standings.selected(), {}
    for size, name in winners(standings).items():
        times, samples = _times(standings, size), standings.samples(name, size)
        peers = [each for each in times if study.variants[each].peer]
        peer = min(peers, key=lambda each: times[each].value, default=None)
        found[size] = Choice(
            name,
            study.variants[name].labelled_points[samples.point] if samples else {},
            times[selected].value / times[name].value if selected and selected in times else None,
            peer if peer and is_slower(times[name], times[peer], standings.margin(size)) else None,
        )
    return found
