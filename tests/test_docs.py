"""The manual's examples run, and its links lead somewhere."""

import re

import pytest

from kernelrank import cli
from kernelrank.kinds import json_schema, load_studies
from support import ROOT

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


def test_the_tutorial_builds(project):
    files = dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", (ROOT / "docs/tutorial.md").read_text(), re.DOTALL))
    variants = project.write(files).judge().variants
    assert [variant.status for variant in variants.values()] == ["not_measured"] * 2
    assert [bool(point.resources) for point in variants["unrolled"].points] == [True] * 3


def test_the_cmake_example_loads(project, monkeypatch):
    (example,) = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.DOTALL)
    project.write({"config/variants.yaml": example, "checkouts/main/x": "", "checkouts/branch/x": ""})
    monkeypatch.chdir(project.folder)
    program = load_studies()["solver"].variants["branch"].program
    assert (program.cwd, program.build[1]) == ("checkouts/branch", ["cmake", "--build", "{build_dir}"])


def test_every_key_is_documented():
    text = "".join((ROOT / "docs" / page).read_text() for page in ("configuration.md", "cuda.md", "wgsl.md"))
    keys = {key for model in json_schema()["$defs"].values() for key in model["properties"]}
    assert {key for key in keys if not re.search(rf"`[^`\n]*\b{key}\b[^`\n]*`", text)} == set()


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
def test_links_and_commands(page):
    text = page.read_text()
    for target, _, heading in (link.partition("#") for link in re.findall(r"\]\((?!https://)([^)\s]+)\)", text)):
        linked = page.parent / target if target else page
        assert linked.exists(), target
        if heading:
            titles = re.findall(r"^#+ (.+)", linked.read_text(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", title).lower().replace(" ", "-") for title in titles]
    for line in re.findall(
        r"^kernelrank ([^#&\n]+)", "\n".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)), re.MULTILINE
    ):
        assert cli.parser().parse_args(line.split()).handler
