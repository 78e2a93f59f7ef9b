"""Plain text for the terminal."""

from rich.cells import cell_len

from kernelrank.analysis.compare import Comparison
from kernelrank.formats.profile import Finding, Profile
from kernelrank.formats.sites import Step
from kernelrank.formats.summary import Gap, StudyResult
from kernelrank.render import headlines, misses, profile_tables, sites, source_tables, study_tables, words
from kernelrank.render.suites import SuiteView
from kernelrank.render.table import Cell, Table
from kernelrank.support import units

MAX_MESSAGE_CHARACTERS = 600


def printable(text: str) -> str:
    """Names come from other people's files, and must not steer the terminal."""
    return "".join(character if character.isprintable() or character == "\n" else " " for character in text)


def table(content: Table) -> str:
    def text(cell: Cell) -> str:
        return f"{cell.text} ({cell.detail})" if cell.detail else cell.text

    lines = [content.header, *([text(cell) for cell in row.cells] for row in content.rows)]
    widths = [max(map(cell_len, column)) for column in zip(*lines, strict=True)]
    lines.insert(1, ["-" * width for width in widths])
    padded = (
        "  ".join(
            " " * (width - cell_len(cell)) + cell if right else cell + " " * (width - cell_len(cell))
            for cell, width, right in zip(line, widths, content.numeric, strict=True)
        ).rstrip()
        for line in lines
    )
    return "\n".join(filter(None, (content.title, *padded, content.note)))


def page(blocks: list[str]) -> str:
    return printable("\n\n".join(filter(None, blocks))) + "\n"


def verdict(name: str, study: StudyResult) -> str:
    alarm = headlines.headline(study) if study.doubt else ""
    return page([f"{name}: {words.origin(study)}", alarm, table(study_tables.verdict(study))])


def ranking(name: str, study: StudyResult) -> str:
    return page([f"{name}: {headlines.headline(study)}", table(study_tables.ranking(name, study, brief=True))])


def results(name: str, study: StudyResult) -> str:
    failures = [
        f"{each}: {variant.status}: {' '.join(variant.message.split())[:MAX_MESSAGE_CHARACTERS]}"
        for each, variant in study.variants.items()
        if variant.status != "ok"
    ]
    remarks = [*failures, *(f"Warning: {text}" for text in words.cautions(study)), *words.shared_notes(study)]
    answer = "\n".join(
        filter(
            None,
            (
                headlines.headline(study),
                headlines.by_size(study),
                headlines.why(study),
                *(f"Missed: {text}" for text in misses.sentences(study)),
            ),
        )
    )
    ranking, verdicts = table(study_tables.ranking(name, study, brief=True)), table(study_tables.verdict(study))
    applied = [table(each) for each in (sites.applied(name, study), sites.savings(name, study)) if each]
    return page([f"{name}: {words.origin(study)}", ranking, *applied, "\n".join(remarks), answer, verdicts])


def steps(name: str, by_size: dict[str, Step]) -> str:
    tables = [table(sites.table(size, step, {})) for size, step in by_size.items()]
    return page([*tables, f"{sites.note(by_size)}\nTo work on one: kernelrank sites {name} --add SITE"])


def suite(view: SuiteView) -> str:
    return page([f"{view.name}: {view.origin}", table(view.problems), table(view.scores)])


def comparison(result: Comparison) -> str:
    order = (
        "broken",
        "regression",
        "inconclusive",
        "improvement",
        "mended",
        "added",
        "removed",
        "not_compared",
        "unchanged",
    )
    lines = [
        f"{change.kind:<13}{change.study}/{change.variant}  {' '.join(change.message.split())}".rstrip()
        for change in sorted(result.changes, key=lambda change: order.index(change.kind))
    ]
    return page(["\n".join(lines), "The gate fails." if result.failed else "The gate passes."])


def gap(found: Gap) -> str:
    tables = (study_tables.gap(found), study_tables.causes(found))
    return page([found.sentence, *(table(each) for each in tables if each)])


def kernels(content: Profile) -> list[str]:
    """What limits each of the main ones, and its worst lines."""
    return [
        "\n".join(filter(None, [kernel.verdict, *map(table, source_tables.worst_lines(kernel))]))
        for kernel in source_tables.main_kernels(content)
    ]


def kind_and_place(finding: Finding) -> str:
    return finding.kind + (f" at {finding.file}:{finding.line}" if finding.file else "")


def profile(content: Profile) -> str:
    heading = ", ".join(filter(None, (content.gpu, content.nsys_version and f"nsys {content.nsys_version}")))
    findings = [
        f"{kind_and_place(finding)}: {'an estimated ' * finding.estimate}{units.ns(finding.at_stake_ns)} at stake\n"
        f"  {finding.message}\n  Try: {finding.advice}"
        for finding in source_tables.worded(content)
    ]
    remarks = [*profile_tables.time_split(content), *content.notes, *(f"Warning: {text}" for text in content.warnings)]
    tables = [table(each) for each in profile_tables.profile_tables(content)]
    return page(
        [
            heading,
            *tables,
            *kernels(content),
            "\n".join(remarks),
            "\n".join(["Findings", *findings]) if findings else "No findings.",
        ]
    )
