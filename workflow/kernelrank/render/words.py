"""The sentences that the pages and the terminal share."""

from kernelrank.config.model import GPU_CLOCKS
from kernelrank.formats.measurements import Values
from kernelrank.formats.summary import StudyResult, VariantResult
from kernelrank.support import units

CLOCK_NAMES = {
    "cold": "GPU time with L2 flushed",
    "hot": "GPU time with a warm cache",
    "end_to_end": "host time from the call until the work is done",
}
BANDWIDTHS = {"bytes": "copy", "l2": "L2"}
ABOVE_ROOF = (
    " A roofline share passes 100% where a variant does less than work() counts, as when it finds bytes again in a"
    " cache, or where it outruns the plain copy or product that measured the ceiling."
)


def settings(values: Values) -> str:
    return ", ".join(f"{name}={value}" for name, value in values.items())


def energy(joules: float) -> str:
    unit, size = ("J", 1.0) if joules >= 1 else ("mJ", 1e-3) if joules >= 1e-3 else ("µJ", 1e-6)
    return f"{units.number(joules / size)} {unit}"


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
    return f"{study.origin} on {study.machine.gpu or f'the CPU ({study.machine.cpu})'}{day}"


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
        else CLOCK_NAMES.get(study.rank_by, f"the printed {study.rank_by}, as a time (a rate as the time for one)")
    )


def ranking_note(study: StudyResult) -> str:
    on_host = study.rank_by in GPU_CLOCKS and any(v.on_cpu and v.sizes for v in study.variants.values())
    text = f"Medians of {clock(study)}{', and of host time for CPU variants' if on_host else ''}."
    if len(study.sizes) > 1:
        final = "their geometric mean" if len(study.final_sizes) > 1 else f"the time at {headline_size(study)}"
        if study.calls and len(study.final_sizes) > 1:
            counts = ", ".join(f"{study.calls[size]:,g} at {size}" for size in study.final_sizes)
            final = f"the mean time of a call, with {counts}"
        text += f" Final is {final}; the columns after the sizes are at {headline_size(study)}."
    elif values := settings(study.sizes.get(headline_size(study), {})):
        text += f" The size is {values}."
    floor = "" if study.noise_floor is None else f" Noise floor: {study.noise_floor:.2%}."
    shares = [at.roofline or 0 for v in study.variants.values() if (at := v.sizes.get(headline_size(study)))]
    return f"{text} Speedups are over {study.baseline}.{floor}{ABOVE_ROOF if max(shares, default=0) > 1 else ''}"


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
            lines.append(
                f"At {name} it is {at.bound}-bound and reaches {units.percent(at.roofline)} of the {limit}: {room}."
            )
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


def crossover(study: StudyResult) -> str:
    times, winners = end_to_end_ms(study), dict[str, list[str]]()
    for size in study.sizes:
        present = [name for name, own in times.items() if size in own]
        if len({study.variants[name].on_cpu for name in present}) == 2:
            fastest = min(present, key=lambda name: times[name][size])
            side = f"the {'CPU' if study.variants[fastest].on_cpu else 'GPU'} ({fastest})"
            winners.setdefault(side, []).append(size)
    wins = [f"{side} has the least median at {', '.join(sizes)}" for side, sizes in winners.items()]
    return f"Host time from the call until the work is done: {'; '.join(wins)}." if wins else ""
