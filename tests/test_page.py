"""The pages of a crowded study and of a large suite, in a browser, as a reader moves through them."""

import copy
import json
import shutil

import pytest
from hypothesis import given
from hypothesis import strategies as st

import firefox
from browsing import clipped_labels, overlapping_labels, printed, smallest_chart_text_px, visit
from kernelrank.formats.summary import load_summary
from kernelrank.render import canvas, pages, palette
from kernelrank.render.table import anchor
from support import DOUBLING, NO_GPU, Project, kernelrank, sleeper, wait_until

SIZES = [f"tokens_{128 << power}" for power in range(7)]
STEPS = [f"a_rather_long_name_for_ladder_step_{index}" for index in range(11)]
SWEPT = "def run(x, *, elements_per_thread, threads_per_block, pipeline_stages):\n    return 2 * x\n"
LOUD = "def run(x):\n    raise ValueError('a line\\n' * 400)\n"
CLIPPING = '"""Calls `clip`."""\ndef run(x):\n    return 2 * x.clip(-8, 8)\n'
MODEL = "a_model_whose_name_is_far_too_long_for_one_line_of_a_phone"


def on_cpu(file, **keys):
    return {"source": file, "arrays": "numpy", **keys}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("crowded"))
    project.write({"problem.py": DOUBLING, "slow.py": sleeper(0.0005), "swept.py": SWEPT, "loud.py": LOUD})
    project.write({"clipping.py": CLIPPING})
    grid = {"elements_per_thread": [4], "threads_per_block": [128, 256], "pipeline_stages": [2, 3]}
    variants = {name: on_cpu("slow.py") for name in STEPS}
    variants |= {"swept": on_cpu("swept.py", params=grid), "loud": on_cpu("loud.py"), "clipping": on_cpu("clipping.py")}
    sizes = {name: {"n": 128 << power} for power, name in enumerate(SIZES)}
    project.configure(crowded={"problem": "problem.py", "sizes": sizes, "time_budget": 0.02, "variants": variants})
    project.run(env=NO_GPU, cores=2)
    return project


@pytest.fixture(scope="module")
def thirty(crowded, tmp_path_factory):
    """The address of a page whose study has 30 variants, of which the baseline is among the slowest, and a site."""
    summary, folder = load_summary(crowded.folder / "results/summary.json"), tmp_path_factory.mktemp("thirty")
    model, site = summary.study("crowded"), copy.deepcopy(summary.study("crowded"))
    assert (model.selected, model.variants["clipping"].status) == ("swept", "fragile")
    model.variants[model.baseline].final_ms = 1e3
    for index in range(30 - len(model.variants)):
        peer = model.variants[f"peer_{index}"] = copy.deepcopy(model.variants["swept"])
        peer.peer, peer.points, peer.final_ms = True, [], peer.final_ms / 2
    site.site_of, site.gaps, site.variants = MODEL, [], {name: site.variants[name] for name in (site.baseline, "swept")}
    site.variants["swept"].points = []
    summary.studies = {"norm": site, MODEL: model}
    pages.write_pages(summary, folder)
    return (folder / "report.html").as_uri()


@pytest.fixture(scope="module", params=["Chromium", "Firefox"])
def either_browser(request, tmp_path_factory):
    if request.param == "Chromium":
        yield request.getfixturevalue("browser")
        return
    path = shutil.which("firefox-esr") or shutil.which("firefox") or pytest.skip("no Firefox")
    with firefox.launch(path, tmp_path_factory.mktemp("firefox")) as browser:
        yield browser


@pytest.fixture
def page(request, either_browser, thirty):
    page = either_browser.new_page(viewport={"width": getattr(request, "param", 1440), "height": 900})
    page.goto(thirty)
    yield page
    page.close()


def each(page, selector, expression):
    return page.evaluate(f"[...document.querySelectorAll({json.dumps(selector)})].map(node => {expression})")


def follow(page, link):
    """Click a link in the middle of the window, and return where it was."""
    each(page, link, "node.scrollIntoView({block: 'center'})")
    top = each(page, link, "node.getBoundingClientRect().top")
    page.click(link)
    wait_until(lambda: each(page, link, "node.hash == location.hash && scrollY > 0") == [True])
    return top


def traverse(page, steps, fragment):
    page.evaluate(
        "addEventListener('popstate', () => setTimeout(() => window.arrived = true, 200), window.arrived = false)"
    )
    page.evaluate(f"history.go({steps})")
    wait_until(lambda: page.evaluate("window.arrived"))
    assert page.evaluate("location.hash") == f"#{fragment}"


def test_back_restores_the_place_and_the_focus_under_any_fragment(page):
    follow(page, f".overview tr:not(.site) a[href='#{anchor(MODEL)}']")
    link, swept = "#verdict .scroll:last-of-type a", anchor(MODEL, "swept")
    top = follow(page, link)
    traverse(page, -1, anchor(MODEL))
    assert each(page, link, "node.getBoundingClientRect().top") == pytest.approx(top, abs=2)
    assert each(page, link, "node == document.activeElement") == [True]
    follow(page, link)
    again = f".ranking a[href='#{swept}']"
    top = follow(page, again)
    traverse(page, -1, swept)
    assert each(page, again, "node.getBoundingClientRect().top") == pytest.approx(top, abs=2)


