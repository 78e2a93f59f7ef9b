"""The manual's examples run, and its links lead somewhere."""

import os
import re
import subprocess
import sys

import pytest

from kernelrank import cli
from kernelrank.kinds import json_schema, load_studies
from support import NO_GPU, ROOT, kernelrank

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]


@pytest.mark.parametrize("on_gpu", [False, pytest.param(True, marks=pytest.mark.gpu)])
def test_the_tutorials_commands_run(project, on_gpu):
    """With no GPU the kernels are only built, and the last two commands say that they have nothing to keep."""
    text, env = (ROOT / "docs/tutorial.md").read_text(), {} if on_gpu else NO_GPU
    project.write(dict(re.findall(r"`([\w/.]+)`:\n\n```\w+\n(.*?)```", text, re.DOTALL)))
    lines = "".join(re.findall(r"```sh\n(.*?)```", text, re.DOTALL)).splitlines()
    watch, why, report, *keeping = (line.partition("#")[0].split() for line in lines)
    status, options = "ok" if on_gpu else "not_measured", {"cwd": project.folder, "env": os.environ | env, "text": True}

    with subprocess.Popen([sys.executable, "-m", *watch], stdout=subprocess.PIPE, **options) as watching:
        verdict = next((line for line in watching.stdout if line.startswith("unrolled: ")), "")
        watching.terminate()
    assert verdict.startswith(f"unrolled: {status}")
    assert f"unrolled: {status}" in kernelrank(*why[1:], cwd=project.folder, env=env).stdout
    subprocess.run([sys.executable, "-m", *report], check=True, capture_output=True, **options)
    variants = project.summary()["studies"]["square"]["variants"]
    assert [each["status"] for each in variants.values()] == [status] * 2
    assert [bool(point["resources"]) for point in variants["unrolled"]["points"]] == [True] * 3
    for done in (kernelrank(*words[1:], cwd=project.folder, env=env) for words in keeping):
        assert done.returncode == (0 if on_gpu else 2) and "Traceback" not in done.stderr, done.stderr


def test_the_configurations_examples_load(project, monkeypatch):
    first, example = re.findall(r"```yaml\n(.*?)```", (ROOT / "docs/configuration.md").read_text(), re.DOTALL)
    project.write({"config/variants.yaml": example, "checkouts/main/x": "", "checkouts/branch/x": ""})
    monkeypatch.chdir(project.folder)
    program = load_studies()["solver"].variants["branch"].program
    assert (program.cwd, program.build[1]) == ("checkouts/branch", ["cmake", "--build", "{build_dir}"])
    project.write({"config/variants.yaml": first, "kernels/softmax/problem.py": "", "kernels/softmax/mine.py": ""})
    assert load_studies()["softmax"].rank_by == "steady"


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
