"""What the two profilers share: which points they run, and how they run a program."""

import typing
from pathlib import Path

from kernelrank.formats.measurements import Known
from kernelrank.measure.worker.task import TIMING_SEED, Task
from kernelrank.planning import layout
from kernelrank.planning.jobs import VariantJob
from kernelrank.profilers.nsys import command
from kernelrank.support import processes, serial
from kernelrank.support.errors import VariantError

if typing.TYPE_CHECKING:
    from kernelrank.measure.runner import StandaloneRunner

# For a profiler to start, and to write and export its report.
PROFILER_OWN_S = 120.0


def run_program(
    job: VariantJob, task: Task, label: str, wrapper: list[str], log: Path, patience: float
) -> processes.Finished:
    """Run a program under a profiler, at its largest size and just as it was timed."""
    from kernelrank.measure.bench import Bench

    bench = Bench(task)
    bench.use(job.study.largest_size(job.variant), TIMING_SEED)
    try:
        runner = typing.cast("StandaloneRunner", bench.open(job.variant, label).runner)
    except VariantError as error:
        return processes.Finished(1, str(error))
    runner.restore()
    limit_s = job.variant.timeout_s * patience + PROFILER_OWN_S
    return processes.run(
        [*wrapper, *runner.command], log, limit_s, runner.environment(command.environment()), runner.cwd
    )


def contenders(labels: list[str], folder: Path, sizes: list[str]) -> list[str]:
    """The points worth profiling: all but those that a finished sweep has dropped at every one of these sizes."""
    known = serial.load(folder / layout.KNOWN, Known) if (folder / layout.KNOWN).exists() else Known()
    if not all(size in known.sweeps for size in sizes):
        return labels
    kept = {label for size in sizes for label, point in known.sweeps[size].items() if not point.dropped}
    return [label for label in labels if label in kept] or labels
