"""The render stage: every study's result to the summary and its pages."""

from pathlib import Path

import kernelrank
from kernelrank.formats import summary
from kernelrank.planning import layout
from kernelrank.planning.jobs import PagesJob, read_job
from kernelrank.render.pages import write_pages
from kernelrank.support import serial


def render(folder: Path) -> None:
    job = read_job(folder, PagesJob)
    studies = {
        name: serial.load(layout.output("judge", place), summary.StudyResult) for name, place in job.studies.items()
    }
    write_pages(summary.Summary(summary.FORMAT, studies, kernelrank.__version__), folder)
