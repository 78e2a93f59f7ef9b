"""What `kernelrank import` needs of a public format. An importer reads text, and runs none of it."""

import os
from abc import ABC, abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from kernelrank.config.load import MAX_NAME_LENGTH
from kernelrank.formats.measurements import Values


@dataclass(frozen=True)
class Problem:
    path: Path
    name: str
    keys: dict[str, Any]  # of its study, besides `problem` and the variants
    beside: list[Path] = field(default_factory=list)  # the solutions that come with it


class Importer(ABC):
    has_compiled_peer = False

    @abstractmethod
    def is_problem(self, path: Path) -> bool:
        """Whether the file is meant as one, however broken it is."""

    @abstractmethod
    def read(self, path: Path, others: Sequence[Path]) -> Problem:
        """Raises for what cannot be handled. `others` are the further files that the user has named."""

    @abstractmethod
    def is_solution(self, path: Path, problem: Problem) -> bool:
        """Whether the file is meant as a solution in this format."""

    @abstractmethod
    def is_for(self, path: Path, problem: Problem) -> bool:
        """Whether one of many solutions belongs to this one of many problems."""

    @abstractmethod
    def require_solution(self, path: Path, problem: Problem) -> None:
        """Raises for what cannot be handled."""

    def require_problem(self, problem: Problem) -> None:
        """Raises if it cannot run. As one of many, it becomes a row that says why."""
        return

    def solution_name(self, path: Path) -> str:
        return path.stem


def spelled(path: Path) -> str:
    """As the configuration has it: from the working directory, unless it was given from the root and lies outside."""
    relative = os.path.relpath(path)
    return os.path.normpath(path) if relative.startswith("..") else relative


def named_sizes(sizes: Sequence[Values], prefix: str = "", unnamed: Sequence[str] = ()) -> dict[str, Values]:
    """By the values that tell them apart. Equal ones become one."""
    distinct = list({str(size): size for size in sizes}.values())
    keys = [
        key for key in (distinct or [{}])[0] if key not in unnamed and len({str(size[key]) for size in distinct}) > 1
    ]
    names = [prefix + (" ".join(f"{key}={size[key]}" for key in keys) or "default") for size in distinct]
    if max(map(len, names), default=0) > MAX_NAME_LENGTH // 2:
        names = [f"{prefix}size"] * len(distinct)
    return {
        f"{name} ({names[: index + 1].count(name)})" if names.count(name) > 1 else name: size
        for index, (name, size) in enumerate(zip(names, distinct, strict=True))
    }
