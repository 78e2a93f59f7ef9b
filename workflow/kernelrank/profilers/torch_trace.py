"""The Chrome trace of torch's profiler, plain or gzipped, to a Trace."""

import gzip
import json
import math
import re
import zlib
from pathlib import Path
from typing import Any

from kernelrank.analysis.traces.events import KERNEL, MEMORY, LaneInfo, Trace, operation_name, trace_of
from kernelrank.analysis.traces.labels import OPERATOR, Label, label_of, shape_of
from kernelrank.support import files, units
from kernelrank.support.errors import KernelrankError

GZIP_MAGIC = b"\x1f\x8b"
# The events follow the descriptions of the GPUs and of the process groups.
HEAD_BYTES = 1 << 20
CHROME_TRACE = re.compile(rb'(\xef\xbb\xbf)?\s*(\{.*"traceEvents"|\[\s*\{.*"ph")\s*:', re.DOTALL)
# Categories in lower case, with those of torch 1.x.
KINDS = {"kernel": KERNEL} | dict.fromkeys(("gpu_memcpy", "gpu_memset", "memcpy", "memset"), MEMORY)
CALLS = ("cuda_runtime", "cuda_driver", "runtime")
OPERATORS = ("cpu_op", "operator")


def _content(path: Path, limit: int = -1) -> bytes:
    if files.read_bytes(path, len(GZIP_MAGIC)) != GZIP_MAGIC:
        return files.read_bytes(path, limit)
    try:
        with gzip.open(path) as file:
            return file.read(limit)
    except (OSError, EOFError, zlib.error) as error:
        raise KernelrankError(f"{path}: is truncated or damaged ({error}). Copy it again.") from None


def is_trace(path: Path) -> bool:
    return bool(CHROME_TRACE.match(_content(path, HEAD_BYTES)))


def read_trace(path: Path) -> Trace:
    try:
        # torch does not escape every name, so control characters and bytes that are no UTF-8 occur.
        content = json.loads(_content(path).decode("utf-8-sig", errors="replace"), strict=False)
        return _trace(content if isinstance(content, dict) else {"traceEvents": content}, path)
    except (ValueError, LookupError, TypeError, AttributeError, OverflowError, RecursionError) as error:
        cause = f"{error} is missing" if isinstance(error, KeyError) else error
        raise KernelrankError(f"{path}: is a truncated or damaged Chrome trace ({cause}). Export it again.") from None


def _trace(content: dict[str, Any], path: Path) -> Trace:
    events = sorted(filter(_is_read, content["traceEvents"]), key=lambda event: float(event["ts"]))

    def of(*categories: str) -> list[Any]:
        return [event for event in events if event.get("cat", "").lower() in categories]

    def span(event: Any) -> dict[str, Any]:
        start = round((float(event["ts"]) - float(events[0]["ts"])) * 1e3)
        end = start + max(round(float(event["dur"]) * 1e3), 0)
        return {"start": start, "end": end, "name": str(event["name"]), "thread": event.get("tid", 0)}

    calls, ops = of(*CALLS), []
    call_rows = {call.get("args", {}).get("correlation"): row for row, call in enumerate(calls)}
    devices: dict[int, int] = {}
    for event in of(*KINDS):
        args, kind = event.get("args", {}), KINDS[event["cat"].lower()]
        name = event["name"] if kind == KERNEL else operation_name(event["name"])
        op = {
            "kind": kind,
            "name": str(name),
            "lane": devices.setdefault(int(args.get("device", 0)), len(devices)),
            "stream": args.get("stream", 0),
            "call": call_rows.get(args.get("correlation") or -1, -1),
            "amount": math.prod(map(int, args.get("grid", [0]))) if kind == KERNEL else args.get("bytes", 0),
            "block_threads": math.prod(map(int, args.get("block", [0]))),
            "pageable": name in ("HtoD", "DtoH") and "Pageable" in event["name"],
        }
        ops.append(span(event) | op)
    if not ops:
        raise KernelrankError(f"{path}: {_why_empty(calls, of(*OPERATORS))}")
    process = next((call["pid"] for call in calls if isinstance(call.get("pid"), int)), 0)
    gpus = {gpu.get("id"): gpu for gpu in content.get("deviceProperties") or []}
    lanes = [LaneInfo(process, n, *map(gpus.get(n, {}).get, ("name", "numSms", "computeMajor"))) for n in devices]
    ranges = [span(event) | _label(event)._asdict() for event in of("user_annotation", "python_function", *OPERATORS)]
    return trace_of(ops, lanes, list(map(span, calls)), ranges)


def _is_read(event: Any) -> bool:
    """Of Python's calls, which can be most of a trace, only those of modules are."""
    is_other_call = event.get("cat") == "python_function" and not event["name"].startswith("nn.Module: ")
    return not is_other_call and bool(event.get("ph") == "X")


def _label(event: Any) -> Label:
    name, args = str(event["name"]), event.get("args", {})
    # torch 1.x lists its annotations, such as ProfilerStep#3, among the operators.
    if event["cat"].lower() not in OPERATORS or "#" in name:
        return label_of(name)
    sizes = args.get("Input Dims") or args.get("Input dims")
    return Label(name, OPERATOR, shape_of(str(sizes)), int(args.get("Sequence number", -1)))


def _why_empty(calls: list[Any], operators: list[Any]) -> str:
    if launches := sum("Launch" in call["name"] for call in calls):
        return (
            f"shows {units.count(launches, 'launch call')} but no kernel on the GPU. CUPTI records none without "
            "profiling rights, beside another profiler, or while it reads counters. Profile again."
        )
    holds = f"{units.count(len(operators), 'operator')} on the CPU, and " if operators else ""
    return (
        f"is a Chrome trace with {holds}no CUDA kernel and no copy, so there is no GPU time to explain. Run the model "
        "on a GPU, and give torch's profiler `activities=[ProfilerActivity.CPU, ProfilerActivity.CUDA]`."
    )
