"""Cards other than Hopper: what is compiled and installed for them, and what they are told."""

import os
import subprocess

import pytest

from kernelrank.analysis import roofline
from kernelrank.compilers.cubins import compile_kernels
from kernelrank.compilers.portability import for_this_gpu
from kernelrank.compilers.targets import Wanted
from kernelrank.compilers.unit import Unit
from kernelrank.config.variant import Site
from kernelrank.kinds import load_studies
from kernelrank.support import installing, usercode
from kernelrank.support.errors import VariantError
from support import ROOT, kernelrank, mock_cards

ARCHS = ("sm_75", "sm_86", "sm_89", "sm_100", "sm_120")
LOADED = sorted(
    path
    for folder in ("kernels/sorted_map", "kernels/autoencoder", "workflow/kernelrank/device")
    for path in (ROOT / folder).rglob("*.cu")
)
# The variants of which some points need a feature, and the cards that have it.
FEATURES = dict.fromkeys(("softmax/cuda_cluster", "embedding/early"), ("sm_100", "sm_120"))
FEATURES |= {"gemm/mma_pipeline": ARCHS[1:]} | {
    f"gemm/{name}": () for name in ("wgmma_tma", "specialised", "persistent", "clusters", "overlapped")
}


@pytest.mark.parametrize("arch", ARCHS)
def test_the_kernels_that_python_loads_compile(tmp_path, arch):
    for source in LOADED:
        unit = Unit(str(source), {"PILE_BITS": 8}, [], arch)
        kernels = compile_kernels(unit, list(map(Wanted, unit.declarations.kernels)), tmp_path).kernels
        assert kernels and all(kernel.resources.registers for kernel in kernels)


@pytest.mark.parametrize("arch", ARCHS)
def test_the_shipped_cuda_variants_compile_or_are_unavailable(tmp_path, monkeypatch, arch, nvcc):
    monkeypatch.chdir(ROOT)
    cache = tmp_path.parent / "signatures"  # they are the same for every card
    for study in load_studies().values():
        for name, variant in study.variants.items():
            if str(variant.source).endswith(".cu"):
                ends = variant.only([variant.points[0], variant.points[-1]])
                (folder := tmp_path / study.name / name).mkdir(parents=True)
                points = ends.build(Site(arch, folder, folder, study.problem, study.sizes, cache)).points.values()
                failures = [point.failure for point in points if point.failure]
                lacking = arch not in FEATURES.get(f"{study.name}/{name}", ARCHS)
                assert {each.status for each in failures} == ({"unavailable"} if lacking else set()), (name, failures)


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('asm volatile("cp.async.commit_group;");', "unavailable"),
        ("*x = __reduce_add_sync(~0u, *x);", "unavailable"),
        ("*x = no_such_function(*x);", "build_failed"),
    ],
)
def test_code_for_a_newer_card_is_told_from_a_mistake(tmp_path, body, status):
    (tmp_path / "k.cu").write_text(f"__global__ void k(int* x) {{ {body} }}")
    with pytest.raises(VariantError) as raised:
        for_this_gpu(
            Unit(str(tmp_path / "k.cu"), {}, [], "sm_75"), lambda unit: compile_kernels(unit, [Wanted(None)], tmp_path)
        )
    assert raised.value.status == status


@pytest.mark.parametrize(
    ("text", "status"),
    [
        ("Feature '.bf16' requires .target sm_80 or higher", "unavailable"),
        ("out of resource: shared memory, Required: 196608, Hardware limit: 101376.", "unavailable"),
        ("out of resource: shared memory, Required: 400000, Hardware limit: 232448.", "crashed"),
    ],
)
def test_a_library_that_wants_another_card_makes_its_variant_unavailable(text, status):
    assert usercode.explain(RuntimeError(text))[0] == status


def test_a_fast_l2_is_no_sign_of_skipped_work():
    def is_accused(share, **ceilings):
        return bool(roofline.warning({"s": share}, roofline.most_share("memory", ceilings)))

    assert not is_accused(4.4) and not is_accused(7, bytes=1, l2=8)
    assert is_accused(4.4, bytes=1, l2=2) and is_accused(12, bytes=1, l2=8)


@pytest.mark.parametrize(
    ("driver", "card", "extras"),
    [
        ("13.0", "9.0", "cuda13,studies,dev,gpu13"),
        ("12.8", "12.0", "cuda12,studies,dev,gpu12"),
        ("13.0", "7.0", "cuda12,studies,dev,gpu12"),
        ("13.0", "12.1", "cuda13,studies,dev,gpu13"),
    ],
)
def test_make_installs_for_the_driver_and_the_card(tmp_path, driver, card, extras):
    answers = f'-L) echo "GPU 0: A";; --query*) echo {card};; *) echo "| CUDA Version: {driver} |";;'
    (tmp_path / "nvidia-smi").write_text(f'#!/bin/sh\ncase "$1" in {answers} esac\n')
    (tmp_path / "nvidia-smi").chmod(0o755)
    env = {"PATH": f"{tmp_path}:{os.environ['PATH']}"}
    commands = subprocess.check_output(["make", "-nB", "install"], cwd=ROOT, env=env, text=True)
    assert f"[{extras}]" in commands.partition(installing.PIP_FOR_TORCH)[2]


def test_on_arm_the_torch_for_cuda_12_comes_from_its_own_index(monkeypatch):
    monkeypatch.setattr("platform.machine", lambda: "aarch64")
    assert "/whl/cu126" in installing.command(12, 90, torch=True) and "/whl" not in installing.command(13, 90, True)


def test_doctor_gives_commands_for_a_torch_without_cuda_and_for_an_nvrtc_that_is_too_old(project):
    metadata = "Metadata-Version: 2.1\nName: torch\nVersion: 2.9.1\n"
    project.write({"site/torch-2.9.1.dist-info/METADATA": metadata, "site/torch/version.py": "cuda = None"})
    env = mock_cards("A", project.folder) | {"CUDA_VISIBLE_DEVICES": "0", "MOCK_CAPABILITY": "99.0"}
    env["PYTHONPATH"] += f":{project.folder / 'site'}"
    lines = {line.split()[1]: line for line in kernelrank("doctor", cwd=project.folder, env=env).stdout.splitlines()}
    assert (
        lines["torch"].startswith("broken") and "uninstall --yes torch && " in lines["torch"].partition("pip>=23.3")[2]
    )
    assert lines["NVRTC"].startswith("broken") and "'kernelrank[cuda13,gpu13]'" in lines["NVRTC"]


def test_a_variable_before_a_command_is_pointed_to_env(project):
    project.configure(s={"variants": {"v": {"command": "LC_ALL=C sleep 0.01", "gpu": False}}})
    assert 'env: {LC_ALL: "C"}' in project.run(status=1)
