"""Faults inside a kernel, planted in tests/faults and recorded on a GPU, and the reading of their counters."""

import dataclasses
import io
import json
import lzma
import re

import pytest
from elftools.elf.elffile import ELFFile

from cuda_support import build
from kernelrank import api
from kernelrank.analysis import gap
from kernelrank.analysis.kernels import differences, faults, findings, limits
from kernelrank.compilers.flags import Flags
from kernelrank.profilers.ncu import lines
from kernelrank.support import tools
from support import DOUBLING, NO_GPU, ROOT, Project, kernelrank

# Each with its study, what limits it, and the counter that sets it apart from its twin.
PLANTED = [
    ("transposition", "uncoalesced", "l2", "bytes through L2"),
    ("transposition", "uncoalesced_in_triton", "l2", "bytes through L2"),
    ("transposition", "low_occupancy", "latency", "occupancy"),
    ("transposition", "bank_conflict", "shared", "shared-memory wavefronts"),
    ("transposition", "register_spill", "dram", "bytes through L2"),
    ("arithmetic", "divergence", "fma", "instructions"),
    ("arithmetic", "double_precision", "special", "float64 instructions"),
    ("arithmetic", "tail_wave", "too_little_work", "multiprocessors in use"),
    ("streaming", "latency_bound", "latency", "occupancy"),
    ("sums", "uncoalesced", "l1", "sectors through L1"),
    ("sums", "barrier_wait", "latency", "time at barriers"),
    ("histogram", "atomic_contention", "atomics", "atomics"),
    ("product", "tensor_cores_unused", "fma", "tensor-core instructions"),
]
WITHOUT_A_LINE = ("low_occupancy", "tail_wave")


@pytest.fixture(scope="module")
def planted(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("faults")).copy("tests/faults")
    project.run("--config", "variants=tests/faults/variants.yaml", env=NO_GPU, cores=2)
    return project


@pytest.fixture(scope="module")
def studies(planted):
    return api.load_summary(planted.folder / "results/summary.json").studies


def twin_of(study, name):
    return f"{name}_twin" if f"{name}_twin" in study.variants else "twin"


def stake_and_gain(study, name):
    fault, twin = study.variants[name], study.variants[twin_of(study, name)]
    return fault.profile.findings[0].at_stake_ns / fault.profile.iterations, (fault.final_ms - twin.final_ms) * 1e6


def heaviest(variant):
    return max(variant.profile.counters, key=lambda kernel: kernel.duration_ns)


@pytest.mark.parametrize(("study", "name", "limit", "cause"), PLANTED)
def test_a_fault_comes_first_with_its_line_and_about_its_cost(studies, study, name, limit, cause):
    study, kind = studies[study], name.removesuffix("_in_triton")
    first = study.variants[name].profile.findings[0]
    assert (first.kind, first.estimate, first.line is None) == (kind, True, kind in WITHOUT_A_LINE)
    if first.line:
        text = (ROOT / first.file).read_text().splitlines()[first.line - 1]
        assert text.endswith(kind) or (kind, text.split()[0]) == ("register_spill", "values[row]")
    stake_ns, gain_ns = stake_and_gain(study, name)
    assert 0.5 <= stake_ns / gain_ns <= 2
    assert study.variants[twin_of(study, name)].profile.findings == []
    assert heaviest(study.variants[name]).limit == limit
    assert gap.between(study, name, twin_of(study, name)).causes[0].name == cause


def test_the_manuals_table_is_of_these_recordings(studies):
    manual = (ROOT / "docs/benchmarks.md").read_text()
    for study, name, *_ in PLANTED:
        stake_ns, gain_ns = stake_and_gain(studies[study], name)
        assert re.search(rf"\| {study} \| `{name}` \|.* {stake_ns / 1e3:,.0f} \| {gain_ns / 1e3:,.0f} \|", manual), name


