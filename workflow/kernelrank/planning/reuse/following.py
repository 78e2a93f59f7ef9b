"""Running a stage so that it leaves a record of what it depended on."""

import contextlib
import glob
import importlib.util
import json
import os
import shutil
import subprocess
from collections.abc import Callable
from pathlib import Path

from kernelrank.formats.reads import Reads
from kernelrank.planning import layout
from kernelrank.planning.jobs import StudyJob, VariantJob, read_job
from kernelrank.planning.reuse import present, sweeps
from kernelrank.planning.reuse.guessing import guess
from kernelrank.planning.reuse.learning import delegate, learn
from kernelrank.planning.reuse.owners import Owners
from kernelrank.support import accesses, digests, files
from kernelrank.support.code_text import SOURCE_SUFFIXES


def run(stage: str, folder: Path, work: Callable[[], None]) -> None:
    if stage not in (*layout.FOLLOWED, *layout.UNDISTURBED):
        work()
        return
    layout.reads(stage, folder).unlink(missing_ok=True)
    if stage in layout.FOLLOWED:
        job = read_job(folder, VariantJob)
        save(stage, folder, job, _followed(job, work))
    else:
        variants = list(read_job(folder, StudyJob).variants.values()) if stage == "time" else [str(folder)]
        _write(stage, folder, _undisturbed(variants, work))


def save(stage: str, folder: Path, job: VariantJob, reads: Reads) -> None:
    _write(stage, folder, sweeps.with_earlier(job, stage, reads))
    if stage == "check" and job.ledger:
        sweeps.note_check(job, folder)


def _write(stage: str, folder: Path, reads: Reads) -> None:
    files.write(layout.reads(stage, folder), json.dumps(reads, default=vars))  # a file's name need not be UTF-8


def follow(work: Callable[[], None], owners: Owners, gpu: bool) -> accesses.Accesses:
    def before_first_use(path: str) -> None:
        if path.endswith(".py") and owners.of(path) == "user":
            _drop_old_bytecode(path)

    if gpu:
        _load_cuda_module()
    return accesses.follow(work, before_first_use)


def _followed(job: VariantJob, work: Callable[[], None]) -> Reads:
    made = layout.build_dir(job.study.name, job.variant.name) if job.variant.always_made else None
    owners = Owners(made)
    return record(job, follow(work, owners, bool(job.gpus)), owners, made)


def record(job: VariantJob, seen: accesses.Accesses, owners: Owners, made: Path | None = None) -> Reads:
    if program := delegate(seen):
        seen.blind = f"it hands work to {program}"
    for path in guess(job, made, owners) if seen.blind else ():
        seen.add(path, "read")
    return learn(job, seen, owners)


def _undisturbed(variants: list[str], work: Callable[[], None]) -> Reads:
    """Following a timing or a profile would distort it. It is enough that the files were those that were checked."""
    checked = [each for folder in variants for reads in present.of_variant(folder) for each in reads.files.items()]
    sources = {path: digests.version(path) for path, _ in checked if path.endswith(SOURCE_SUFFIXES)}
    for path in sources:
        _drop_old_bytecode(path)

    def changed() -> set[str]:
        now = present.Present()
        return {path for path, content in checked if not now.has(path, content)}

    before = changed()
    work()
    saved = {path for path, version in sources.items() if digests.was_saved(path, version)}
    return Reads(unsettled=sorted(before | changed() | saved))


def _drop_old_bytecode(source: str) -> None:
    """Python matches bytecode by size and whole seconds, so it can outlive a quick edit or a copy with its date."""
    folder, name = os.path.split(source)
    caches = {Path(folder, "__pycache__"), Path(importlib.util.cache_from_source(source)).parent}  # PYTHONPYCACHEPREFIX
    for bytecode in (path for cache in caches for path in cache.glob(f"{glob.escape(name.removesuffix('.py'))}.*.pyc")):
        with contextlib.suppress(OSError):
            if bytecode.stat().st_mtime_ns < os.stat(source).st_ctime_ns:
                bytecode.unlink()


def _load_cuda_module() -> None:
    """After a boot, CUDA's first user loads it through a setuid program, which a followed process cannot start."""
    if not os.path.exists("/dev/nvidia-uvm") and (loader := shutil.which("nvidia-modprobe")):
        subprocess.run([loader, "--unified-memory", "--create-nvidia-device-file=0"], capture_output=True, check=False)
