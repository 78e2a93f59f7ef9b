"""The pages, made from the shipped recordings and from a study with awkward names."""

import csv
import io
import json
import lzma
import re
import subprocess
import sys
import xml.etree.ElementTree

import pytest
from markdown_it import MarkdownIt
from ruamel.yaml import YAML

from browsing import clipped_labels, overlapping_labels, printed, visit
from kernelrank import api
from kernelrank.formats import recording
from kernelrank.formats.summary import TargetResult, load_summary
from kernelrank.kinds import load_studies
from kernelrank.render import markup, sites, study_tables
from kernelrank.render.table import anchor
from kernelrank.store.keys import variant_key
from kernelrank.support import serial, units
from kernelrank.support.errors import KernelrankError
from kernelrank.support.scrub import scrubber
from support import DOUBLING, NO_GPU, ROOT, Project, kernelrank, sleeper

NAME = "<b>x</b>|=1+1 커널"
FORMULA = "=cmd() $a$ _b_ [c](d)"


@pytest.fixture(scope="module")
def awkward(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("awkward"))
    broken = '"""</pre><script>alert(1)</script> ```"""\ndef run():\n    raise ValueError("<img src=x> | ```")'
    project.write({"problem.py": DOUBLING, "a.py": sleeper(0.01), "b.py": sleeper(0.001), "c.py": broken})
    variants = {
        name: {"source": f"{file}.py", "arrays": "numpy"}
        for name, file in ((FORMULA, "a"), (NAME, "b"), ("broken", "c"))
    }
    study = {
        "problem": "problem.py",
        "sizes": {NAME: {"n": 9}, "big": {"n": 99}},
        "time_budget": 0.1,
        "variants": variants,
    }
    project.configure(**{NAME: study}).run(env=NO_GPU)
    return project


def test_every_shipped_variant_is_ok_profiled_and_said_to_be_recorded(shipped):
    for name, study in shipped.summary()["studies"].items():
        assert study["origin"] == "recorded"
        assert f"{name}: recorded on {study['machine']['gpu']}, 20" in shipped.output
        for variant in study["variants"].values():
            assert variant["status"] == "ok"
            assert variant["on_cpu"] or variant["adapter"] or variant["profile"]["kernels"]
        for gap in study["gaps"]:
            assert sum(row["difference_ns"] for row in gap["rows"]) == pytest.approx(gap["difference_ns"], abs=0.01)
    assert (shipped.folder / "results/report.html").stat().st_size < 3e6


def test_set_up_and_cache_flushes_stay_out_of_a_variants_tables(shipped):
    profile = shipped.summary()["studies"]["embedding"]["variants"]["coalesced_1d"]["profile"]
    assert [(row["name"][:12], row["count"]) for row in profile["kernels"]] == [("coalesced_1d", profile["iterations"])]
    assert profile["memory"] == []
    assert "coalesced_1d(" in shipped.read("results/embedding/variants/coalesced_1d/current/kernels.csv")


def test_a_ratio_that_only_rounds_to_its_target_shows_another_digit():
    def shown(actual, status):
        return study_tables.actual(TargetResult("speedup", ">= 1.03", actual, status, None, "x")).text

    assert [shown(1.026, "fail"), shown(1.034, "pass"), shown(1.016, "fail")] == ["1.026×", "1.03×", "1.02×"]


def test_the_studies_are_explained_unprompted(shipped):
    studies = shipped.summary()["studies"]

    def sentence(study, slower, faster):
        return next(g["sentence"] for g in studies[study]["gaps"] if (g["slower"], g["faster"]) == (slower, faster))

    assert "75.5 M sectors of global memory, against 285 M" in sentence("embedding", "strided_2d", "coalesced_1d")
    assert "strided_2d makes uncoalesced accesses (strided_2d.cu:8)" in sentence(
        "embedding", "strided_2d", "coalesced_1d"
    )
    assert "on merge_single_thread" in sentence("map_put", "single_thread", "torch")
    assert "host" not in sentence("llama_rope", "original", "fused")  # its trace waits for one, and a graph does not
    assert "on conv forward, against" in sentence("autoencoder", "v2_fused", "v1_tiled")
    assert "v1_tiled is 1.16× faster than v2_fused" in shipped.read("results/report_short.md")
    assert "the CPU (btree) is the fastest at tiny" in shipped.read("results/logs/map_put_log.md")


