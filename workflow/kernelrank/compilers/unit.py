"""One source file with one set of params and flags, and what can be read from its text."""

import functools
import os
import re
import uuid
from dataclasses import dataclass

from kernelrank.compilers.declarations import Declarations, read_declarations
from kernelrank.compilers.flags import Flags, read_flags, specific
from kernelrank.formats.measurements import Values
from kernelrank.support import code_text, dependencies, digests, files

INCLUDE_BY_MACRO = re.compile(r"^[ \t]*#[ \t]*include[ \t]+\w", re.MULTILINE)
# Code behind these compiles for plain sm_90 too, but to a fallback or to nothing.
ASKS_FOR_SPECIFIC = re.compile(r"__CUDA_ARCH_(?:FEAT_SM|(?:FAMILY_)?SPECIFIC__|HAS_FEATURE__)|<cut(?:e|lass)/")
# A first attempt without sm_90a and its kin would be refused, after as long as a build takes.
SPECIFIC_INSTRUCTION = re.compile(r"\b(?:wgmma|setmaxnreg|tcgen05)\.")


@dataclass(frozen=True)
class Unit:
    source: str
    params: Values
    flags: list[str]
    arch: str  # of the GPU
    compiler: str | None = None  # None: whichever can build it
    launch_params: frozenset[str] = frozenset()  # those that the entry itself has a use for

    @functools.cached_property
    def options(self) -> Flags:
        return read_flags(self.flags)

    @functools.cached_property
    def include_folders(self) -> list[str]:
        return [os.path.dirname(self.source) or ".", ".", *dependencies.include_folders(self.flags)]

    @functools.cached_property
    def texts(self) -> dict[str, str]:
        """The user's own files by path, the source first."""
        named = [path for path in self.options.files if not path.endswith((".o", ".a")) and ".so" not in path]
        paths = dependencies.with_dependencies([self.source, *named], self.include_folders)
        return {path: files.read_text(path) for path in paths}

    @functools.cached_property
    def code(self) -> str:
        return "\n".join(map(code_text.without_c_comments, self.texts.values()))

    @functools.cached_property
    def declarations(self) -> Declarations:
        return read_declarations(self.texts.values())

    @functools.cached_property
    def system_headers(self) -> list[str]:
        """What its files include that is not the user's own."""
        folders = {*self.include_folders, *map(os.path.dirname, self.texts)}
        names = dict.fromkeys(dependencies.INCLUDE.findall(self.code))
        return [name for name in names if not any(os.path.isfile(os.path.join(folder, name)) for folder in folders)]

    @functools.cached_property
    def macros(self) -> Values:
        """The params that the preprocessor gets, as it gets them.

        One that only shapes the launch is left out, so that the points which differ in it share a compilation.
        """
        unmentioned = {name for name in self.launch_params if not re.search(rf"\b{name}\b", self.code)}
        left_out = unmentioned | self.declarations.declared_names
        usable = {name: value for name, value in self.params.items() if name not in left_out}
        return {name: int(value) if isinstance(value, bool) else value for name, value in usable.items()}

    @property
    def first_arch(self) -> str:
        """The architecture to try first."""
        arch = self.options.architecture(self.arch)
        return specific(arch) if ASKS_FOR_SPECIFIC.search(self.code) or SPECIFIC_INSTRUCTION.search(self.code) else arch

    def owns(self, path: str) -> bool:
        return os.path.realpath(path) in map(os.path.realpath, self.texts)

    def digest(self, *more: object) -> str:
        """A header that a macro names is not among the texts, so such a file is never taken from a cache."""
        unknown = uuid.uuid4().hex if INCLUDE_BY_MACRO.search(self.code) else ""
        return digests.digest(self.texts, self.macros, self.flags, self.arch, self.compiler, unknown, *more)
