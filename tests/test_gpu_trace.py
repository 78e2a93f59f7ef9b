"""`nsys stats -r cuda_gpu_trace`, as nsys and spreadsheets save it."""

import csv
import io

import pytest

from kernelrank.profilers.nsys.opening import read_profile
from kernelrank.support.errors import KernelrankError
from support import ROOT, kernelrank

TITLES = "Start (ns),Duration (ns),CorrId,GrdX,GrdY,GrdZ,BlkX,BlkY,BlkZ,Bytes (MB),SrcMemKd,DstMemKd,Device,Strm,Name"
ROWS = [
    TITLES.split(","),
    [100, 900, 1, *[""] * 6, "2.500", "Pageable", "Device", "Tesla T4 (0)", 7, "[CUDA memcpy Host-to-Device]"],
    [2000, 4000, 2, 64, 1, 1, 128, 1, 1, "", "", "", "Tesla T4 (0)", 7, "scale(float *, int)"],
    [9000, 6000, 3, 64, 1, 1, 128, 1, 1, "", "", "", "Tesla T4 (0)", 7, "scale(float *, int)"],
]


def as_csv(rows=ROWS, **dialect):
    text = io.StringIO()
    csv.writer(text, **dialect).writerows(rows)
    return text.getvalue()


def aligned():
    widths = [max(len(str(cell)) for cell in column) for column in zip(*ROWS, strict=True)]
    lines = [ROWS[0], ["-" * width for width in widths], *ROWS[1:]]
    table = ["  ".join(str(cell).rjust(width) for cell, width in zip(line, widths, strict=True)) for line in lines]
    return "\n".join([" ** CUDA GPU Trace (cuda_gpu_trace):", "", *table, ""])


@pytest.mark.parametrize(
    "content",
    [
        as_csv().encode(),
        as_csv(quoting=csv.QUOTE_ALL).encode("utf-8-sig"),
        as_csv(delimiter=";").replace("2.500", "2,500").encode(),
        as_csv(delimiter="\t").encode("utf-16"),
        aligned().encode(),
        as_csv([[f" {title.upper()} " for title in ROWS[0]], *ROWS[1:]]).encode(),
        as_csv([row[::-1] for row in ROWS]).encode(),
        as_csv([["", *row] for row in ROWS]).encode(),
    ],
    ids=["plain", "quoted", "semicolons", "tabs", "aligned", "retyped titles", "reordered", "empty column"],
)
def test_kernels_copies_and_idle_time_are_read(tmp_path, content):
    (tmp_path / "t.csv").write_bytes(content)
    profile = read_profile([tmp_path / "t.csv"])
    assert [(row.name, row.count, row.total_ns) for row in profile.kernels] == [("scale(float *, int)", 2, 10000)]
    assert [(row.operation, row.bytes) for row in profile.memory] == [("HtoD", 2_500_000)]
    assert (profile.gpu, profile.split.idle_ns) == ("Tesla T4", 4000)


def test_it_is_inspected_alone_and_beside_a_summary(tmp_path):
    (tmp_path / "t.csv").write_text(as_csv())
    assert "scale" in kernelrank("inspect", tmp_path / "t.csv").stdout
    profile = read_profile([tmp_path / "t.csv", ROOT / "tests/faults/node_cuda_api_sum.csv"])
    assert profile.api and profile.kernels[0].count == 2


def test_a_row_that_is_cut_short_is_named(tmp_path):
    (tmp_path / "t.csv").write_text(as_csv([*ROWS, ROWS[-1][:5]]))
    with pytest.raises(KernelrankError, match=r"t\.csv:5: this row is cut short"):
        read_profile([tmp_path / "t.csv"])