def missed_targets(project):
    answers = re.findall(r'<div class="answer .*?</div>', project.read("results/report.html"), re.DOTALL)
    missed = {}
    for answer, (name, study) in zip(answers, project.summary()["studies"].items(), strict=True):
        failed = [target["metric"] for target in study["targets"] if target["status"] == "fail"]
        assert re.findall("Missed:</b> The (.*?) is ", answer) == failed
        missed[name] = re.findall("Missed:</b> (.*?)</p>", answer)
    return missed


def test_a_studys_answer_gives_each_target_that_it_missed_with_its_own_cause(shipped):
    missed = missed_targets(shipped)
    assert "1.0% less time. At size medium" in missed["gemm"][0] and "large" not in missed["gemm"][0]
    assert "v1_tiled is 1.16× faster than v2_fused" in missed["autoencoder"][0]


def test_a_miss_names_the_sizes_that_fall_short_and_what_holds_them_back(project):
    studies = YAML(typ="safe").load(ROOT / "config/variants.yaml")["studies"]
    targets = {
        "embedding": [
            {"speedup": ">= 1.15", "over": "torch_compile"},
            {"variant": "row_bands", "speedup": ">= 0.98", "over": "best_peer", "size": "every"},
        ],
        "map_get": [{"speedup": ">= 3.3", "over": "cub", "size": "large"}],
    }
    project.copy("kernels").configure(**{name: studies[name] | {"targets": each} for name, each in targets.items()})
    project.run(env=NO_GPU, cores=2)
    (on_the_final, at_its_worst), (of_the_get,) = missed_targets(project).values()
    assert "falls short only at sizes small (1.07×) and medium (1.04×)" in on_the_final
    assert "at its worst size (small) is 0.79×" in at_its_worst and "torch_compile is 1.27× faster" in at_its_worst
    assert "large" not in on_the_final + at_its_worst
    assert "3.9% less time" in of_the_get and "in the kernel search_piles" in of_the_get


def test_a_models_picture_has_each_sizes_winner_and_no_least_time_that_it_beats(shipped):
    studies = load_summary(shipped.folder / "results/summary.json").studies
    b1, _, b64 = (
        {row.cells[0].text: dict(zip(table.header, row.cells, strict=True)) for row in table.rows}
        for table in sites.tables("llama", studies)
    )
    assert [(at["Layer"]["Winner"].text, at["Layer"]["Winner"].detail) for at in (b1, b64)] == [
        ("overlapped", "2.10×"),
        ("whole_heads", "1.57×"),
    ]
    rope = b64["RotateAndAppend"]
    assert rope["Least"].value < rope["Time"].value / 7.8
    assert rope["Least"].value + rope["To gain"].value == pytest.approx(rope["Time"].value)


def test_the_first_screen_has_every_study_and_names_each_gpu_once(browser, shipped):
    page, _ = visit(browser, shipped, viewport={"width": 1440, "height": 900})
    studies = {name: study for name, study in shipped.summary()["studies"].items() if not study["site_of"]}
    rows = page.locator(".overview tbody tr:visible").all_inner_texts()
    for row, (name, study) in zip(rows, studies.items(), strict=True):
        speedup = units.ratio(study["variants"][study["selected"]]["speedup"])
        assert all(text in row for text in (name, study["selected"], speedup, study["verdict"]))
    results = page.locator("[aria-label=Results]")
    assert results.bounding_box()["y"] + results.bounding_box()["height"] <= 900
    text = results.inner_text()
    assert {text.count(study["machine"]["gpu"]) for study in studies.values()} == {1}
    assert text.startswith("Recorded on") and text.count("are replayed") == 1 and "llama_mlp" not in text
    assert "A peer is" in text and "partial means" in text and "by_prefix at tiny, few, small and medium" in text
    assert "tokens=4096, vocab=10000, dim=512" in page.locator(".sizes").first.inner_text()
    assert "b8 x_0=8 b64 x_0=64 At every size x_1=2048" in page.locator(f"#{anchor('llama_mlp')} .sizes").text_content()


def test_sentences_are_for_people(browser, shipped):
    page, _ = visit(browser, shipped)
    text = " ".join(page.locator("p:not(.evidence), .fold > summary, figcaption").all_text_contents())
    assert re.findall(r"has the finding|launch_bound|\b0 ns|`|\w{32,}|<…", text) == []


