"""Where results go. Each job's files lie in a folder named by its key, so a path that exists is current."""

import hashlib
import re
from pathlib import Path

CONFIG = "config/variants.yaml"
RESULTS = Path("results")
PAGES = RESULTS / ".pages"
CACHE = RESULTS / ".cache"
RUN_LOCK = RESULTS / ".lock"
REPORT = RESULTS / "report.html"
SUMMARY = RESULTS / "summary.json"
# A user's own templates, which are used in place of the packaged ones of the same name.
OWN_TEMPLATES = Path("report")
CURRENT = "current"
JOB = "job.json"
TERMINAL = ".terminal.txt"
# Pages whose number varies, relative to RESULTS. Those that the current report does not have are removed.
GENERATED_PAGES = ("logs/*_log.md", "*/charts/*.svg")

VARIANT_FOLDER = f"{RESULTS}/{{study}}/variants/{{variant}}/{{key}}"
TIMING_FOLDER = f"{RESULTS}/{{study}}/timing/{{key}}"
VERDICT_FOLDER = f"{RESULTS}/{{study}}/verdict/{{key}}"
PAGES_FOLDER = f"{PAGES}/{{key}}"
PRODUCT_FOLDER = f"{RESULTS}/{{study}}/products/{{variant}}/{{key}}"
MACHINE_FOLDER = f"{RESULTS}/.machine/{{key}}"

# The file that each stage writes last, which tells Snakemake that it is done.
OUTPUTS = {
    "probe": f"{MACHINE_FOLDER}/machine.json",
    "make": f"{PRODUCT_FOLDER}/product.json",
    "build": f"{VARIANT_FOLDER}/build.json",
    "check": f"{VARIANT_FOLDER}/check.json",
    "profile": f"{VARIANT_FOLDER}/capture.json",
    "parse": f"{VARIANT_FOLDER}/profiles.json",
    "time": f"{TIMING_FOLDER}/samples.json",
    "judge": f"{VERDICT_FOLDER}/study.json",
    "render": f"{PAGES_FOLDER}/summary.json",
}
SLUG = r"[A-Za-z0-9_][A-Za-z0-9_-]{0,59}"
RESERVED = ("logs",)


def slug(name: str) -> str:
    """A file name for any study or variant name; names that differ get slugs that differ."""
    if re.fullmatch(SLUG, name) and name not in RESERVED:
        return name
    readable = re.sub(r"[^A-Za-z0-9]+", "_", name)[:40]
    return f"{readable}-{hashlib.sha256(name.encode()).hexdigest()[:8]}"


def folder(pattern: str, key: str, study: str = "", variant: str = "") -> str:
    return pattern.format(study=slug(study), variant=slug(variant), key=key)


def output(stage: str, job_folder: str | Path) -> Path:
    return Path(job_folder) / Path(OUTPUTS[stage]).name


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


def chart(study: str, name: str) -> Path:
    """A picture of report.md, relative to the folder of the report."""
    return Path(slug(study)) / "charts" / f"{name}.svg"