def test_forward_after_a_reload_opens_the_variant(page):
    follow(page, f".overview tr:not(.site) a[href='#{anchor(MODEL)}']")
    link, fold = f".failure a[href='#{anchor(MODEL, 'clipping')}']", anchor(MODEL, "clipping")
    top = follow(page, link)
    traverse(page, -1, anchor(MODEL))
    page.reload()
    wait_until(lambda: each(page, link, "node.getBoundingClientRect().top") == pytest.approx(top, abs=2))
    traverse(page, 1, fold)
    assert each(page, f"#{fold}", "[node.open, Math.abs(node.getBoundingClientRect().top - 50) < 10]") == [[True, True]]


def test_a_models_sites_fold_under_it_and_its_row_tells_of_failures(page):
    assert each(page, ".overview td:first-child > a", "[node.textContent, node.checkVisibility()]") == [
        [MODEL, True],
        ["norm", False],
    ]
    page.click(".sites summary")
    assert each(page, ".overview .site", "node.checkVisibility()") == [True]
    row = each(page, ".overview tbody tr", "node.innerText")[0]
    assert "1 failed, 1 fragile" in row and "over " + STEPS[0] in row and "peer_0" in row
    assert [text.startswith("Measured live on the CPU") for text in each(page, ".origin", "node.innerText")] == [True]


def test_a_full_chart_keeps_the_baseline_and_the_winner_and_says_what_it_leaves_out(page):
    charts = each(
        page, f"#{anchor(MODEL)} figure", "[node.firstElementChild.innerText, node.lastElementChild.innerHTML]"
    )
    for title, count in (("Speedup", 24), ("Time against size", 12), ("Spread", 24)):
        ((caption, drawn),) = [chart for chart in charts if chart[0].startswith(title)]
        assert f"{count} of 2" in caption and "Left out: " in caption
        assert ">swept<" in drawn and palette.BASELINE in drawn
    assert (overlapping_labels(page), clipped_labels(page)) == ([], [])


@pytest.mark.parametrize("page", [400], indirect=True)
def test_a_phone_shows_all_that_matters_legibly(page):
    assert page.evaluate("document.documentElement.scrollWidth") <= 400
    assert smallest_chart_text_px(page) >= 10.5
    roles = each(page, ".ranking td:first-child small", "node.checkVisibility() ? node.innerText : ''")
    assert all(roles) and {"selected", "baseline", "peer"} <= {role.partition(",")[0] for role in roles}
    for selector in ("nav a", ".overview .badge", ".verdict .badge", ".ranking .badge"):
        ends = [end for end in each(page, selector, "node.getBoundingClientRect().right") if end]
        assert ends and max(ends) <= 400 - 12, selector


def test_print_is_legible_and_whole_and_has_the_folds_that_the_reader_opened(page):
    page.evaluate(f"document.getElementById('{anchor(MODEL, 'swept')}').open = true")
    state = "[document.querySelectorAll('details[open], table').length, document.body.scrollHeight]"
    before = page.evaluate(state)
    sheets, smallest_pt = printed(page)
    text = "".join("".join(sheets).split())
    assert smallest_pt >= 8
    assert (text.count("Measurements"), text.count("Software")) == (1, 2)
    assert "Throughput" in text.partition("Timesaremedians")[0] and "norm" in sheets[0]
    wait_until(lambda: page.evaluate(state) == before)


def test_quoted_code_is_set_as_code(page):
    assert "`" not in "".join(each(page, "p, summary, td, .failure", "node.textContent"))
    assert "clip" in each(page, ".variant p code", "node.textContent")
    assert each(page, ".failure code", "node.textContent")[0].startswith("fixed")


def texts(page, title):
    return page.locator(f"[role=img][aria-label='{title}'] text").all_text_contents()


def test_back_returns_to_where_a_link_was_followed(browser, crowded):
    page, trouble = visit(browser, crowded)
    link = page.locator(".verdict a").first
    link.scroll_into_view_if_needed()
    top = link.bounding_box()["y"]
    link.click()
    assert page.locator(":target").get_attribute("open") is not None
    page.go_back()
    page.wait_for_function("!location.hash")
    page.wait_for_function(f"Math.abs(document.querySelector('.verdict a').getBoundingClientRect().top - {top}) < 2")
    assert trouble == []


def test_the_contents_stay_in_sight_and_lead_to_the_top(browser, crowded):
    page, _ = visit(browser, crowded)
    page.locator("nav a", has_text="Final verdict").click()
    assert (page.evaluate("scrollY") > 1000, page.locator("nav").bounding_box()["y"]) == (True, 0)
    assert page.locator("nav a").all_inner_texts() == ["Top", "crowded", "Method", "Final verdict"]
    page.locator("nav a", has_text="Top").click()
    assert page.evaluate("scrollY") == 0


