"""The tables of a model's trace: its steps, modules, operators and shapes."""

import statistics
from collections.abc import Mapping, Sequence

from kernelrank.formats.profile import ModuleRow, OperatorRow, Profile, StepRow
from kernelrank.render.table import Cell, Row, Table, figure, whole_number, without_empty_columns
from kernelrank.support import units

# The JSON holds every row, and whole shapes.
MAX_ROWS, MAX_STEPS, MAX_SHAPE = 20, 10, 60
STEP_TIMES = {"Host time": "host_ns", "Elapsed": "elapsed_ns", "Kernels": "kernel_ns", "Copies": "copy_ns"}
STEP_TIMES |= {"Idle GPU": "idle_ns"}
SHARED = ["Share", "GPU time", "Calls", "Launches"]


def model_tables(profile: Profile, short: Mapping[str, str], runs: int) -> list[Table]:
    """`short` has the kernels' short names. Totals and counts are divided by `runs`."""

    def shared(row: ModuleRow | OperatorRow) -> list[Cell]:
        counts = (figure(count and count / runs, whole_number) for count in (row.calls, row.count))
        return [figure(row.share, units.percent), figure(row.total_ns / runs, units.ns), *counts]

    def module(row: ModuleRow) -> Row:
        times = (figure(time_ns / runs or None, units.ns) for time_ns in (row.self_ns, row.backward_ns))
        return Row([Cell(row.name, style="code"), *shared(row), *times])

    def operator(row: OperatorRow) -> Row:
        shape = row.shape or ""
        cut = shape if len(shape) <= MAX_SHAPE else shape[:MAX_SHAPE].rpartition(" [")[0] + " …"
        kernel = _shortened(row.kernel, short.get(row.kernel, row.kernel))
        return Row([Cell(row.name, style="code"), _shortened(shape, cut), *shared(row), kernel])

    header = ["Operator", "Shapes", *SHARED, "Main kernel"]
    return [
        _steps(profile.steps or []),
        _largest("Modules", ["Module", *SHARED, "Own time", "Backward"], list(map(module, profile.modules or []))),
        _largest("Operators", header, list(map(operator, profile.operators or []))),
        _largest("Operators by shape", header, list(map(operator, profile.shapes or []))),
    ]


def _shortened(whole: str, text: str) -> Cell:
    return Cell(text, style="code", whole=whole if text != whole else "")


def _largest(title: str, header: list[str], rows: list[Row]) -> Table:
    note = f"The {MAX_ROWS} largest of {len(rows):,} rows are shown." if len(rows) > MAX_ROWS else ""
    return without_empty_columns(Table(header, rows[:MAX_ROWS], title, note))


def _steps(steps: Sequence[StepRow]) -> Table:
    """The first of each GPU, and the median of all of them."""
    lanes: dict[str, list[StepRow]] = {}
    for step in steps:
        lanes.setdefault(f"{step.device} of process {step.pid}", []).append(step)

    def row(name: str, lane: str, of: list[StepRow], style: str = "") -> Row:
        count = figure(statistics.median(step.kernel_count for step in of), whole_number)
        times = (statistics.median(getattr(step, field) for step in of) for field in STEP_TIMES.values())
        place = Cell(lane if len(lanes) > 1 else "")
        return Row([Cell(name), place, count, *(figure(time_ns, units.ns) for time_ns in times)], style=style)

    rows = []
    for lane, own in lanes.items():
        rows += [row(step.name, lane, [step]) for step in own[:MAX_STEPS]]
        rows += [row(f"Median of {len(own):,}", lane, own, "overall")] if len(own) > 2 else []
    note = f"The first {MAX_STEPS} steps are shown." if any(len(own) > MAX_STEPS for own in lanes.values()) else ""
    return without_empty_columns(Table(["Step", "GPU", "Kernel count", *STEP_TIMES], rows, "Steps", note, False))
