"""The entries of a model's study, which is called `m`, and of its sites."""

import subprocess
import sys
import textwrap

from support import NO_GPU

ENV = NO_GPU | {"OMP_NUM_THREADS": "1"}
EAGER = {"reference": "eager"}


def model_study(sizes=None, **variants):
    sizes = sizes or {"b1": {"batch": 1, "d": 24}, "b8": {"batch": 8, "d": 24}}
    applying = {name: EAGER | {"apply": studies} for name, studies in variants.items()}
    return {"model": "model.py", "time_budget": 0.1, "sizes": sizes, "variants": {"eager": EAGER} | applying}


def site_study(at, **sources):
    variants = {"original": EAGER} | {name: {"source": source} for name, source in sources.items()}
    return {"site": {"study": "m", "at": at}, "time_budget": 0.1, "variants": variants}


def statuses(study):
    return {name: variant["status"] for name, variant in study["variants"].items()}


def in_project(project, code):
    done = subprocess.run(
        [sys.executable, "-c", textwrap.dedent(code)], cwd=project.folder, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()
