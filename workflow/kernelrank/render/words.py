"""The sentences that the pages and the terminal share."""

from kernelrank.analysis import phrases, roofline
from kernelrank.config.model import GPU_CLOCKS
from kernelrank.formats.measurements import Values
from kernelrank.formats.summary import StudyResult, VariantResult
from kernelrank.support import units

CLOCK_NAMES = {
    "steady": "GPU time for one call among many in a graph, on data that L2 does not hold",
    "cold": "GPU time with L2 flushed",
    "hot": "GPU time with a warm cache",
    "timestamps": "the adapter's time, by its timestamp queries",
    "end_to_end": "host time from the call until the work is done",
}
BANDWIDTHS = {"bytes": "copy", "l2": "L2"}
ABOVE_ROOF = (
    "Roofline can pass 100% because a cache serves some of the bytes that the problem counts, or because the variant "
    "needs less arithmetic."
)
# Fewer shared values are easier to read beside each size.
MANY_VALUES = 3


def settings(values: Values) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items() if not name.startswith("_"))


def telling(sizes: dict[str, Values], size: str) -> Values:
    """Its values, without those that all sizes share, and those that always equal an earlier one."""
    courses: dict[tuple[str, ...], str] = {}
    for name in sizes[size]:
        courses.setdefault(tuple(str(each.get(name)) for each in sizes.values()), name)
    return {name: sizes[size][name] for course, name in courses.items() if len(set(course)) > 1}


def energy(joules: float) -> str:
    unit, size = ("J", 1.0) if joules >= 1 else ("mJ", 1e-3) if joules >= 1e-3 else ("µJ", 1e-6)
    return f"{units.number(joules / size)} {unit}"


def sizes(study: StudyResult) -> dict[str, str]:
    """Each one's values. Where many are the same at all sizes, those stand once, at the end."""
    first, *others = study.sizes.values() or [{}]
    common = {name: value for name, value in first.items() if all(each.get(name) == value for each in others)}
    common = common if others and len(common) >= MANY_VALUES else {}
    own = {size: {name: at[name] for name in at if name not in common} for size, at in study.sizes.items()}
    return {size: text for size, values in (own | {"At every size": common}).items() if (text := settings(values))}


def roles(study: StudyResult, name: str) -> list[str]:
    variant = study.variants[name]
    held = {
        "selected": name == study.selected,
        "baseline": name == study.baseline,
        "peer": variant.peer,
        "CPU": variant.on_cpu,
        "unchecked": variant.status == "ok" and not variant.checked,
    }
    return [role for role, holds in held.items() if holds]


def headline_size(study: StudyResult) -> str:
    """The largest size that counts for the Final."""
    return next((size for size in reversed(study.sizes) if size in study.final_sizes), "")


def origin(study: StudyResult) -> str:
    if study.origin == "imported":
        return "imported from traces" + (f" of {study.machine.gpu}" if study.machine.gpu else "")
    if study.origin == "measured" and not study.machine.gpu and not any(v.sizes for v in study.variants.values()):
        lacked_gpu = any(variant.status == "not_measured" for variant in study.variants.values())
        return "nothing was timed, " + ("on a machine with no GPU in use" if lacked_gpu else "since no variant passed")
    day = f", {study.date[:10]}" if study.date else ""
    return f"{study.origin} on {study.timed_on or f'the CPU ({study.machine.cpu})'}{day}"


def cautions(study: StudyResult) -> list[str]:
    own = [f"{name}: {text}" for name, variant in study.variants.items() for text in variant.warnings]
    return study.warnings + own


def shared_notes(study: StudyResult) -> list[str]:
    """Notes on a tool that is missing, said once for the study."""
    notes = (note.partition("\n")[0] for variant in study.variants.values() for note in variant.notes)
    return list(
        dict.fromkeys(
            note for note in notes if note.startswith(("Not profiled", "No counters", "Not sanitized", "Not built"))
        )
    )


