"""The pages of a crowded study and of a large suite, in a browser, as a reader moves through them."""

import json

import pytest
from hypothesis import given
from hypothesis import strategies as st

from browsing import clipped_labels, overlapping_labels, visit
from kernelrank.render import canvas
from support import DOUBLING, NO_GPU, Project, kernelrank, sleeper

SIZES = [f"tokens_{128 << power}" for power in range(7)]
STEPS = [f"a_rather_long_name_for_ladder_step_{index}" for index in range(11)]
SWEPT = "def run(x, *, elements_per_thread, threads_per_block, pipeline_stages):\n    return 2 * x\n"
LOUD = "def run(x):\n    raise ValueError('a line\\n' * 400)\n"


def on_cpu(file, **keys):
    return {"source": file, "arrays": "numpy", **keys}


@pytest.fixture(scope="module")
def crowded(tmp_path_factory):
    project = Project(tmp_path_factory.mktemp("crowded"))
    project.write({"problem.py": DOUBLING, "slow.py": sleeper(0.0005), "swept.py": SWEPT, "loud.py": LOUD})
    grid = {"elements_per_thread": [4], "threads_per_block": [128, 256], "pipeline_stages": [2, 3]}
    variants = {name: on_cpu("slow.py") for name in STEPS}
    variants |= {"swept": on_cpu("swept.py", params=grid), "loud": on_cpu("loud.py")}
    sizes = {name: {"n": 128 << power} for power, name in enumerate(SIZES)}
    project.configure(crowded={"problem": "problem.py", "sizes": sizes, "time_budget": 0.02, "variants": variants})
    project.run(env=NO_GPU, cores=2)
    return project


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
    assert len(set(colours)) == 13


def test_a_long_exception_scrolls_in_a_small_box(browser, crowded):
    page, _ = visit(browser, crowded)
    box = page.locator(".failure pre")
    assert box.evaluate("node => node.scrollHeight") > 400 > box.bounding_box()["height"]


def test_print_has_the_folds_open_and_leaves_them_as_they_were(browser, crowded):
    page, _ = visit(browser, crowded)
    closed = "document.querySelectorAll('.fold:not([open])').length"
    before = page.evaluate(closed)
    page.evaluate(f"addEventListener('beforeprint', () => window.closedInPrint = {closed})")
    page.pdf(page_ranges="1")
    assert before > 0 and (page.evaluate("closedInPrint"), page.evaluate(closed)) == (0, before)


def test_space_sorts_a_column(browser, crowded):
    page, _ = visit(browser, crowded)
    page.locator(".ranking th", has_text="Variant").first.press("Space")
    assert page.locator(".ranking").first.locator("tbody a").all_inner_texts() == [*STEPS, "loud", "swept"]


def test_the_card_says_that_its_figure_is_a_mean(browser, crowded):
    page, _ = visit(browser, crowded)
    assert "mean over 7 sizes" in page.locator(".headline").inner_text()


def test_cards_name_the_best_peer_a_lone_baseline_and_the_true_cause_of_no_times(browser, project):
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
    assert "GPU" not in page.locator(".answer").last.inner_text()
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
    assert page.locator(".answer h2 a").all_inner_texts() == names[-1:]
    page.locator("nav a", has_text="All studies").click()
    assert page.locator(".problems a").count() == 100
