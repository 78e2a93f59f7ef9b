"""From an edit to its verdict: `try --watch`, `try`, `api.bench` and the report, beside a plain do_bench script.

python benchmarks/loop.py [watch] [cold] [bench] [report], on a GPU with torch and Triton

It edits the embedding and softmax studies in this checkout, and puts them back. Each edit makes the compiler run.
"""

import contextlib
import dataclasses
import json
import statistics
import subprocess
import sys
import tempfile
import time
import uuid
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path
from typing import Any

import psutil
from ruamel.yaml import YAML

from kernelrank import api, config
from kernelrank.device import machine

SAVES, STARTS, CALLS = 6, 2, 5


@dataclasses.dataclass(frozen=True)
class Subject:
    language: str
    study: str
    variant: str
    source: str
    before: str  # the edit goes before this text
    edit: str
    report_aims_s: tuple[float, float]  # for the ranking, and for the page


SUBJECTS = (
    Subject(
        ".cu", "embedding", "coalesced_1d", "kernels/embedding/coalesced_1d.cu", "  if (token", "  // {}\n", (5, 10)
    ),
    Subject("Triton", "softmax", "v1_baseline", "kernels/softmax/v1_baseline.py", "    lanes =", "    # {}\n", (7, 14)),
)


def show(what: str, aim_s: float, actual_s: float, detail: str = "") -> None:
    status = "pass" if actual_s <= aim_s else "**fail**"
    print(f"| {what} | {aim_s:.3g} s | {actual_s:.3g} s{detail} | {status} |", flush=True)


@contextlib.contextmanager
def editing(subject: Subject) -> Iterator[Callable[[], object]]:
    path = Path(subject.source)
    text = path.read_text()
    try:
        yield lambda: path.write_text(text.replace(subject.before, subject.edit.format(uuid.uuid4()) + subject.before))
    finally:
        path.write_text(text)


@contextlib.contextmanager
def trying(subject: Subject, fixed: Sequence[str] = ()) -> Iterator[list[str]]:
    """The command, with a configuration that has only the baseline and one point of the variant."""
    study = YAML(typ="safe").load(Path(config.DEFAULT_PATH))["studies"][subject.study]
    entry = study["variants"][subject.variant]
    if entry.pop("where", None):
        entry["params"] = {name: values[0] for name, values in entry["params"].items()}
    variants = {name: study["variants"][name] for name in (study["baseline"], subject.variant)}
    with tempfile.NamedTemporaryFile("w", suffix=".yaml") as file:
        json.dump({"studies": {"loop": study | {"variants": variants, "targets": [], "fixed": fixed}}}, file)
        file.flush()
        yield [sys.executable, "-m", "kernelrank", "try", "loop", subject.variant, "--json", "--config", file.name]


def seconds(step: Callable[[], object]) -> float:
    start = time.perf_counter()
    step()
    return time.perf_counter() - start


def watch(subject: Subject) -> None:
    (plain_s, _), (save_s, detail) = (saves(subject, fixed) for fixed in (["all"], []))
    show(f"`--watch`, {subject.language}", 1, save_s, detail)
    show("The same, against a save with no harder inputs", 1.15 * plain_s, save_s, f" ({save_s / plain_s - 1:+.0%})")


def saves(subject: Subject, fixed: list[str]) -> tuple[float, str]:
    with (
        editing(subject) as edit,
        trying(subject, fixed) as command,
        subprocess.Popen([*command, "--watch"], stdout=subprocess.PIPE, stderr=subprocess.PIPE, text=True) as process,
    ):

        def save() -> float:
            assert process.stdout and process.stderr
            start = time.perf_counter()
            verdict = json.loads(process.stdout.readline())
            elapsed_s = time.perf_counter() - start
            assert verdict["variants"].get(subject.variant, {}).get("status") == "ok", verdict
            next(line for line in process.stderr if line.startswith("Waiting for a save"))
            return elapsed_s

        try:
            times_s, megabytes = [save()], []
            for _ in range(SAVES):
                edit()
                times_s.append(save())
                family = psutil.Process(process.pid).children(recursive=True)
                megabytes.append(sum(each.memory_full_info().pss for each in family) / 1e6)
        finally:
            process.terminate()
    detail = f" (at most {max(times_s[1:]):.3g} s; memory {megabytes[0]:,.0f} MB, then {megabytes[-1]:,.0f} MB)"
    return statistics.median(times_s[1:]), detail