def clock(study: StudyResult) -> str:
    return (
        "the GPU's busy time"
        if study.origin == "imported"
        else CLOCK_NAMES.get(study.rank_by, f"the {study.rank_by} that the program prints, turned into a time")
    )


def fastest(study: StudyResult, size: str) -> list[str]:
    """Those that share the best rank at a size. A time on the host is no rival of one on the GPU's clock."""
    ranks = {name: at.rank for name, v in study.variants.items() if (at := v.sizes.get(size)) and at.rank}
    if study.rank_by in GPU_CLOCKS:
        ranks = {name: rank for name, rank in ranks.items() if not study.variants[name].on_cpu} or ranks
    return [name for name, rank in ranks.items() if rank == min(ranks.values())]


def excerpt(study: StudyResult, names: list[str], most: int) -> tuple[list[str], str]:
    """The first `most` of these variants, always with the selected one and the baseline, and a word on the rest."""
    kept = sorted(names, key=lambda name: name not in (study.selected, study.baseline))[:most]
    rest = [name for name in names if name not in kept]
    note = f"{len(kept)} of {len(names)} variants are shown. Left out: {phrases.listed(rest, 3)}." if rest else ""
    return [name for name in names if name in kept], note


def ranking_note(study: StudyResult) -> str:
    on_host = study.rank_by in GPU_CLOCKS and any(v.on_cpu and v.sizes for v in study.variants.values())
    told, size = [f"Times are medians of {clock(study)}."], headline_size(study)
    told += ["CPU variants are timed on the host, so compare those in the end-to-end table."] * on_host
    at_size = [at for variant in study.variants.values() if (at := variant.sizes.get(size))]
    if len(study.sizes) > 1:
        final = "the geometric mean over the sizes" if len(study.final_sizes) > 1 else f"the time at size {size}"
        if study.calls and len(study.final_sizes) > 1:
            counts = ", ".join(f"{study.calls[each]:,g} at {each}" for each in study.final_sizes)
            final = f"the mean time of a call, with {counts}"
        told += ["Under each size, bold marks the fastest and those that tie with it.", f"Final is {final}."]
        if any(at.rates or at.memory_bytes for at in at_size):
            told.append(f"The columns after the sizes are for size {size}.")
    if study.rank_by in GPU_CLOCKS and any(at.host_ms for at in at_size):
        told.append("Host is what launching one call costs the CPU, which that time leaves out.")
    told.append(f"Speedups are over {study.baseline}.")
    if study.noise_floor is not None:
        told.append(f"Timed twice, one variant differed from itself by {study.noise_floor:.2%}: the noise floor.")
    if shares := [at.roofline for at in at_size if at.roofline]:
        told.append("Roofline is the share reached of the GPU's measured bandwidth or arithmetic rate.")
        told += [ABOVE_ROOF] * (max(shares) > roofline.CEILING_NOISE)
    return " ".join(told)


def check(variant: VariantResult) -> str:
    if variant.status != "ok":
        return variant.status
    if not variant.checked:
        return "unchecked: there is no reference to hold it against"
    error = "bit for bit" if not variant.error else f"largest error {variant.error:.2g}"
    sizes = units.count(len(variant.checked_sizes), "size")
    sanitized = "; compute-sanitizer found nothing" if variant.sanitized else ""
    sizes += f" and on {units.count(variant.harder_cases, 'harder input')}" * bool(variant.harder_cases)
    return f"passed at {sizes}, {error} (tolerance: {variant.tolerance}){sanitized}"


def room_left(variant: VariantResult) -> list[str]:
    lines = []
    for name, at in variant.sizes.items():
        if at.roofline:
            limit = "copy bandwidth" if at.bound == "memory" else "arithmetic ceiling"
            room = (
                f"at most {units.ratio(1 / at.roofline)} is left"
                if at.roofline < 1
                else "only doing less than work() counts can gain more"
            )
            share = units.percent(at.roofline)
            lines.append(f"At size {name} it is {at.bound}-bound and reaches {share} of the {limit}: {room}.")
    return lines