def test_a_finding_links_to_its_line_on_the_page(planted):
    page = planted.read("results/report.html")
    (target,) = re.findall(r'href="#(\w+)">inside.cu:13<', page)
    (row,) = re.findall(rf'<tr id="{target}".*', page)
    assert "tile[threadIdx.x][row]" in row and "waiting for shared memory" in row and "260 M" in row
    assert set(re.findall(r'href="#(\w+)"', page)) <= set(re.findall(r' id="(\w+)"', page))
    assert "<code>bank_conflicts</code>" not in page


def test_the_released_kind_for_bank_conflicts_stays(studies):
    kinds = [finding.kind for finding in studies["transposition"].variants["bank_conflict"].profile.findings]
    assert kinds == ["bank_conflict", "bank_conflicts"]


def test_a_missing_metric_is_unknown(studies):
    kernel = heaviest(studies["transposition"].variants["register_spill_twin"])
    busy = dict.fromkeys(("dram_throughput", "l2_throughput", "dram_read_bytes", "dram_write_bytes"))
    blind = dataclasses.replace(kernel, achieved_occupancy=0.2, theoretical_occupancy=0.25, **busy)
    assert faults.find(blind, False) == []
    assert limits.limit(blind)[0] == "" and "unknown" in limits.limit(blind)[1]


def test_units_that_were_not_counted_are_not_called_idle(studies):
    variants = studies["transposition"].variants
    slower, faster = heaviest(variants["bank_conflict"]), heaviest(variants["twin"])
    blind = dataclasses.replace(slower, l1_throughput=None, l2_throughput=None, shared_throughput=None)
    assert limits.limit(dataclasses.replace(blind, sm_throughput=0.2, dram_throughput=0.2))[0] == ""
    gap_ns = slower.duration_ns - faster.duration_ns
    assert not any("shared" in cause.name for cause in differences.causes([blind], [faster], gap_ns))


def test_float64_data_may_be_worked_on_in_float64(studies):
    kernel = heaviest(studies["arithmetic"].variants["double_precision"])
    assert faults.find(kernel, True) == []
    assert faults.find(dataclasses.replace(kernel, kernel="sum(const double *, int)"), None) == []


def test_no_stake_exceeds_the_distance_to_the_roofline(studies):
    profile = studies["sums"].variants["barrier_wait"].profile
    near = findings.explained(profile, findings.Setting(roofline=0.9))
    assert near.findings[0].at_stake_ns == pytest.approx(0.1 * profile.split.kernel_ns, rel=1e-3)
    assert findings.explained(profile, findings.Setting(roofline=0.99)).findings == []


def test_a_gap_that_no_counter_explains_says_so(studies):
    study = studies["sums"]
    same = dataclasses.replace(study.variants["uncoalesced"], profile=study.variants["twin"].profile)
    assert differences.causes(same.profile.counters, same.profile.counters, 1e5) == []
    found = gap.between(dataclasses.replace(study, variants=study.variants | {"same": same}), "same", "twin")
    assert found.sentence == "twin is 2.89× faster than same. No counter accounts for that."


@pytest.fixture
def report(tmp_path):
    path = tmp_path / "any name"
    path.write_bytes(lzma.decompress((ROOT / "tests/faults/bank_conflict.ncu-rep.xz").read_bytes()))
    return path


def test_inspect_reads_a_report_of_nsight_compute(report):
    profile = json.loads(kernelrank("inspect", report, "--json").stdout)
    first = profile["findings"][0]
    assert (first["kind"], first["file"], first["line"]) == ("bank_conflict", "inside.cu", 13)
    assert (profile["gpu"], profile["counters"][0]["limit"]) == ("NVIDIA H100 80GB HBM3", "shared")
    assert "value = tile[threadIdx.x][row]" in kernelrank("inspect", report).stdout
    assert list(api.read_trace(report).kernels["count"]) == [1]


def zstandard(data):
    """One frame of stored blocks, which needs no compressor."""
    blocks = [data[start : start + 2**16] for start in range(0, len(data), 2**16)]
    headers = [(len(block) << 3 | (block is blocks[-1])).to_bytes(3, "little") for block in blocks]
    return b"\x28\xb5\x2f\xfd\xa0" + len(data).to_bytes(4, "little") + b"".join(map(bytes.__add__, headers, blocks))


