"""A study's answer in a few sentences: who won, over whom, and how surely."""

from kernelrank.formats.summary import Gap, StudyResult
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


def _ratio(study: StudyResult, name: str, other: str) -> float:
    return (study.variants[other].final_ms or 0) / (study.variants[name].final_ms or 1)


def _claim(study: StudyResult) -> str:
    name, rival, peer = study.selected, study.rival, best_peer(study)
    if name is None:
        return "No variant could be selected"
    if rival is None:
        return f"{name} is the only ranked variant, at {units.ms(study.variants[name].final_ms)}"
    rank, ratio = study.variants[name].rank, _ratio(study, name, rival)
    if rank == study.variants[rival].rank:
        text = f"{name} ties with {rival}: {units.ratio(ratio)}"
    elif ratio > 1:
        text = f"{name} is {units.ratio(ratio)} faster than {rival}"
    else:
        text = f"{name} is selected, but loses to {rival}: it runs at {units.ratio(ratio)} its speed"
    if peer is None:
        return text
    over_peer = _ratio(study, name, peer)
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
            else f"at {''.join(sizes)}"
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
    named = [f"{size} ({values})" if (values := words.settings(study.sizes[size])) else size for size in sizes]
    return " and ".join(filter(None, [", ".join(named[:-1]), named[-1]]))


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
    return [*filter(None, [by_size(study)]), *(f"{lead} {_some(names)}." for lead, names in parts if names)]


def _some(names: list[str], most: int = 4) -> str:
    return ", ".join(names[:most]) + (f" and {len(names) - most} more" if len(names) > most else "")


def why(study: StudyResult) -> str:
    pair = {study.selected, study.rival}
    return next((gap.sentence for gap in study.gaps if {gap.slower, gap.faster} == pair), "")


def missed(study: StudyResult) -> list[Gap]:
    """The gaps behind the speedup targets that failed, other than the selected variant's own."""
    pairs = [{t.variant, t.over} for t in study.targets if t.kind == "speedup" and t.status == "fail"]
    return [gap for gap in study.gaps if {gap.slower, gap.faster} in pairs and gap.sentence != why(study)]
