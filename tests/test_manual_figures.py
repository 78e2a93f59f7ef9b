"""The tables of results in the README and the manual agree with the shipped recordings."""

import re

import pytest

from kernelrank.support import units
from support import ROOT


@pytest.fixture(scope="module")
def studies(shipped):
    return shipped.summary()["studies"]


def tables(page, heading):
    """The tables under a heading, each as rows of cells by column title."""
    section = (ROOT / page).read_text().split(f"\n## {heading}\n")[1].split("\n## ")[0]
    found = []
    for block in re.findall(r"(?:^\|.*\n)+", section, re.MULTILINE):
        titles, _, *rows = ([cell.strip() for cell in line.split("|")[1:-1]] for line in block.splitlines())
        found.append([dict(zip(titles, row, strict=True)) for row in rows])
    return found


def named(cell):
    return cell.split("`")[1]


def milliseconds(cell):
    """A time as printed, good to half of its last digit."""
    digits, unit = cell.replace(",", "").split()
    size = {"µs": 1e-3, "ms": 1}[unit]
    return pytest.approx(float(digits) * size, abs=0.501 * 10 ** -len(digits.partition(".")[2]) * size)


def test_the_readmes_speedups(studies):
    (rows,) = tables("README.md", "What it finds")
    studies = {name: study for name, study in studies.items() if not study["site_of"]}
    assert [named(row["Study"]) for row in rows] == list(studies)
    for row, study in zip(rows, studies.values(), strict=True):
        chosen = study["variants"][study["selected"]]
        peers = sorted((each["final_ms"], peer) for peer, each in study["variants"].items() if each["peer"])
        assert row["Card"] in study["machine"]["gpu"].split()
        assert row["Over the baseline"] == f"{units.ratio(chosen['speedup'])} over {study['baseline']}"
        assert row["Over the best peer"] == (
            f"{units.ratio(peers[0][0] / chosen['final_ms'])} over {peers[0][1]}" if peers else "no peer"
        )


@pytest.mark.parametrize("name", ["embedding", "softmax", "layernorm", "gemm", "llama"])
def test_a_ladders_times(studies, name):
    (rows, *_), study = tables("docs/studies.md", name), studies[name]
    assert sorted(named(row["Variant"]) for row in rows) == sorted(study["variants"])
    for row in rows:
        variant = study["variants"][named(row["Variant"])]
        for size in study["sizes"]:
            assert variant["sizes"][size]["median_ms"] == milliseconds(f"{row[size]} µs")
        is_baseline = named(row["Variant"]) == study["baseline"]
        assert row[f"Over {study['baseline']}"] == ("" if is_baseline else units.ratio(variant["speedup"]))


def test_the_llamas_sites(studies):
    shown = {(named(row["Site"]), named(row["Variant"])): row for row in tables("docs/studies.md", "llama")[1]}
    measured = {
        (study["site"], name): variant["sizes"]
        for study in studies.values()
        for name, variant in study["variants"].items()
        if study["site_of"]
    }
    assert shown.keys() == measured.keys()
    for key, sizes in measured.items():
        assert [at["median_ms"] for at in sizes.values()] == [milliseconds(f"{shown[key][size]} µs") for size in sizes]


def test_the_maps_operations(studies):
    operations, rivals, against_a_tree = tables("docs/studies.md", "map_get, map_put, map_delete, map_range")
    for row in operations:
        study = studies[f"map_{row['Operation']}"]
        ours, torch = (study["variants"][name]["sizes"]["large"] for name in (study["selected"], "torch"))
        assert [torch["median_ms"], ours["median_ms"]] == [milliseconds(row["torch"]), milliseconds(row["SortedMap"])]
        assert row["Speedup"] == units.ratio(ours["speedup"])
        assert row["Millions a second"] == units.number(ours["rates"]["items"] / 1e6)
        assert row["Memory"] == units.amount(ours["memory_bytes"], "B")
    for row in rivals:
        study = studies[f"map_{row['Operation']}"]
        ratio = study["variants"]["cub"]["final_ms"] / study["variants"][study["selected"]]["final_ms"]
        assert row["SortedMap over the better"] == units.ratio(ratio)
        for name, variant in study["variants"].items():
            if variant["peer"]:
                assert variant["final_ms"] == milliseconds(row["With CUB" if name == "cub" else "In torch"])
    for row in against_a_tree:
        for operation in ("get", "put"):
            study = studies[f"map_{operation}"]
            (size,) = [name for name, each in study["sizes"].items() if f"{each['batch']:,}" == row["Batch"]]
            for variant, title in (("btree", "B+ tree"), ("pinned", "GPU")):
                clocks = study["variants"][variant]["sizes"][size]["clocks_ms"]
                assert clocks["end_to_end"] == milliseconds(row[f"{operation}: {title}"])


def test_the_autoencoders_step(studies):
    (rows,) = tables("docs/studies.md", "autoencoder")
    for row in rows:
        clocks = studies["autoencoder"]["variants"][named(row["Variant"])]["sizes"]["batch64"]["clocks_ms"]
        assert clocks["end_to_end"] == milliseconds(row["End to end"])
        assert clocks["cold"] == milliseconds(row["GPU time"])


def test_the_trainers_rates(studies):
    (rows,) = tables("docs/studies.md", "autoencoder_training")
    for row in rows:
        image_ms = studies["autoencoder_training"]["variants"][named(row["Variant"])]["final_ms"]
        assert row["Images a second"] == f"{float(f'{1000 / image_ms:.3g}'):,.0f}"
