"""What only the compiled file can say: symbols, the layouts of types, and whether two files hold the same code."""

import hashlib
import io
import re
import struct
from collections.abc import Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any

from elftools.common.exceptions import ELFError
from elftools.elf.elffile import ELFFile

from kernelrank.formats.builds import Layout, Parameter, Resources
from kernelrank.support import dtypes, files
from kernelrank.support.cpp_names import demangle

POINTER_BYTES = 8
TRANSPARENT = ("DW_TAG_typedef", "DW_TAG_const_type", "DW_TAG_volatile_type", "DW_TAG_restrict_type")
# What a base class is called, as a member of the derived one.
BASE_PREFIX = "__b_"
# With line information, nvcc labels a library's kernels with the file it was given, whose folder is new at every build.
TEMPORARY_SOURCE = re.compile(rb"kernelrank-\w+/kernelrank_unit\.cu")
# Among a cubin's attributes: the format that has a length, and those that tell of a parameter and of the registers.
SIZED, PARAMETER, LARGE_PARAMETER, REGISTERS = 4, 0x17, 0x45, 0x2F
# From this version of the cubin's format on, the architecture is in the second byte of the flags.
SHIFTED_FLAGS = 8


def _open(path: str | Path) -> Any:
    reader: Any = ELFFile
    return reader(io.BytesIO(files.read_bytes(path)))


def entry_symbols(cubin: Path, count: int) -> list[str]:
    """What the pointers kernelrank_entry_0, kernelrank_entry_1 and so on point to."""
    elf = _open(cubin)
    symbols = list(elf.get_section_by_name(".symtab").iter_symbols())
    pointees = {
        (section["sh_info"], relocation["r_offset"]): symbols[relocation["r_info_sym"]].name
        for section in elf.iter_sections()
        if section["sh_type"] in ("SHT_REL", "SHT_RELA")
        for relocation in section.iter_relocations()
    }
    places = {symbol.name: (symbol["st_shndx"], symbol["st_value"]) for symbol in symbols}
    return [pointees[places[f"kernelrank_entry_{index}"]] for index in range(count)]


def capability_of(cubin: Path) -> int:
    header = _open(cubin).header
    if header["e_machine"] != "EM_CUDA":
        raise ELFError("it is for another processor")
    return int(header["e_flags"] >> 8 * (header["e_ident"]["EI_ABIVERSION"] >= SHIFTED_FLAGS) & 0xFF)


def entries(cubin: Path) -> dict[str, tuple[list[int], Resources]]:
    """For each kernel's symbol, the sizes of its parameters and what it was given."""
    elf, found = _open(cubin), {}
    registers = dict(struct.unpack("<II", value) for key, value in _attributes(elf, ".nv.info") if key == REGISTERS)
    for index, symbol in enumerate(elf.get_section_by_name(".symtab").iter_symbols()):
        if elf.get_section_by_name(f".nv.constant0.{symbol.name}"):  # where a kernel's arguments lie
            sizes = {
                struct.unpack_from("<H", value, 4)[0]: struct.unpack_from("<I", value, 8)[0] >> 18
                if key == PARAMETER
                else struct.unpack_from("<H", value, 8)[0]
                for key, value in _attributes(elf, f".nv.info.{symbol.name}")
                if key in (PARAMETER, LARGE_PARAMETER)
            }
            shared = elf.get_section_by_name(f".nv.shared.{symbol.name}")
            resources = Resources(demangle(symbol.name), registers.get(index, 0), shared["sh_size"] if shared else 0)
            found[symbol.name] = [sizes[place] for place in sorted(sizes)], resources
    return found


def _attributes(elf: Any, name: str) -> Iterator[tuple[int, bytes]]:
    section, at = elf.get_section_by_name(name), 0
    data = section.data() if section else b""
    while at < len(data):
        form, key, length = struct.unpack_from("<BBH", data, at)
        length *= form == SIZED
        yield key, data[at + 4 : at + 4 + length]
        at += 4 + length