def test_a_phone_shows_rank_final_and_speedup_without_scrolling(browser, crowded):
    page, _ = visit(browser, crowded, viewport={"width": 400, "height": 800})
    for title in ("Rank", "Final", "Speedup"):
        box = page.locator(".ranking th", has_text=title).first.bounding_box()
        assert box["x"] + box["width"] <= 400, title


def test_labels_keep_what_tells_them_apart(browser, crowded):
    page, _ = visit(browser, crowded)
    assert set(SIZES) <= set(texts(page, "Time against size"))
    assert {"128, 2", "128, 3", "256, 2", "256, 3", *SIZES} <= set(texts(page, "Sweep of swept"))
    assert {text.rpartition("_")[2] for text in texts(page, "Speedup")} >= {str(index) for index in range(11)}
    assert (overlapping_labels(page), clipped_labels(page)) == ([], [])


@given(st.lists(st.text("ab_", max_size=70), unique=True, max_size=12), st.integers(12, 34))
def test_shortened_labels_fit_and_differ(names, most):
    labels = canvas.labels(names, most)
    assert len(set(labels)) == len(names) and all(len(label) <= most for label in labels)


def test_no_two_variants_share_a_colour(browser, crowded):
    page, _ = visit(browser, crowded)
    colours = page.locator(".variant > summary .dot").evaluate_all("all => all.map(dot => dot.style.background)")
    assert len(set(colours)) == 14


def test_a_long_exception_scrolls_in_a_small_box(browser, crowded):
    page, _ = visit(browser, crowded)
    box = page.locator(".failure", has_text="loud").locator("pre")
    assert box.evaluate("node => node.scrollHeight") > 400 > box.bounding_box()["height"]


def test_space_sorts_a_column(browser, crowded):
    page, _ = visit(browser, crowded)
    page.locator(".ranking th", has_text="Variant").first.press("Space")
    assert page.locator(".ranking").first.locator("tbody a").all_inner_texts() == [*STEPS, "clipping", "loud", "swept"]


def test_the_answer_says_that_its_figure_is_a_mean(browser, crowded):
    page, _ = visit(browser, crowded)
    assert "mean over 7 sizes" in page.locator(".headline").inner_text()


def test_answers_name_the_best_peer_a_lone_baseline_and_the_true_cause_of_no_times(browser, project):
    files = {f"{name}.py": sleeper(seconds) for name, seconds in (("slow", 0.03), ("middle", 0.01), ("fast", 0.001))}
    project.write({"problem.py": DOUBLING, "loud.py": LOUD, **files})

    def study(**variants):
        return {"problem": "problem.py", "sizes": {"one": {"n": 9}}, "time_budget": 0.3, "variants": variants}

    project.configure(
        beaten=study(base=on_cpu("slow.py"), ours=on_cpu("middle.py"), theirs=on_cpu("fast.py", peer=True)),
        ahead=study(base=on_cpu("slow.py"), ours=on_cpu("fast.py"), theirs=on_cpu("middle.py", peer=True)),
        alone=study(base=on_cpu("fast.py")),
        broken=study(base=on_cpu("loud.py")),
    ).run(env=NO_GPU, cores=2)
    page, _ = visit(browser, project)
    beaten, ahead, _, _ = page.locator(".headline").all_inner_texts()
    assert beaten.startswith("The peer theirs is ") and "faster than base" in beaten
    assert ahead.startswith("ours is ") and "faster than the best peer, theirs" in ahead
    over_peers = page.locator(".overview [data-title$=peer]").all_inner_texts()
    assert "loses to theirs" in over_peers[0] and "over theirs" in over_peers[1]
    assert page.locator(".origin").last.inner_text() == "Nothing was timed, since no variant passed: broken."
    assert (
        "GPU" not in page.locator(".study").last.locator("h2").inner_text() + page.locator(".origin").last.inner_text()
    )
    assert "speedup of base, which is the baseline, over itself" in page.locator("#verdict").inner_text()


def test_a_suite_of_a_hundred_studies_has_a_light_first_page_that_leads_to_each(browser, project):
    project.write({"problem.py": DOUBLING, "slow.py": sleeper(0.002), "quick.py": sleeper(0)})
    variants = {"eager": on_cpu("slow.py"), "mine": on_cpu("quick.py")}
    study = {"problem": "problem.py", "suite": "level", "sizes": {"one": {"n": 9}}, "time_budget": 0.02}
    project.configure(first=study | {"variants": variants}).run(env=NO_GPU)
    summary, names = project.summary(), [f"problem_{index}" for index in range(100)]
    summary["studies"] = dict.fromkeys(names, summary["studies"]["first"])
    project.write({"many.json": json.dumps(summary)})
    assert kernelrank("render", "many.json", "-o", "results", cwd=project.folder).returncode == 0
    assert len(project.read("results/report.html")) < 200_000
    page, trouble = visit(browser, project)
    assert (page.locator(".problems a").all_inner_texts(), trouble) == (names, [])
    page.locator(".problems a").last.click()
    assert page.locator(".overview td:first-child a").all_inner_texts() == names[-1:]
    page.locator("nav a", has_text="All studies").click()
    assert page.locator(".problems a").count() == 100
