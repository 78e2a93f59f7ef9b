"""A progress bar in place of Snakemake's block for each job, and the ranking as the terminal's last words."""

import atexit
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, TextColumn, TimeElapsedColumn
from rich.progress import Progress as Bar

from kernelrank.planning import layout
from kernelrank.support import files

# Drawing takes the CPU from whatever is being timed.
REFRESHES_PER_S = 1
CHATTER = re.compile(r"Select jobs to execute|Execute \d+ jobs|Using shell|Updating checkpoint|DAG of jobs will be")


class Progress(logging.Handler):
    """Follows Snakemake's log. On a terminal it moves one bar; elsewhere it prints a line for each finished study.

    A dry run lists its jobs.
    """

    def __init__(self, label: Callable[[str, dict[str, str]], str], is_dry: Callable[[], bool]) -> None:
        super().__init__()
        self._label, self._is_dry = label, is_dry
        self._done = self._total = 0
        self._running: dict[str, tuple[str, str]] = {}  # output -> stage and label
        self._console = Console(stderr=True, markup=False, highlight=False, emoji=False)
        self._bar = Bar(
            *(BarColumn(), MofNCompleteColumn(), TimeElapsedColumn(), TextColumn("{task.description}", markup=False)),
            console=self._console,
            transient=True,
            refresh_per_second=REFRESHES_PER_S,
            redirect_stdout=False,
        )
        self._task = self._bar.add_task("")

    def emit(self, record: logging.LogRecord) -> None:
        event, facts = str(getattr(record, "event", "")), vars(record)
        if event == "run_info" and (total := re.search(r"^total\s+(\d+)", record.getMessage(), re.MULTILINE)):
            self._total = int(total[1])
        elif event == "progress":
            self._total = facts.get("total", self._total)
        elif event == "job_info":
            self._started(facts["rule_name"], facts.get("wildcards") or {})
        elif event == "job_error":
            self._bar.live.stop()
            logs = "".join(f" Its log is {log}." for log in facts.get("log") or [])
            print(f"kernelrank: the {facts.get('rule_name')} stage failed.{logs}", file=sys.stderr)
        doing = " ".join(next(reversed(self._running.values()), ()))
        self._bar.update(self._task, completed=self._done, total=max(self._total, self._done), description=doing)

    def _started(self, stage: str, wildcards: dict[str, str]) -> None:
        """A quiet Snakemake does not log that a job has ended, so its output tells."""
        for output in [path for path in self._running if Path(path).exists()]:
            self._finished(Path(output).parent, *self._running.pop(output))
        label = self._label(stage, wildcards)
        if self._is_dry():
            print(f"{stage} {label}".strip(), file=sys.stderr)
            return
        if stage in layout.OUTPUTS:
            self._running[layout.OUTPUTS[stage].format_map(wildcards)] = stage, label
        if stage == "search":  # it prints its own progress
            self._bar.live.stop()
        elif self._console.is_interactive:
            self._bar.start()

    def _finished(self, folder: Path, stage: str, label: str) -> None:
        self._done += 1
        if stage == "time" and (folder / layout.TERMINAL).exists():
            self._console.print(files.read_text(folder / layout.TERMINAL), soft_wrap=True)
        if stage == "judge" and not self._console.is_interactive:
            print(f"[{self._done}/{max(self._total, self._done)}] {label} is done", file=sys.stderr)

    def close(self) -> None:
        self._bar.live.stop()
        super().close()


def install(label: Callable[[str, dict[str, str]], str], is_dry: Callable[[], bool]) -> None:
    from snakemake.logging import logger

    logger.addHandler(Progress(label, is_dry))
    logger.addFilter(lambda record: not CHATTER.match(str(record.msg)))


def end() -> None:
    from snakemake.logging import logger

    for handler in logger.handlers:
        if isinstance(handler, Progress):
            handler.close()


def finish(pages: str) -> None:
    """Printed at exit, because Snakemake has a line of its own to add after the last job."""
    end()
    if pages and (path := Path(pages, layout.TERMINAL)).exists():
        atexit.register(print, f"\n{files.read_text(path)}Report: {layout.REPORT}")