def kernel_digest(cubin: str, symbol: str) -> str:
    """A digest of one kernel's code and attributes, and the file's data. Names and line numbers do not count."""
    own = rf"\.(?:text|nv\.info|nv\.shared|nv\.constant\d+)\.{re.escape(symbol)}"
    return _digest(cubin, rf"{own}|\.nv\.(?:constant\d+|global(?:\.init)?)")


def library_digest(library: str) -> str:
    """A digest of a shared library's host code, data and kernels."""
    return _digest(library, r"\.text|\.rodata|\.data|\.nv_fatbin")


def _digest(path: str, names: str) -> str:
    hashed = hashlib.sha256()
    for section in _open(path).iter_sections():
        if re.fullmatch(names, section.name):
            hashed.update(b"%d " % section["sh_size"] + TEMPORARY_SOURCE.sub(b"", section.data()))
    return hashed.hexdigest()


def read_layouts(cubin: Path) -> dict[tuple[int, int], Layout | None]:
    """From the debugging information of each KERNELRANK_LAYOUT(index, position)."""
    layouts = {}
    for unit in _open(cubin).get_dwarf_info(relocate_dwarf_sections=False).iter_CUs():
        for entry in unit.iter_DIEs():
            if entry.tag == "DW_TAG_structure_type" and (
                match := re.fullmatch(r"kernelrank_layout_(\d+)_(\d+)", _name(entry))
            ):
                for _, held in _members(entry):
                    layouts[int(match[1]), int(match[2])] = held.layout
    return layouts


def _attribute(entry: Any, name: str, otherwise: Any = None) -> Any:
    found = entry.attributes.get(f"DW_AT_{name}")
    return found.value if found else otherwise


def _name(entry: Any) -> str:
    return demangle(_attribute(entry, "name", b"").decode())


def _type_of(entry: Any) -> Any:
    while "DW_AT_type" in entry.attributes:
        entry = entry.get_DIE_from_attribute("DW_AT_type")
        if entry.tag not in TRANSPARENT:
            return entry
    return None


def _described(entry: Any) -> tuple[Parameter, int]:
    """A type, and its size."""
    name, size = _name(entry), _attribute(entry, "byte_size", 0)
    if entry.tag in ("DW_TAG_pointer_type", "DW_TAG_reference_type"):
        pointee = _type_of(entry)
        return Parameter(None, f"{(pointee and _name(pointee)) or 'void'}*"), POINTER_BYTES
    if name in dtypes.SCALARS:
        return Parameter(None, name), size
    if entry.tag == "DW_TAG_array_type":
        element, size = _described(_type_of(entry))
        for dimension in reversed(list(entry.iter_children())):
            length = _attribute(dimension, "count", _attribute(dimension, "upper_bound", -1) + 1)
            size *= length
            element = Parameter(None, f"{element.type} [{length}]", layout=Layout(size, [(0, element)], length))
        return element, size
    if entry.tag == "DW_TAG_enumeration_type":
        values = {_name(each).rpartition("::")[2]: _attribute(each, "const_value") for each in entry.iter_children()}
        return Parameter(None, name, layout=Layout(size, enumerators=values)), size
    members = list(_members(entry))[: 1 if entry.tag == "DW_TAG_union_type" else None]
    has_bit_fields = any(_attribute(each, "bit_size") for each in entry.iter_children())
    return Parameter(None, name, layout=Layout(size, [] if has_bit_fields else members)), size


def _members(entry: Any) -> Iterator[tuple[int, Parameter]]:
    """Those of base classes and of nameless unions count as its own."""
    for member in entry.iter_children():
        if member.tag in ("DW_TAG_member", "DW_TAG_inheritance") and not _attribute(member, "declaration"):
            name, offset, (described, _) = _name(member), _offset(member), _described(_type_of(member))
            if name and not name.startswith(BASE_PREFIX):
                yield offset, replace(described, name=name)
            elif described.layout:
                yield from ((offset + inner, each) for inner, each in described.layout.members)


def _offset(member: Any) -> int:
    location = _attribute(member, "data_member_location", 0)
    if isinstance(location, int):
        return location
    # DW_OP_plus_uconst: one byte for the operation, then the offset, seven bits to a byte.
    return sum((byte & 0x7F) << (7 * index) for index, byte in enumerate(location[1:]))
