"""One line for each job, in place of Snakemake's block, and the ranking as the terminal's last words."""

import atexit
import logging
import re
import sys
from collections.abc import Callable
from pathlib import Path

from kernelrank import files, layout

CHATTER = re.compile(r"Select jobs to execute|Execute \d+ jobs|Using shell|Updating checkpoint|DAG of jobs will be")


class Progress(logging.Handler):
    def __init__(self, label: Callable[[str, dict[str, str]], str]) -> None:
        super().__init__()
        self._label = label
        self._started = self._total = 0

    def emit(self, record: logging.LogRecord) -> None:
        event, facts = str(getattr(record, "event", "")), vars(record)
        if event == "run_info" and (total := re.search(r"^total\s+(\d+)", record.getMessage(), re.MULTILINE)):
            self._total = int(total[1])
        elif event == "progress":
            self._total = facts.get("total", self._total)
        elif event == "job_info":
            self._started += 1
            total_text = str(max(self._total, self._started))
            stage, label = facts["rule_name"], self._label(facts["rule_name"], facts.get("wildcards") or {})
            print(f"[{self._started:>{len(total_text)}}/{total_text}] {stage:<7} {label}".rstrip(), file=sys.stderr)
        elif event == "job_error":
            print(f"kernelrank: the {facts.get('rule_name')} stage failed.", file=sys.stderr)


def install(label: Callable[[str, dict[str, str]], str]) -> None:
    from snakemake.logging import logger

    logger.addHandler(Progress(label))
    logger.addFilter(lambda record: not CHATTER.match(str(record.msg)))


def finish(pages: str) -> None:
    """Printed at exit, because Snakemake has a line of its own to add after the last job."""
    if pages and (path := Path(pages, layout.TERMINAL)).exists():
        atexit.register(print, f"\n{files.read_text(path)}Report: {layout.REPORT}")