def method(study: StudyResult) -> list[tuple[str, str]]:
    machine, state = study.machine, study.conditions
    ceilings = [
        f"{BANDWIDTHS.get(name, name)} {units.amount(rate, 'B/s' if name in BANDWIDTHS else 'FLOP/s')}"
        for name, rate in study.ceilings.items()
    ]
    memory = units.amount(machine.gpu_memory_bytes, "B") if machine.gpu_memory_bytes else None
    readings = []
    if state:
        pairs = [(state.sm_clock_mhz, "SM clock {:.0f} MHz"), (state.memory_clock_mhz, "memory clock {:.0f} MHz")]
        pairs += [
            (state.utilisation, "{:.0%} busy"),
            (state.power_w, "{:.0f} W on average"),
            (state.peak_power_w, "{:.0f} W at most"),
        ]
        pairs += [(state.temperature_c, "up to {:.0f} °C")]
        readings = [text.format(value) for value, text in pairs if value is not None]
        readings += [f"throttled by {why} {share:.0%} of the time" for why, share in state.throttled.items()] or [
            "no throttling reported"
        ]
    versions = {v.profile.nsys_version for v in study.variants.values() if v.profile and v.profile.nsys_version}
    facts = {
        "Origin": origin(study),
        "GPU": ", ".join(
            filter(
                None,
                (machine.gpu, machine.arch, memory),
            )
        ),
        "Driver": f"{machine.driver}, for CUDA {machine.cuda}" if machine.driver else "",
        "CPU": machine.cpu or "",
        "Software": ", ".join(
            [*(f"{name} {v}" for name, v in machine.software.items()), *(f"nsys {v}" for v in sorted(versions))]
        ),
        "Sizes": "; ".join(f"{name}: {settings(values)}" for name, values in study.sizes.items() if values),
        "Also checked at": "; ".join(settings(values) for values in study.check_sizes.values()),
        "Clock": f"{study.rank_by}: {clock(study)}",
        "Ties": f"below {units.percent(study.tie)}"
        + (f" or {study.tie_ms * 1e3:g} µs" if study.tie_ms else "")
        + ("" if study.noise_floor is None else f", or the noise floor of {study.noise_floor:.2%}"),
        "Timing": f"{study.timing_s:.1f} s, with up to {study.time_budget_s:g} s for a variant at a size"
        if study.timing_s
        else "",
        "Ceilings": ", ".join(ceilings),
        "While timing": ", ".join(readings),
    }
    return [(name, text) for name, text in facts.items() if text]


def end_to_end_ms(study: StudyResult) -> dict[str, dict[str, float]]:
    """By variant and size. Empty unless CPU and GPU variants meet in a study that is ranked on GPU time."""
    times = {
        name: {size: at.clocks_ms["end_to_end"] for size, at in variant.sizes.items() if "end_to_end" in at.clocks_ms}
        for name, variant in study.in_rank_order()
    }
    mixed = len({study.variants[name].on_cpu for name, own in times.items() if own}) == 2
    return {name: own for name, own in times.items() if own} if mixed and study.rank_by != "end_to_end" else {}


def end_to_end_winners(study: StudyResult) -> dict[str, str]:
    """By size, among the variants that are right."""
    times = {name: own for name, own in end_to_end_ms(study).items() if study.variants[name].status == "ok"}
    at = {size: {name: own[size] for name, own in times.items() if size in own} for size in study.sizes}
    return {size: min(present, key=present.__getitem__) for size, present in at.items() if present}


def crossover(study: StudyResult) -> str:
    times, winners = end_to_end_ms(study), dict[str, list[str]]()
    for size, name in end_to_end_winners(study).items():
        if len({study.variants[each].on_cpu for each, own in times.items() if size in own}) == 2:
            winners.setdefault(f"the {'CPU' if study.variants[name].on_cpu else 'GPU'} ({name})", []).append(size)
    wins = [f"{side} is the fastest at {phrases.listed(sizes)}" for side, sizes in winners.items()]
    text = "Host time from the call until the work is done, with the least median in bold."
    return f"{text} On this clock {'; '.join(wins)}." if wins else text
