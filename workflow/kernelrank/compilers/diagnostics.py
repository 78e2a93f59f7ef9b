"""What a compiler's output says: its errors, whose they are, and what to do about them."""

import re

from kernelrank.compilers import libraries
from kernelrank.compilers.unit import Unit
from kernelrank.support import files
from kernelrank.support.errors import VariantError

ERROR = re.compile(r"\b(?:error|fatal)(?: #[\w-]+)?\s*:|undefined reference|ld: cannot |multiple definition")
LOCATION = re.compile(r"(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): ")
MISSING_HEADER = re.compile(r'open source file "([^"]+)"|fatal error: (\S+): No such file')
MISSING_LIBRARY = re.compile(r"cannot find -l(\w+)")
REDEFINED = re.compile(
    r'^(.+?)(?:\((\d+)\)|:(\d+)(?::\d+)?): warning.*?(?:of macro "(\w+)"|["\'](\w+)["\'] redefined)', re.M
)
NO_HOST_COMPILER = re.compile(
    r"Failed to preprocess host compiler|unsupported (?:GNU|clang) version|cannot execute .cc1plus"
)
# Errors in generated code are given this file name, followed by the key whose value the code was made from.
GENERATED = "kernelrank key "
MAX_MESSAGE_LINES = 24


class Refusal(Exception):
    """A compiler did not take the file. Another try, or another compiler, still may."""

    def __init__(self, log: str) -> None:
        super().__init__(log)
        parts = (part.strip() for part in re.split(r"\n(?=\S)", log))
        errors = [part.removeprefix("./") for part in parts if ERROR.search(part.partition("\n")[0])]
        # NVRTC repeats an error for the name that it was asked about.
        self.errors = [text for text in errors if "__nv_name_map" not in text] or errors or [log.strip()]

    @property
    def headline(self) -> str:
        return self.errors[0].partition("\n")[0]

    @property
    def file(self) -> str | None:
        """Where the first error is."""
        location = LOCATION.match(self.headline)
        return location[1] if location else None

    @property
    def key(self) -> str | None:
        """The entry's key, if the mistake is in its value and not in the file."""
        return self.file.removeprefix(GENERATED) if self.file and self.file.startswith(GENERATED) else None

    @property
    def missing_header(self) -> str | None:
        match = MISSING_HEADER.search(self.headline)
        return (match[1] or match[2]) if match else None

    @property
    def text(self) -> str:
        return "\n".join("\n".join(self.errors).splitlines()[:MAX_MESSAGE_LINES])


def missing_part(refusal: Refusal, toolkit: libraries.Toolkit) -> VariantError | None:
    """The failure, if it is this machine's: a library or the host compiler is not installed."""
    header, linked = refusal.missing_header, MISSING_LIBRARY.search(refusal.text)
    if header and (library := libraries.library_of(header)) and not libraries.header_folder(library, toolkit):
        return VariantError("unavailable", f"{header} was not found. {library.remedy(toolkit.major)}")
    if header and libraries.TORCH_HEADER.fullmatch(header) and not libraries.header_folders([header], toolkit):
        return VariantError("unavailable", f"{header} was not found. Install PyTorch: see `kernelrank doctor`.")
    if linked and (library := libraries.library_named(linked[1])):
        return VariantError("unavailable", f"lib{linked[1]}.so was not found. {library.remedy(toolkit.major)}")
    if NO_HOST_COMPILER.search(str(refusal)):
        remedy = "Install g++, or name another with `flags: [-ccbin, PATH]`."
        return VariantError("unavailable", f"nvcc has no host compiler that it can use. {remedy}\n{refusal.text}")
    return None


def explained(refusal: Refusal, unit: Unit) -> VariantError:
    """The compiler's errors, after their cause if that lies outside the file."""
    return VariantError(
        "build_failed", f"{cause}\n{refusal.text}" if (cause := _cause(refusal, unit)) else refusal.text
    )


def _cause(refusal: Refusal, unit: Unit) -> str | None:
    if header := refusal.missing_header:
        return f"{header} was not found. Name the folder that has it, as in `flags: [-Iinclude]`."
    if undefined := re.search(r'identifier "(\w+)" is undefined', refusal.headline):
        if undefined[1] in unit.params.keys() & unit.declarations.declared_names:
            return (
                f"The param {undefined[1]} is no macro here, since a function or template has a parameter of that name."
            )
    elif re.search(r"expected (?:an? |unqualified)|must be a modifiable lvalue", refusal.headline):
        line = _source_line(refusal, unit)
        for name, value in unit.macros.items():
            if re.search(rf"[\w*&>]\s+{name}\s*[=;,)\[{{]|[{{,.]\s*{name}\s*=", line):
                return f"The param {name} is a macro, which turns this line's {name} into {value}. Rename one of them."
    return None


def _source_line(refusal: Refusal, unit: Unit) -> str:
    location = LOCATION.match(refusal.headline)
    if not location or not unit.owns(location[1]):
        return ""
    lines = files.read_text(location[1]).split("\n")
    return "".join(lines[int(location[2] or location[3]) - 1 :][:1])


def overridden_params(log: str, unit: Unit) -> list[str]:
    """A warning for each param that a #define in the user's files replaces."""
    found = {
        match[4] or match[5]: f"{match[1].removeprefix('./')}:{match[2] or match[3]}"
        for match in REDEFINED.finditer(log)
    }
    return [
        f"The #define at {where} overrides the param {name}. Put it inside `#ifndef {name}`."
        for name, where in found.items()
        if name in unit.macros
    ]
