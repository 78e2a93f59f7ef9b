"""The capture stage: a model's step, run to learn where its time goes, or what one of its sites is called with."""

import contextlib
from dataclasses import replace
from pathlib import Path

from kernelrank.analysis import fitting
from kernelrank.config.model import Study, Subject
from kernelrank.device import claims, machine
from kernelrank.engine import fork_client, fork_server, preloading
from kernelrank.engine.faults import Blame
from kernelrank.engine.worker import EndedError, ForkedWorker
from kernelrank.formats.sites import Captured
from kernelrank.kinds import load_studies
from kernelrank.stages.jobs import CaptureJob, read_job, write_job
from kernelrank.stages.plan import capture_job
from kernelrank.store import captures, current, layout, learning, pruning
from kernelrank.store.owners import Owners
from kernelrank.support import files, serial, ticker, usercode
from kernelrank.support.errors import KernelrankError, MachineError, UnfitError


def capture(folder: Path) -> None:
    """A model that fails costs its own studies, and no other. A size that does not fit, even alone, is left out."""
    job = read_job(folder, CaptureJob)
    subject, unfit = job.study.subject, dict[str, str]()
    assert subject is not None
    with contextlib.ExitStack() as stack:
        cards = [claims.lock_path(stack.enter_context(claims.claim_gpu()))] if job.gpus else []
        lock = stack.enter_context(contextlib.closing(claims.SharedLock([*fork_client.run_lock(), *cards])))
        # A model's own step is timed, so it is alone from the start.
        captured = _attempt(job, subject, folder) if subject.site else Captured()
        if captured.unfit or not subject.site:
            lock.keep_alone()
            while (captured := _attempt(job, subject, folder)).unfit and len(subject.sizes) > 1:
                unfit |= captured.unfit
                subject = replace(subject, sizes={name: at for name, at in subject.sizes.items() if name not in unfit})
    if captured.error:
        Blame(layout.log("capture", folder)).require_own(job.label, captured.error)
    captured.unfit |= unfit
    captured.notes += [f"Size {size} was left out of the capture: {fitting.cause(why)}" for size, why in unfit.items()]
    serial.save(layout.output("capture", folder), captured)
    pruning.prune(folder.parent, keep=1)  # each may hold gigabytes


def _attempt(job: CaptureJob, subject: Subject, folder: Path) -> Captured:
    server = fork_server.for_libraries(preloading.of_problem(job.study, bool(job.gpus)))
    with contextlib.closing(ForkedWorker(server, layout.log("capture", folder), followed=True)) as worker:
        worker.limit_s = float("inf")  # a model may be downloading
        try:
            captured: Captured = worker.call(_run, subject, folder.resolve())
        except EndedError as ended:
            captured = Captured(f"{subject.model}: its process {ended.finished.describe()}")
        variant = next(iter(job.study.variants.values()))
        current.add(str(folder), learning.learn(variant, worker.accesses(), Owners.shared(None), job.planner))
    return captured


def _run(subject: Subject, folder: Path) -> Captured:
    try:
        from kernelrank.models.capture import capture as calls_of
        from kernelrank.models.survey import survey

        return calls_of(subject, folder) if subject.site else survey(subject)
    except MachineError:
        raise
    except UnfitError as error:
        return Captured(
            f"Size {error.size} does not fit in memory: {fitting.cause(str(error))}", unfit={error.size: str(error)}
        )
    except KernelrankError as error:
        return Captured(str(error))
    except (Exception, SystemExit) as error:
        files.require_space(folder)
        message = usercode.explain(error)[1]
        return Captured(message if message.startswith(subject.model) else f"{subject.model}: {message}")


def captured_studies(config: str, name: str) -> dict[str, Study]:
    """For a command: the study, captured now if it has to be, and those that it applies."""
    chosen = captures.Current()
    study = (studies := load_studies(config, [name], chosen))[name]
    if not study.is_pending:
        return studies
    folder = Path(study.dialect.capture)
    write_job(folder, capture_job(study, machine.describe()))
    with ticker.running(f"capture {name}"):
        capture(folder)
    return load_studies(config, [name], chosen)
