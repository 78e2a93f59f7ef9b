"""A step's time as rows that add up."""

import re
from collections import Counter, defaultdict
from dataclasses import dataclass, field

from kernelrank.formats.sites import IDLE, OUTSIDE, SiteTime, Step

MAX_SHAPES = 3


@dataclass
class Node:
    """A module, with its calls in one step."""

    kind: str
    is_container: bool = False
    calls: int = 0
    bytes: int = 0
    shapes: list[str] = field(default_factory=list)


@dataclass(frozen=True)
class Measured:
    """What a module does itself, without those inside it."""

    time_ms: float = 0.0
    kernels: int = 0
    flops: float = 0.0


@dataclass(frozen=True)
class Ceilings:
    bytes_per_s: float
    flops_per_s: float


def pattern_of(path: str) -> str:
    return re.sub(r"(?<![^.])\d+(?![^.])", "*", path)


def _parent(path: str, nodes: dict[str, Node]) -> str:
    """The nearest module around it that is no mere list."""
    path = path.rpartition(".")[0]
    return _parent(path, nodes) if path and (path not in nodes or nodes[path].is_container) else path


def _owners(nodes: dict[str, Node]) -> tuple[dict[str, str], set[str]]:
    """The module in whose row each one counts, and those that are divided.

    A module with nothing but plain layers inside, such as an MLP, is one row. One that holds such modules is divided.
    """
    real = [path for path, node in nodes.items() if path and not node.is_container]
    parents = {_parent(path, nodes) for path in real}
    divided = {"", *(_parent(path, nodes) for path in parents if path)}
    owners = {
        path: path if path in real and _parent(path, nodes) in divided else _parent(path, nodes) for path in nodes
    }
    return owners, divided


def rows(nodes: dict[str, Node], spent: dict[str, Measured], step_ms: float, on_gpu: bool, ceilings: Ceilings) -> Step:
    """A GPU's times are its own, and it idles for the rest. A CPU's were slowed by the profiler, and are scaled."""
    owners, divided = _owners(nodes)
    busy_ms = sum(each.time_ms for each in spent.values())
    scale = step_ms / busy_ms if busy_ms and (busy_ms > step_ms or not on_gpu) else 1.0
    absorbed = {node.kind for path, node in nodes.items() if owners[path] != path and node.calls}
    members: dict[str, list[str]] = defaultdict(list)
    for path, owner in owners.items():
        kind = nodes[owner].kind
        members[OUTSIDE if not owner else pattern_of(owner) if kind in absorbed else kind].append(path)
    found = []
    for at, paths in members.items():
        own = [nodes[path] for path in paths if owners[path] == path and path]
        each = {path: spent.get(path, Measured()) for path in paths}
        time_ms, calls = scale * sum(m.time_ms for m in each.values()), sum(node.calls for node in own)
        is_whole = bool(own) and not divided & set(paths)
        least_s = max(
            sum(node.bytes for node in own) / ceilings.bytes_per_s,
            sum(m.flops for m in each.values()) / ceilings.flops_per_s,
        )
        least_ms = min(1e3 * least_s, time_ms) if is_whole else None
        parts: dict[str, float] = defaultdict(float)
        for path in (path for path in paths if is_whole and owners[path] != path and not nodes[path].is_container):
            parts[nodes[path].kind] += scale * each[path].time_ms / step_ms
        if calls or time_ms or at == OUTSIDE:
            shapes = Counter(shape for node in own for shape in node.shapes).most_common(MAX_SHAPES)
            found.append(
                SiteTime(
                    at,
                    calls,
                    time_ms / step_ms,
                    time_ms,
                    [shape for shape, _ in shapes],
                    sum(m.kernels for m in each.values()),
                    least_ms,
                    None if least_ms is None else time_ms - least_ms,
                    bool(own) and not is_whole,
                    dict(sorted(parts.items(), key=lambda part: -part[1])),
                )
            )
    idle_ms = max(step_ms - scale * busy_ms, 0.0) if on_gpu else 0.0
    found.append(SiteTime(IDLE, 0, idle_ms / step_ms, idle_ms))
    return Step(step_ms, "gpu" if on_gpu else "cpu", sorted(found, key=lambda row: -row.share))