def test_a_study_with_two_clocks_says_which_answer_is_from_which(browser, shipped):
    page, _ = visit(browser, shipped)
    study = page.locator("#" + anchor("map_get"))
    assert re.search(
        r"by_prefix is .* at tiny.* GPU time.*numpy \(on the CPU\) at tiny", study.locator(".answer").inner_text()
    )
    assert study.locator(".ranking").first.locator("tr", has_text="CPU").locator(".best").count() == 0
    assert "With both timed on the host, pinned is 263× faster." in study.text_content()


def test_a_chart_that_says_nothing_is_left_out(shipped):
    drawn = {path.parent.parent.name + "/" + path.stem for path in shipped.folder.glob("results/*/charts/*.svg")}
    assert {"map_get/split", "map_get/timeline0", "autoencoder/gap0"} <= drawn
    assert not {"gemm/split", "gemm/timeline0", "map_get/gap0"} & drawn


def test_no_line_runs_through_a_label_of_the_speedups(browser, shipped):
    page, _ = visit(browser, shipped)
    crossed = page.locator("[aria-label=Speedup] svg").evaluate_all(
        """all => all.flatMap(svg => {
            const line = [...svg.querySelectorAll('path[style*=dasharray]')].at(-1).getBoundingClientRect();
            return [...svg.querySelectorAll('text')].filter(text => {
                const box = text.getBoundingClientRect();
                return box.left < line.right && box.right > line.left && box.top < line.bottom;
            }).map(text => text.textContent);
        })"""
    )
    assert crossed == []


def test_the_report_prints_legibly_on_a_few_sheets_for_each_study(browser, shipped):
    sheets, smallest_pt = printed(visit(browser, shipped)[0])
    assert smallest_pt >= 8 and len(sheets) <= 5 * len(shipped.summary()["studies"])


@pytest.mark.parametrize(
    ("text", "html"),
    [
        ("Add `fixed: [a|<b>]` to *it*", "Add <code>fixed: [a|&lt;b&gt;]</code> to *it*"),
        ("- `a` <i> ``` \\`b`", "- <code>a</code> &lt;i&gt; ``` \\<code>b</code>"),
        ("one ` <i>", "one ` &lt;i&gt;"),
    ],
)
def test_quoted_code_stays_code_in_markdown_and_the_rest_stays_text(text, html):
    assert MarkdownIt().render(markup.md_prose(text)) == f"<p>{html}</p>\n"


def test_cudnns_kernels_fall_into_the_autoencoders_categories(shipped):
    gap = shipped.summary()["studies"]["autoencoder"]["gaps"][0]
    torch_ns = {row["name"]: row["slower_ns"] for row in gap["rows"]}
    assert gap["slower"] == "torch"
    assert torch_ns["other kernels"] < 0.2 * torch_ns["weight gradient"]


def test_the_training_study_names_its_data_and_admits_a_cut_timeline(shipped):
    section = shipped.read("results/report.md").partition("\n## autoencoder_training")[2].replace("\\", "")
    for text in ("1,000 crops of one photograph", "data=photograph_crops", "Only 240 of its kernels"):
        assert text in section


def test_the_page_works_in_a_browser(browser, shipped):
    page, trouble = visit(browser, shipped)
    table = page.locator(".ranking").first
    table.locator("th", has_text="Final").click()
    table.locator("th", has_text="Final").click()
    assert table.locator("tbody a").first.inner_text() == "mojo_strided"
    link = page.locator(".evidence a").first
    row = page.locator(link.get_attribute("href"))
    assert not row.is_visible()
    link.click()
    assert row.is_visible()
    ids = page.eval_on_selector_all("[id]", "nodes => nodes.map(node => node.id)")
    targets = page.eval_on_selector_all("a", "nodes => nodes.map(node => node.getAttribute('href'))")
    assert len(ids) == len(set(ids)) and {target[1:] for target in targets} <= set(ids)
    assert page.locator("table").last.locator("th").all_inner_texts() == ["Metric", "Target", "Actual", "Status"]
    assert trouble == []


