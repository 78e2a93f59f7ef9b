"""A variant's `flags`, which people copy from a Makefile, sorted by who needs them."""

import re
from dataclasses import dataclass

# nvcc's options that take their value as the next word.
TAKES_VALUE = re.compile(
    r"-[IDULlox]|-X\w+|-(?:arch|code|gencode|std|include|isystem|ccbin|maxrregcount|rdc|cudart|diag-\w+|default-stream)"
    r"|--(?:gpu-\w+|generate-code|library(?:-path)?|\w+-options|\w+-macro|include-path|pre-include|system-include|std"
    r"|compiler-bindir|maxrregcount|relocatable-device-code|cudart|diag-\w+|default-stream)"
)
ARCHITECTURE = re.compile(r"--?(?:arch|code|gencode|generate-code|gpu-architecture|gpu-code)\b")
SOURCE = re.compile(r"[^-].*\.(?:cu|cpp|cc|cxx|c)$")
LINKING = re.compile(
    rf"-l(?!ineinfo$|to$)|-L|-Xlinker|--(?:library|linker-options)|--?cudart|[^-].*\.(?:o|a|so[.\d]*)$|{SOURCE.pattern}"
)
# NVRTC always optimises, has no host side, and needs no flag to allow lambdas or constexpr.
IDLE_IN_NVRTC = re.compile(r"-O[123]$|--?(?:expt-relaxed-constexpr|(?:expt-)?extended-lambda)$")
NVRTC_ONLY = re.compile(r"--?(?:default-device|device-as-default-execution-space|builtin-|device-int128|minimal|pch)")
WITH_LINES = re.compile(r"-G$|--?(?:lineinfo|generate-line-info|device-debug)")
RELOCATABLE = re.compile(r"--?(?:rdc|relocatable-device-code)=true")
# For the layouts of types. Only an empty kernel is assembled, since the others may not fit without optimisation.
DEBUGGING = ("-G", "--ptxas-options=--entry=kernelrank_empty")
# From here on, each GPU has instructions of its own, which only sm_90a and its kin may use.
FIRST_SPECIFIC = 90


@dataclass(frozen=True)
class Flags:
    """Each option is one word, such as "-I=src" or "-Xptxas=-O2"."""

    compiling: list[str]
    linking: list[str]
    architectures: list[str]

    @property
    def sources(self) -> list[str]:
        """Other files to compile and link."""
        return [flag for flag in self.linking if SOURCE.match(flag)]

    @property
    def files(self) -> list[str]:
        """Every file that they name: headers to include first, sources, objects and libraries."""
        forced = [match[1] for flag in self.compiling if (match := re.fullmatch(r"--?(?:pre-)?include=(.+)", flag))]
        return forced + [flag for flag in self.linking if not flag.startswith("-")]

    @property
    def relocatable(self) -> bool:
        return any(map(RELOCATABLE.match, self.compiling))

    @property
    def nvrtc_only(self) -> bool:
        return any(map(NVRTC_ONLY.match, self.compiling))

    @property
    def line_information(self) -> list[str]:
        """What makes the compiler say where each instruction comes from, unless they ask for that themselves."""
        return [] if any(map(WITH_LINES.match, self.compiling)) else ["-lineinfo"]

    def for_nvrtc(self) -> list[str]:
        return [flag for flag in self.compiling if not IDLE_IN_NVRTC.match(flag)]

    def architecture(self, gpu: str) -> str:
        """The one to compile for: the best of those named that runs on `gpu`.

        If all are older, it is the GPU's own, since a program would get there through its PTX.
        """
        named = sorted(
            {(int(n), s) for n, s in re.findall(r"(?:sm|compute)_(\d+)([af]?)", " ".join(self.architectures))}
        )
        own = capability(gpu)
        fitting = [(n, s) for n, s in named if n == own or (n < own and n // 10 == own // 10 and s != "a")]
        if not fitting and (not named or named[0][0] < own):
            return gpu
        return "sm_{}{}".format(*(fitting[-1] if fitting else named[0]))


def read_flags(words: list[str]) -> Flags:
    flags = Flags([], [], [])
    remaining = iter(words)
    for word in remaining:
        if TAKES_VALUE.fullmatch(word):
            word += ("" if re.fullmatch(r"-[IDULl]", word) else "=") + next(remaining, "")
        group = flags.architectures if ARCHITECTURE.match(word) else flags.compiling
        (flags.linking if LINKING.match(word) else group).append(word)
    return flags


def capability(arch: str) -> int:
    return int(re.sub(r"\D", "", arch))


def specific(arch: str) -> str:
    """sm_90a for sm_90."""
    return f"{arch}a" if arch[-1].isdigit() and capability(arch) >= FIRST_SPECIFIC else arch
