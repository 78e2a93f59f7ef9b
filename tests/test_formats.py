"""What users have stored must open whole in every later release. The fixtures are never regenerated."""

import json
import lzma
import shutil

import pytest

from kernelrank.formats import history, recording
from kernelrank.formats.summary import load_summary
from kernelrank.profilers.nsys.opening import read_profile
from kernelrank.support import serial
from kernelrank.support.errors import KernelrankError
from support import FIXTURES, kernelrank

FORMAT_1 = FIXTURES / "format1"


def assert_whole(stored, opened):
    """Every stored value is still there. A later release may add keys."""
    if isinstance(stored, dict):
        for key, value in stored.items():
            assert_whole(value, opened[key])
    elif isinstance(stored, list):
        for value, other in zip(stored, opened, strict=True):
            assert_whole(value, other)
    else:
        assert stored == opened


def test_a_summary(tmp_path):
    path = tmp_path / "summary.json"
    path.write_bytes(lzma.decompress((FORMAT_1 / "summary.json.xz").read_bytes()))
    assert_whole(json.loads(path.read_text()), serial.plain(load_summary(path)))
    for command in (["render", path, "-o", tmp_path / "pages"], ["compare", path, path], ["verdict", path]):
        assert kernelrank(*command).returncode == 0


def test_a_recording(tmp_path):
    folder = FORMAT_1 / "recording"
    assert_whole(json.loads((folder / recording.MANIFEST).read_text()), serial.plain(recording.manifest(folder)))
    contents = recording.contents(folder)
    assert_whole(json.loads(recording.unpack(folder / recording.MEASUREMENTS)), serial.plain(contents))
    part = contents.captures["twin"].parts[0]
    (tmp_path / "trace").write_bytes(recording.unpack(folder / part.trace))
    assert read_profile([tmp_path / "trace"], part.range).kernels[0].count == 10


def test_a_history_even_with_a_damaged_line(tmp_path):
    path = shutil.copy(FORMAT_1 / "history.jsonl", tmp_path / "history.jsonl")
    stored = [json.loads(line) for line in path.read_text().splitlines()]
    path.write_text(path.read_text() + '{"date": "20')
    assert_whole(stored, serial.plain(history.read(path)))


@pytest.mark.parametrize(
    ("name", "read"),
    [
        ("summary.json", load_summary),
        ("history.jsonl", history.read),
        (recording.MANIFEST, lambda path: recording.manifest(path.parent)),
    ],
)
def test_a_newer_format_is_refused(tmp_path, name, read):
    (tmp_path / name).write_text('{"format": 99}')
    with pytest.raises(KernelrankError, match=r"has format 99.*Upgrade kernelrank"):
        read(tmp_path / name)