@pytest.mark.parametrize(("name", "pack"), [("a.ncu-repz", zstandard), ("a.ncu-rep", zstandard), ("a.ncu-repz", bytes)])
def test_a_report_is_read_compressed_or_not_whatever_its_suffix(report, name, pack):
    packed = report.with_name(name)
    packed.write_bytes(pack(report.read_bytes()))
    tables = api.read_trace(packed)
    assert tables.kernels.equals(api.read_trace(report).kernels) and tables.findings["line"][0] == 13
    packed.write_bytes(packed.read_bytes()[:30_000])
    with pytest.raises(api.KernelrankError, match="truncated"):
        api.read_trace(packed)


@pytest.mark.parametrize("length", [4, 30, 30_000])
def test_a_truncated_report_is_one_message(report, length):
    report.write_bytes(report.read_bytes()[:length])
    done = kernelrank("inspect", report)
    assert (done.returncode, done.stderr.count("\n"), "truncated" in done.stderr) == (2, 1, True)


def test_line_information_leaves_the_code_as_it_is(tmp_path, monkeypatch):
    def sections(name):
        project = Project(tmp_path / name).copy("tests/faults")
        entry = {"source": "tests/faults/product.cu", "kernel": "with_wmma", "grid": 1, "block": 128}
        build(project, entry, problem="tests/faults/product.py", sizes={"only": {"n": 64}}, check_sizes=[])
        (cubin,) = project.folder.glob("results/s/**/*.cubin")
        return {each.name: each.data() for each in ELFFile(io.BytesIO(cubin.read_bytes())).iter_sections()}

    with_lines = sections("with")
    monkeypatch.setattr(Flags, "line_information", [])
    without = sections("without")
    code = [name for name in without if name.startswith(".text.")]
    assert len(code) >= 2 and [with_lines[name] for name in code] == [without[name] for name in code]
    assert ".debug_line" in with_lines.keys() - without.keys()


def test_generated_code_is_shown_at_the_lines_that_its_comments_name():
    written = "import helion\n\nfor tile in tiles:\n    out[tile] = 2 * x[tile]\n"
    generated = """def _helion_twice(x, out):
    # src[twice.py:3]: for tile in tiles:
    at = tl.program_id(0)
    # src[twice.py:4]: out[tile] = 2 * x[tile]
    loaded = tl.load(x + at)
    tl.store(out + at, 2 * loaded)
"""
    used = {1: ["head"], 3: ["index"], 5: ["load"], 6: ["store"]}
    sources = {"kernels/helper.py": written, "kernels/twice.py": written}

    assert lines.as_written("/cache/c3f.py", generated, used, sources) == (
        "kernels/twice.py",
        written.splitlines(),
        {3: ["head", "index"], 4: ["load", "store"]},
    )
    assert lines.as_written("/cache/c3f.py", generated, used, {"other.py": written})[0] == "c3f.py"


@pytest.mark.gpu
@pytest.mark.parametrize("cores", [1, 4])
def test_variants_that_are_profiled_side_by_side_get_their_own_counters(project, cores):
    if not (tools.find("ncu") and tools.find("nsys")):
        pytest.skip("no ncu and nsys")
    text = (
        "__global__ void %s(const float* x, float* out) { int i = blockIdx.x * 64 + threadIdx.x; out[i] = 2 * x[i]; }"
    )
    names = ["first", "second", "third", "fourth"][: max(cores, 2)]
    project.write({"problem.py": DOUBLING} | {f"{name}.cu": text % name for name in names})
    variants = {name: {"source": f"{name}.cu", "threads": "n", "block": 64} for name in names}
    entry = {"problem": "problem.py", "sizes": {"only": {"n": 2**16}}, "counters": True, "sanitize": False}
    project.configure(s=entry | {"time_budget": 0.05, "variants": variants}).run(cores=cores)
    for name, variant in api.load_summary(project.folder / "results/summary.json").studies["s"].variants.items():
        assert [name in each.kernel for each in variant.profile.counters] == [True], variant.notes
        assert [name in each.name for each in variant.profile.kernels] == [True]
