"""A study's answer in a few sentences: who won, over whom, and how surely."""

from kernelrank.analysis import phrases
from kernelrank.formats.summary import StudyResult
from kernelrank.render import words
from kernelrank.support import units


def headline(study: StudyResult) -> str:
    claim, sure = claim_and_certainty(study)
    return f"{claim} ({sure})." if sure else f"{claim}."


def claim_and_certainty(study: StudyResult) -> tuple[str, str]:
    claim = _claim(study)
    return (f"Do not trust this: {claim}", study.doubt) if study.doubt else (claim, _certainty(study))


def best_peer(study: StudyResult) -> str | None:
    """None if the headline names it already."""
    peer = next((name for name, variant in study.in_rank_order() if variant.peer and variant.rank), None)
    return None if peer in (study.selected, study.rival) else peer


def speedup(study: StudyResult, name: str, other: str) -> float:
    return (study.variants[other].final_ms or 0) / (study.variants[name].final_ms or 1)


def _claim(study: StudyResult) -> str:
    name, rival, peer = study.selected, study.rival, best_peer(study)
    if name is None:
        return "No variant could be selected"
    if rival is None:
        return f"{name} is the only ranked variant, at {units.ms(study.variants[name].final_ms)}"
    rank, ratio = study.variants[name].rank, speedup(study, name, rival)
    if rank == study.variants[rival].rank:
        text = f"{name} ties with {rival}: {units.ratio(ratio)}"
    elif ratio > 1:
        text = f"{name} is {units.ratio(ratio)} faster than {rival}"
    else:
        text = f"{name} is selected, but loses to {rival}: it runs at {units.ratio(ratio)} its speed"
    if peer is None:
        return text
    over_peer = speedup(study, name, peer)
    if rank == study.variants[peer].rank:
        return f"{text}, and ties with the best peer, {peer}"
    if over_peer < 1:
        return f"The peer {peer} is {units.ratio(1 / over_peer)} faster than {name}. {text}"
    return f"{text}, and is {units.ratio(over_peer)} faster than the best peer, {peer}"


def _certainty(study: StudyResult) -> str:
    if study.selected is None:
        return ""
    parts = []
    if len(study.sizes) > 1:
        sizes = study.final_sizes
        parts.append(
            f"{'weighted ' * bool(study.calls)}mean over {len(sizes)} sizes"
            if len(sizes) > 1
            else f"at size {''.join(sizes)}"
        )
    if study.rival == study.baseline:
        bounds = study.variants[study.selected].speedup_interval
        over = f" over {study.baseline}" if best_peer(study) else ""
        parts.append(f"95% interval {units.interval(bounds)}{over}" if bounds else "measured once, with no interval")
    return "; ".join(parts)


def by_size(study: StudyResult) -> str:
    """Where one winner is the wrong answer."""
    wins: dict[str, list[str]] = {}
    peers: dict[str, list[str]] = {}
    for size, choice in study.by_size.items() if len(study.sizes) > 1 else ():
        if choice.variant != study.selected:
            point = study.variants[choice.variant].sizes[size].point
            wins.setdefault(choice.variant + f" with {point}" * bool(point), []).append(size)
        if choice.faster_peer:
            peers.setdefault(choice.faster_peer, []).append(size)
    parts = [f"{name} {_gain(study, sizes)} at {_with_values(study, sizes)}" for name, sizes in wins.items()]
    parts += [f"the peer {name} is the fastest at {_with_values(study, sizes)}" for name, sizes in peers.items()]
    return f"By size, {'; '.join(parts)}." if parts else ""


def _gain(study: StudyResult, sizes: list[str]) -> str:
    gains = sorted(gain for size in sizes if (gain := study.by_size[size].gain))
    span = " to ".join(dict.fromkeys(map(units.ratio, [*gains[:1], *gains[-1:]])))
    return f"is {span} faster than {study.selected}" if len(gains) == len(sizes) else "is the best"


def _with_values(study: StudyResult, sizes: list[str]) -> str:
    told = {size: words.settings(words.telling(study.sizes, size)) for size in sizes}
    return phrases.listed([f"{size} ({values})" if values else size for size, values in told.items()])


def company(study: StudyResult) -> list[str]:
    """What the headline leaves out: other sizes' winners, ties, and peers that are ahead."""
    rank = study.variants[study.selected].rank if study.selected else None
    named = (study.selected, study.rival, best_peer(study))
    others = {n: v.rank for n, v in study.in_rank_order() if rank and v.rank and n not in named}
    tied, ahead = [n for n in others if others[n] == rank], [n for n in others if others[n] < (rank or 0)]
    failed = [name for name, variant in study.variants.items() if variant.status != "ok" or variant.message]
    parts = (
        (f"{study.selected} shares its rank with", tied),
        (f"{study.selected} loses to", ahead),
        ("Not ranked:", failed),
    )
    sentences = [f"{lead} {phrases.listed(names, 4)}." for lead, names in parts if names]
    return [*filter(None, [by_size(study), other_clock(study)]), *sentences]


def other_clock(study: StudyResult) -> str:
    """Where the table of end-to-end times has another winner than the ranking."""
    wins: dict[str, list[str]] = {}
    for size, name in words.end_to_end_winners(study).items():
        if name not in words.fastest(study, size):
            wins.setdefault(name + " (on the CPU)" * study.variants[name].on_cpu, []).append(size)
    if not wins:
        return ""
    return (
        "All that is GPU time, which counts if you queue the work and go on. If you wait for each call, launching "
        f"counts too, and the fastest is {'; '.join(f'{name} at {phrases.listed(at)}' for name, at in wins.items())}."
    )


def why(study: StudyResult) -> str:
    """Empty where it would only repeat the headline, as with one size and no trace."""
    pair = {study.selected, study.rival}
    said = next((gap.sentence for gap in study.gaps if {gap.slower, gap.faster} == pair), "")
    return said if len(study.sizes) > 1 or ". " in said else ""