def test_the_page_fits_a_phone(browser, shipped):
    page, _ = visit(browser, shipped, viewport={"width": 360, "height": 700}, color_scheme="dark")
    page.evaluate("document.querySelectorAll('details').forEach(node => node.open = true)")
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_names_stay_text_in_the_page_and_its_charts(browser, awkward):
    page, trouble = visit(browser, awkward)
    assert page.locator(".ranking tbody a").all_inner_texts() == [NAME, FORMULA, "broken"]
    assert {NAME, FORMULA} <= set(page.locator("svg text").all_text_contents())
    assert "<img src=x>" in page.locator(".failure").inner_text()
    assert (trouble, page.locator("img").count(), page.locator("script").count()) == ([], 0, 1)


def test_names_stay_text_in_markdown_and_csv(awkward):
    pages = [
        awkward.folder / "results/report.md",
        awkward.folder / "results/report_short.md",
        *awkward.folder.glob("results/logs/*"),
    ]
    for page in pages:
        html = MarkdownIt().enable("table").render(page.read_text())
        assert "<td>&lt;b&gt;x&lt;/b&gt;|=1+1 커널 (selected, CPU)</td>" in html and f"<td>{FORMULA} (" in html
        assert not re.search("<b>|<script|<img src=x", html)
    for picture in re.findall(r"\]\((.*\.svg)\)", pages[0].read_text()):
        assert xml.etree.ElementTree.parse(awkward.folder / "results" / picture).getroot().tag.endswith("svg")
    rows = csv.DictReader(io.StringIO((awkward.folder / "results/ranking.csv").read_text(encoding="utf-8-sig")))
    assert [row["variant"] for row in rows] == [NAME, f"'{FORMULA}", "broken"]


def test_a_users_template_is_used_and_its_mistakes_are_located(awkward, project):
    summary = awkward.folder / "results/summary.json"
    project.write(
        {"report/report.html": '{% extends "kernelrank/report.html" %}{% block header %}Our team{% endblock %}'}
    )
    assert kernelrank("render", summary, "-o", "out", cwd=project.folder).returncode == 0
    assert "Our team" in project.read("out/report.html") and "Final verdict" in project.read("out/report.html")
    failed = kernelrank("render", summary, "-o", "out", cwd=project.write({"report/log.md": "\n\n{{ nope.x }}"}).folder)
    assert (failed.returncode, failed.stderr.startswith("kernelrank: report/log.md:1: ")) == (2, True)


def test_summaries_of_several_gpus_stand_side_by_side(shipped, tmp_path):
    summary = load_summary(shipped.folder / "results/summary.json")
    summary.studies = {"softmax": summary.studies["softmax"]}
    serial.save(tmp_path / "a.json", summary)
    (tmp_path / "b.json").write_text((tmp_path / "a.json").read_text().replace("NVIDIA H100 80GB HBM3", "another"))
    assert kernelrank("render", "a.json", "b.json", "-o", "both", cwd=tmp_path).returncode == 0
    assert list(load_summary(tmp_path / "both/summary.json").studies) == [
        "softmax on NVIDIA H100 80GB HBM3",
        "softmax on another",
    ]


def test_export_writes_the_source_with_its_winning_params(shipped):
    variants = shipped.summary()["studies"]["softmax"]["variants"]
    assert kernelrank("export", "softmax", cwd=shipped.folder).returncode == 0
    source, best = (
        shipped.read("results/softmax/export/v4_optimized.py"),
        variants["v4_optimized"]["sizes"]["large"]["params"],
    )
    compile(source, "exported", "exec")
    assert f"*, BLOCK_SIZE: int={best['BLOCK_SIZE']}, num_warps: int={best['num_warps']})" in source
    assert json.loads(shipped.read("results/softmax/export/params.json"))["sizes"]["large"]["params"] == best
    assert kernelrank("export", "softmax", "--variant", "cuda_cluster", "-o", "out", cwd=shipped.folder).returncode == 0
    assert "#define CLUSTER 8" in shipped.read("out/cuda_cluster.cu")
    assert "would be overwritten" in kernelrank("export", "softmax", "-o", "kernels/softmax", cwd=shipped.folder).stderr


def test_tritons_registers_appear_as_nvrtcs_do(shipped):
    variants = shipped.summary()["studies"]["softmax"]["variants"]
    assert all(
        point["resources"][0]["registers"]
        for name in ("v4_optimized", "cuda_cluster")
        for point in variants[name]["points"]
    )


