"""Where results go. Each job's files lie in a folder named by its key."""

import os
import re
from pathlib import Path

from kernelrank.formats import sites
from kernelrank.support import digests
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
# In a store's folder: what is known of the points, and what that depends on.
POINTS, READS = "points.jsonl", "reads.json"
CHECKS = "checks.json"  # beside a study's samples: its checks, and the courses of its searches
COMPILED = "compiled"  # in a store's folder: the caches of compilers that overlook edits
# In a variant's folder.
CAPTURE, SEARCH, RUN_LOG = "capture.json", "search.json", "run.log"
TERMINAL = ".terminal.txt"
# Pages whose number varies, relative to RESULTS. Those that the current report does not have are removed.
GENERATED_PAGES = ("logs/*_log.md", "*/charts/*.svg", "*/study.html")

VARIANT_FOLDER = f"{RESULTS}/{{study}}/variants/{{variant}}/{{key}}"
TIMING_FOLDER = f"{RESULTS}/{{study}}/timing/{{key}}"
VERDICT_FOLDER = f"{RESULTS}/{{study}}/verdict/{{key}}"
PAGES_FOLDER = f"{PAGES}/{{key}}"
PRODUCT_FOLDER = f"{RESULTS}/{{study}}/products/{{variant}}/{{key}}"
STORE_FOLDER = f"{RESULTS}/{{study}}/points/{{variant}}/{{key}}"
CAPTURE_FOLDER = f"{RESULTS}/{{study}}/captures/{{key}}"
CHOICE_FOLDER = f"{RESULTS}/{{study}}/winners/{{key}}"
MACHINE_FOLDER = f"{RESULTS}/.machine/{{key}}"
# Matches a path below RESULTS, with a slash at its end, unless the user put it there.
OWN_PARTS = re.compile(r"$|\.|[^/]+/(variants|timing|verdict|products|builds|trials|points|captures|winners)/")

# The file that each stage writes last, which tells Snakemake that it is done.
OUTPUTS = {
    "probe": f"{MACHINE_FOLDER}/machine.json",
    "make": f"{PRODUCT_FOLDER}/product.json",
    "capture": f"{CAPTURE_FOLDER}/{sites.CAPTURED}",
    "build": f"{VARIANT_FOLDER}/build.json",
    "measure": f"{TIMING_FOLDER}/samples.json",
    "choose": f"{CHOICE_FOLDER}/{sites.CHOSEN}",
    "preview": f"{PAGES_FOLDER}/previewed",
    "profile": f"{TIMING_FOLDER}/captures.json",
    "parse": f"{VERDICT_FOLDER}/profiles.json",
    "judge": f"{VERDICT_FOLDER}/study.json",
    "render": f"{PAGES_FOLDER}/summary.json",
}
LOGS = {stage: f"{Path(path).parent}/{stage}.log" for stage, path in OUTPUTS.items()} | {
    "publish": f"{PAGES}/publish.log",
    "named_pages": f"{PAGES}/named_pages.log",
}


def folder(pattern: str, key: str, study: str = "", variant: str = "") -> str:
    return pattern.format(study=slug(study), variant=slug(variant), key=key)


def output(stage: str, job_folder: str | Path) -> Path:
    return Path(job_folder, Path(OUTPUTS[stage]).name)


def parsed(variant_folder: str | Path, parser: str) -> Path:
    """`parser` is the key of the code that parses traces, which may change while the traces stay current."""
    return Path(variant_folder, f"profiles-{parser}.json")


def build_dir(study: str, variant: str) -> Path:
    """Where a `build:` command works. It outlives keys, so that make and CMake can build incrementally."""
    return RESULTS / slug(study) / "builds" / slug(variant)


def current_verdict(study: str) -> Path:
    """A link to the folder in which the last report's result of this study was judged."""
    return Path(folder(VERDICT_FOLDER, CURRENT, study))


def linked(pattern: str, study: str) -> str:
    """The folder of this kind that the last report used. If there was none, it does not exist."""
    link = folder(pattern, CURRENT, study)
    return os.path.join(os.path.dirname(link), os.readlink(link)) if os.path.islink(link) else link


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


def private_traces(study: str, variant: str) -> Path:
    """A folder that only this user can open, for a variant's latest reports from nsys."""
    root = Path(os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache"), "kernelrank", "traces")
    root.mkdir(0o700, parents=True, exist_ok=True)
    made = root / f"{Path.cwd().name}-{digests.digest(os.getcwd())[:8]}" / slug(study) / slug(variant)
    made.mkdir(parents=True, exist_ok=True)
    return made
