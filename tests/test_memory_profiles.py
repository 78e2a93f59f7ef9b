"""What explains a variant whose largest size did not fit. The embedding study's recording is made to lose it."""

import lzma

import pytest

from kernelrank import api
from kernelrank.formats import recording
from kernelrank.support import serial
from support import NO_GPU

UNFIT = {"large": "out of memory"}


def in_the_check(recorded, name):
    recorded.measurements.checks[name].unfit = UNFIT
    capture = recorded.captures[name]
    capture.parts = [part for part in capture.parts if part.size != "large"]


def in_the_timing(recorded, name):
    recorded.measurements.timing.unfit[name] = UNFIT


@pytest.mark.parametrize(("lose", "counted"), [(in_the_check, True), (in_the_timing, False)])
def test_the_largest_size_that_is_left_has_a_timeline_and_only_its_own_counters(project, lose, counted):
    folder = project.copy("config", "kernels").folder / "kernels/embedding/recording"
    recorded = recording.contents(str(folder))
    del recorded.measurements.timing.sizes["large"]
    for name in recorded.measurements.checks:
        lose(recorded, name)
    (folder / recording.MEASUREMENTS).write_bytes(lzma.compress(serial.dumps(recorded).encode()))
    project.run("--config", "studies=embedding", env=NO_GPU, cores=2)
    variants = api.load_summary(project.folder / "results/summary.json").studies["embedding"].variants
    for name in ("coalesced_1d", "torch", "torch_compile"):
        variant = variants[name]
        assert variant.rank and variant.profile_size == "medium" and variant.profile.timeline
        assert bool(variant.profile.counters) == counted
        assert any("counters are not shown, since they are of large" in note for note in variant.notes) != counted