def cold(subject: Subject) -> None:
    with editing(subject) as edit, trying(subject) as command:

        def after_an_edit(words: list[str]) -> float:
            edit()
            return seconds(lambda: subprocess.run(words, check=True, stdout=subprocess.DEVNULL))

        plain = [sys.executable, str(Path(__file__).with_name("plain_do_bench.py")), subject.study]
        plain_s, ours_s = (min(after_an_edit(words) for _ in range(STARTS)) for words in (plain, command))
    show(f"`try` from cold, {subject.language}", 1.5 * plain_s, ours_s, f" ({ours_s / plain_s:.2f}× do_bench's script)")


def bench() -> None:
    import torch

    def by_hand(x: "torch.Tensor") -> "torch.Tensor":
        return torch.exp(x - torch.logsumexp(x, 1, keepdim=True))

    x = torch.randn(16384, 4096, device="cuda")

    def call() -> None:
        frame = api.bench({"torch": lambda x: torch.softmax(x, 1), "by_hand": by_hand}, x)
        assert set(frame["status"]) == {"ok"}, frame

    call()
    show("`api.bench`, two softmaxes of 16384 × 4096", 0.5, statistics.median(seconds(call) for _ in range(CALLS)))


def report(subject: Subject) -> None:
    command = [sys.executable, "-m", "snakemake", "report", "--config", f"studies={subject.study}", "--cores"]
    subprocess.run([*command, "all"], check=True, capture_output=True)
    with editing(subject) as edit:
        edit()
        start = time.perf_counter()
        with subprocess.Popen([*command, "1"], stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True) as run:
            tables_s = [time.perf_counter() - start for line in run.stdout or () if line.startswith("Variant ")]
        assert run.returncode == 0
        show(f"The report's ranking, {subject.language}", subject.report_aims_s[0], tables_s[0])
        show(f"The report's page, {subject.language}", subject.report_aims_s[1], time.perf_counter() - start)
        same_ranks(subject, command)
        agreement(subject)


def same_ranks(subject: Subject, command: list[str]) -> None:
    """Whether timing every variant again gives the ranks that carrying most of them over gave."""

    def variants() -> dict[str, Any]:
        return dict(json.loads(Path("results/summary.json").read_text())["studies"][subject.study]["variants"])

    carried = variants()
    for samples in Path("results", subject.study, "timing").glob("*/samples.json"):
        samples.unlink(missing_ok=True)
    subprocess.run([*command, "all"], check=True, capture_output=True)
    fresh = variants()
    older = [name for name, each in carried.items() if any("earlier rounds" in note for note in each["notes"])]
    inside = sum(
        low <= fresh[name]["final_ms"] <= high for name in older for low, high in [carried[name]["final_interval_ms"]]
    )
    moved = [
        f"{name} {each['rank']} to {fresh[name]['rank']}"
        for name, each in carried.items()
        if each["rank"] != fresh[name]["rank"]
    ]
    actual = f"{', '.join(moved) or 'the same'}; {inside} of {len(older)} carried intervals hold the new time"
    print(
        f"| Ranks of {subject.study}, carried and timed | the same | {actual} | {'**fail**' if moved else 'pass'} |",
        flush=True,
    )


def agreement(subject: Subject) -> None:
    """Whether `try` gives the speedups of the last report, for this variant and the selected one."""
    reported = json.loads(Path("results/summary.json").read_text())["studies"][subject.study]
    names = [subject.variant, reported["selected"]]
    command = [sys.executable, "-m", "kernelrank", "try", subject.study, *names, "--json"]
    tried = json.loads(subprocess.check_output(command))
    for name in names:
        quick, thorough = tried["variants"][name], reported["variants"][name]
        lows, highs = zip(quick["speedup_interval"], thorough["speedup_interval"], strict=True)
        agrees = max(lows) <= min(highs) or abs(quick["speedup"] / thorough["speedup"] - 1) <= 0.01
        actual, status = f"{quick['speedup']:.3f}× and {thorough['speedup']:.3f}×", "pass" if agrees else "**fail**"
        print(f"| `try` and the report on {name} | their intervals or 1% | {actual} | {status} |", flush=True)


def main() -> None:
    wanted = sys.argv[1:] or ["watch", "cold", "bench", "report"]
    print(f"{machine.describe().gpu}\n\n| From an edit to | Aim | Actual | Status |\n| --- | ---: | ---: | --- |")
    for name, measure in (("watch", watch), ("cold", cold), ("report", report)):
        for subject in SUBJECTS if name in wanted else ():
            measure(subject)
    if "bench" in wanted:  # last, since this process then holds a context
        bench()


if __name__ == "__main__":
    main()
