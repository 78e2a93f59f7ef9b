"""Writing every page of a summary into one folder."""

import multiprocessing
import os
import traceback
from collections.abc import Mapping
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import jinja2

from kernelrank.analysis import suite as scoring
from kernelrank.formats.summary import StudyResult, Summary, ranking_records
from kernelrank.render import charts, markup, terminal, words
from kernelrank.render.overview import Overview
from kernelrank.render.suites import SuiteView
from kernelrank.render.view import StudyView
from kernelrank.store import layout
from kernelrank.support import files, serial, spreadsheet, units
from kernelrank.support.cpp_names import short_name
from kernelrank.support.errors import KernelrankError

# GitHub refuses comments of more than 65,536 characters.
SHORT_FORM_ROWS = 12
MAX_PROCESSES = 4


def write_pages(summary: Summary, folder: Path, kept: Mapping[str, Path] | None = None) -> None:
    """The summary comes last, and says that the folder is complete. `kept` are files that keep studies' charts."""
    summary.suites = scoring.suites(summary.studies)
    suites = [SuiteView(name, suite, summary.studies) for name, suite in summary.suites.items()]
    apart = {name for suite in suites if suite.has_own_pages for name in suite.result.studies}
    shown = {name: study for name, study in summary.studies.items() if name not in apart}
    kept = {name: path for name, path in (kept or {}).items() if name in shown}
    drawn = {name: serial.load(path, list[charts.Chart]) for name, path in kept.items() if path.exists()}
    new, templates = _draw_all({name: study for name, study in shown.items() if name not in drawn}), _templates()
    for name in new.keys() & kept.keys():
        serial.save(kept[name], new[name])
    drawn |= new
    studies = [StudyView(name, summary.studies, drawn.get(name, [])) for name in summary.studies]
    context = {
        "summary": summary,
        "studies": [each for each in studies if each.name in shown],
        "overview": Overview(shown),
        "suites": suites,
        "short_rows": SHORT_FORM_ROWS,
    }
    for name in ("report.html", "report.md", "report_short.md"):
        files.write(folder / name, _render(templates, name, context))
    for study in studies:
        files.write(folder / study.log_page, _render(templates, "log.md", {"study": study}))
        if study.name in apart:
            own = context | {"studies": [study], "suites": [], "home": f"../{layout.REPORT.name}"}
            own["overview"] = Overview({study.name: study.result})
            files.write(folder / layout.study_page(study.name), _render(templates, "report.html", own))
        for chart in study.charts:
            standalone = chart.svg.replace("<svg ", '<svg style="background:#fff;color:#1c2330" ', 1)
            files.write(folder / study.chart_path(chart), standalone)
    files.write(folder / "ranking.csv", _ranking_csv(summary))
    texts = [*(terminal.results(*item) for item in shown.items()), *map(terminal.suite, suites)]
    files.write(folder / layout.TERMINAL, "".join(text + "\n" for text in texts))
    serial.save(folder / layout.SUMMARY.name, summary, indent=1)


def page(template: str, context: dict[str, Any]) -> str:
    return _render(_templates(), template, context)


def _draw_all(studies: dict[str, StudyResult]) -> dict[str, list[charts.Chart]]:
    workers = min(len(studies), len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else 1, MAX_PROCESSES)
    if workers < 2:
        return {name: charts.draw(name, study) for name, study in studies.items()}
    with ProcessPoolExecutor(workers, multiprocessing.get_context("fork")) as pool:
        return dict(zip(studies, pool.map(charts.draw, studies, studies.values()), strict=True))


def _templates() -> jinja2.Environment:
    """A user's template is found first, and may extend "kernelrank/NAME", the packaged one."""

    def loader(folder: Path) -> jinja2.FunctionLoader:
        def load(name: str) -> tuple[str, str, None] | None:
            return (files.read_text(folder / name), str(folder / name), None) if (folder / name).is_file() else None

        return jinja2.FunctionLoader(load)

    packaged = loader(files.packaged("report"))
    environment = jinja2.Environment(
        loader=jinja2.ChoiceLoader(
            [loader(layout.OWN_TEMPLATES), packaged, jinja2.PrefixLoader({"kernelrank": packaged})]
        ),
        autoescape=jinja2.select_autoescape(["html"]),
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
        keep_trailing_newline=True,
    )
    environment.filters |= {
        "md": markup.md,
        "md_prose": markup.md_prose,
        "quoted": markup.quoted,
        "md_cell": markup.md_cell,
        "fenced": markup.fenced,
        "language": markup.language,
        "settings": words.settings,
    }
    environment.globals["units"] = SimpleNamespace(**vars(units), short_name=short_name)
    return environment


def _render(templates: jinja2.Environment, name: str, context: dict[str, Any]) -> str:
    try:
        return templates.get_template(name).render(context)
    except jinja2.TemplateSyntaxError as error:
        raise KernelrankError(f"{error.filename}:{error.lineno}: {error.message}") from None
    except (jinja2.TemplateError, RecursionError, TypeError, ValueError, ArithmeticError) as error:
        frames = [frame for frame in traceback.extract_tb(error.__traceback__) if not frame.filename.endswith(".py")]
        where = f"{frames[-1].filename}:{frames[-1].lineno}" if frames else name
        raise KernelrankError(f"{where}: the template failed: {type(error).__name__}: {error}") from None


def _ranking_csv(summary: Summary) -> str:
    records = list(ranking_records(summary))
    columns = sorted(dict.fromkeys(column for record in records for column in record), key="message".__eq__)
    cells = ([record.get(column) for column in columns] for record in records)
    return spreadsheet.to_csv(
        columns, ([float(f"{c:.6g}") if isinstance(c, float) else c for c in row] for row in cells)
    )