def test_no_stake_exceeds_a_variants_time(shipped):
    for study in shipped.summary()["studies"].values():
        for variant in (each for each in study["variants"].values() if each["profile"]):
            clocks, profile = variant["sizes"][variant["profile_size"]]["clocks_ms"], variant["profile"]
            run_ms = clocks["cold" if study["rank_by"] == "cold" else "end_to_end"]
            assert all(each["at_stake_ns"] <= run_ms * 1e6 * profile["iterations"] for each in profile["findings"])


def test_the_python_api_gives_data_frames(shipped):
    summary = shipped.folder / "results/summary.json"
    assert api.ranking(summary).query("study == 'embedding' and baseline")["variant"].tolist() == ["torch"]
    assert api.times(summary).query("variant == 'vec4'")["size"].tolist() == ["small", "medium", "large"]
    assert "HtoD" in api.profile("map_put", "pinned", summary).memory["operation"].tolist()
    assert api.explain("embedding", "vec4", "coalesced_1d", "small", summary).slower == "coalesced_1d"
    with pytest.raises(KernelrankError, match="Did you mean 'vec4'"):
        api.explain("embedding", "vec", "torch", summary=summary)


def test_the_documented_python_example_runs(shipped):
    example = "".join(re.findall(r"```python\n(.*?)```", (ROOT / "docs/commands.md").read_text(), re.DOTALL))
    done = subprocess.run(
        [sys.executable, "-c", example], cwd=shipped.folder, capture_output=True, text=True, check=True
    )
    assert "faster than" in done.stdout


def test_an_edited_variant_is_not_passed_off_as_recorded(project):
    first_study = project.copy("tests/faults").read("tests/faults/variants.yaml").partition("\n\n")[0]
    project.write({"config/variants.yaml": first_study.replace("90000", "80000")})
    variants = project.judge().variants
    assert (variants["low_occupancy"].status, variants["low_occupancy"].sizes, variants["twin"].status) == (
        "not_measured",
        {},
        "ok",
    )


def test_recordings_are_current_small_and_say_nothing_of_their_host(shipped, monkeypatch):
    monkeypatch.chdir(shipped.folder)  # a site's sizes are known only after a report
    for study in load_studies().values():
        keys = {name: variant_key(study, variant) for name, variant in study.variants.items()}
        assert recording.manifest(study.recording).keys == keys
        packed = [path.read_bytes() for path in (ROOT / study.recording).rglob("*.xz")]
        assert sum(map(len, packed)) < 1e6
        assert not re.search(
            rb"/(tmp|home|root|opt|usr|work)/|PATH=|GPU-[0-9a-f]{8}", b"".join(map(lzma.decompress, packed))
        )


def test_scrubbing_removes_folders_and_keeps_the_rest():
    assert scrubber()("/home/someone/src/k.py:3: a / b failed, 2 GB/s") == "k.py:3: a / b failed, 2 GB/s"


def test_no_label_of_a_chart_is_overprinted_or_clipped(browser, shipped):
    page, _ = visit(browser, shipped)
    assert (overlapping_labels(page), clipped_labels(page)) == ([], [])


def test_a_roofline_is_drawn_only_where_it_can_be_read(shipped):
    assert "work in one run" in shipped.read("results/softmax/charts/roofline.svg")
    assert not (shipped.folder / "results/map_get/charts/roofline.svg").exists()


def test_rankings_fit_a_desktop_whole(browser, shipped):
    page, _ = visit(browser, shipped, viewport={"width": 1440, "height": 900})
    hidden = page.locator(".ranking").evaluate_all("all => all.map(t => t.scrollWidth - t.parentNode.clientWidth)")
    assert max(hidden) <= 0


def test_kernel_totals_are_for_one_run(browser, shipped):
    page, _ = visit(browser, shipped)
    for name in ("v1_tiled", "v2_fused"):
        profile = shipped.summary()["studies"]["autoencoder"]["variants"][name]["profile"]
        first = profile["kernels"][0]
        row = page.locator("#" + anchor(anchor("autoencoder", name), "kernels", first["name"]))
        total, count = (float(row.locator("td").nth(index).get_attribute("data-value")) for index in (2, 3))
        assert profile["iterations"] > 1
        assert (total, count) == pytest.approx([first[key] / profile["iterations"] for key in ("total_ns", "count")])
