"""Where results go. Each job's files lie in a folder named by its key."""

import re
from pathlib import Path

from kernelrank.support.files import slug

RESULTS = Path("results")
PAGES = RESULTS / ".pages"
CACHE = RESULTS / ".cache"
RUN_LOCK = RESULTS / ".lock"
REPORT = RESULTS / "report.html"
SUMMARY = RESULTS / "summary.json"
# A user's own templates, which are used in place of the packaged ones of the same name.
OWN_TEMPLATES = Path("report")
# What may be asked for by name, as in `snakemake results/report.html`, and the file whose new date makes that run.
TARGETS = (REPORT, SUMMARY, RESULTS / "report.md", RESULTS / "report_short.md", RESULTS / "ranking.csv")
REQUEST = PAGES / "requested"
CURRENT = "current"
JOB = "job.json"
KNOWN = "known.json"  # in a variant's folder: what timing found out about it
LAST_CHECKED = "last_checked"  # in a ledger's folder: names the variant's folder that had these points last
TERMINAL = ".terminal.txt"
# Pages whose number varies, relative to RESULTS. Those that the current report does not have are removed.
GENERATED_PAGES = ("logs/*_log.md", "*/charts/*.svg", "*/study.html")

VARIANT_FOLDER = f"{RESULTS}/{{study}}/variants/{{variant}}/{{key}}"
TIMING_FOLDER = f"{RESULTS}/{{study}}/timing/{{key}}"
VERDICT_FOLDER = f"{RESULTS}/{{study}}/verdict/{{key}}"
PAGES_FOLDER = f"{PAGES}/{{key}}"
PRODUCT_FOLDER = f"{RESULTS}/{{study}}/products/{{variant}}/{{key}}"
SEARCH_FOLDER = f"{RESULTS}/{{study}}/searches/{{variant}}/{{key}}"
LEDGER_FOLDER = f"{RESULTS}/{{study}}/points/{{variant}}/{{key}}"
MACHINE_FOLDER = f"{RESULTS}/.machine/{{key}}"
# Matches a path below RESULTS, with a slash at its end, unless the user put it there.
OWN_PARTS = re.compile(r"$|\.|[^/]+/(variants|timing|verdict|products|builds|trials|searches|points)/")

# The stages whose reads are followed, and those that run the same code while a clock runs.
FOLLOWED, UNDISTURBED = ("build", "check"), ("profile", "time")
VARIANT_STAGES = (*FOLLOWED, "profile")

# The file that each stage writes last, which tells Snakemake that it is done.
OUTPUTS = {
    "probe": f"{MACHINE_FOLDER}/machine.json",
    "make": f"{PRODUCT_FOLDER}/product.json",
    "search": f"{SEARCH_FOLDER}/search.json",
    "build": f"{VARIANT_FOLDER}/build.json",
    "check": f"{VARIANT_FOLDER}/check.json",
    "profile": f"{VARIANT_FOLDER}/capture.json",
    "parse": f"{VARIANT_FOLDER}/profiles-{{parser}}.json",
    "time": f"{TIMING_FOLDER}/samples.json",
    "judge": f"{VERDICT_FOLDER}/study.json",
    "render": f"{PAGES_FOLDER}/summary.json",
}
LOGS = {stage: f"{Path(path).parent}/{stage}.log" for stage, path in OUTPUTS.items()} | {
    "parse": f"{VARIANT_FOLDER}/parse-{{parser}}.log",
    "publish": f"{PAGES}/publish.log",
    "named_pages": f"{PAGES}/named_pages.log",
}


def folder(pattern: str, key: str, study: str = "", variant: str = "") -> str:
    return pattern.format(study=slug(study), variant=slug(variant), key=key)


def output(stage: str, job_folder: str | Path, parser: str = "") -> Path:
    """`parser` is the key of the code that parses traces, which may change while the traces stay current."""
    return Path(job_folder) / Path(OUTPUTS[stage]).name.format(parser=parser)


def reads(stage: str, job_folder: str | Path) -> Path:
    """The record of what the stage depended on."""
    return Path(job_folder, f"{stage}-reads.json")


def build_dir(study: str, variant: str) -> Path:
    """Where a `build:` command works. It outlives keys, so that make and CMake can build incrementally."""
    return RESULTS / slug(study) / "builds" / slug(variant)


def current_verdict(study: str) -> Path:
    """A link to the folder in which the last report's result of this study was judged."""
    return Path(folder(VERDICT_FOLDER, CURRENT, study))


def export_dir(study: str) -> Path:
    return RESULTS / slug(study) / "export"


def history(study: str) -> Path:
    return RESULTS / slug(study) / "history.jsonl"


def log_page(study: str) -> Path:
    """The development log, relative to the folder of the report."""
    return Path("logs") / f"{slug(study)}_log.md"


def study_page(study: str) -> Path:
    """The page of one study of a large suite, relative to the folder of the report."""
    return Path(slug(study)) / "study.html"


def chart(study: str, name: str) -> Path:
    """A picture of report.md, relative to the folder of the report."""
    return Path(slug(study)) / "charts" / f"{name}.svg"


def log(stage: str, job_folder: str | Path) -> Path:
    """The rule's log, to which a stage adds the output of what it starts."""
    return Path(job_folder, f"{stage}.log")


def trials(study: str) -> Path:
    """Where `kernelrank try` keeps its log, and what each variant came to last."""
    return RESULTS / slug(study) / "trials"
