"""Running a program variant under a profiler."""

import typing
from pathlib import Path

from kernelrank.measure.worker.task import TIMING_SEED, Task
from kernelrank.planning.jobs import VariantJob
from kernelrank.profilers.nsys import command
from kernelrank.support import processes
from kernelrank.support.errors import VariantError

if typing.TYPE_CHECKING:
    from kernelrank.measure.runner import StandaloneRunner

# For a profiler to start, and to write and export its report.
PROFILER_OWN_S = 120.0


def run_program(
    job: VariantJob, task: Task, label: str, wrapper: list[str], log: Path, patience: float
) -> processes.Finished:
    """At its largest size, just as it was timed."""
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
