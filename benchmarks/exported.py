"""Exported packages beside the variants that they call, after a report on a GPU.

Each package lies outside the project, and is checked and timed as one more variant of its study.
python benchmarks/exported.py [STUDY...]
"""

import json
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

from ruamel.yaml import YAML

from kernelrank.config import DEFAULT_PATH
from kernelrank.formats.summary import load_summary
from kernelrank.store import layout

SHARE = 0.03
CALLS = {
    "map_get": """
def setup(map_keys, map_values, keys):
    held = package.prepare(map_keys=map_keys, map_values=map_values)
    held(keys=keys)  # the first call builds the index
    return held

def run(state, keys):
    return state(keys=keys)
""",
    "softmax": "def run(x):\n    return package.run(x=x)\n",
    "layernorm": "def run(x, weight, bias):\n    return package.run(x=x, weight=weight, bias=bias)\n",
}


def kernelrank(*words: str | Path) -> str:
    return subprocess.run([sys.executable, "-m", "kernelrank", *words], stdout=subprocess.PIPE, text=True).stdout


def rows(study: str) -> list[str]:
    result, entry = (
        load_summary(layout.SUMMARY).studies[study],
        YAML(typ="safe").load(Path(DEFAULT_PATH))["studies"][study],
    )
    winners = {size: choice.variant for size, choice in result.by_size.items()}
    with tempfile.TemporaryDirectory() as outside:
        source, config = Path(outside, "calls_it.py"), Path(outside, "variants.yaml")
        kernelrank("export", study, "-o", Path(outside, "package"))
        source.write_text(f"import package\n{CALLS[study]}")
        own = {"source": str(source), "arrays": "cupy" if study == "map_get" else "torch"}
        entry |= {"variants": entry["variants"] | {"exported": own}, "check_sizes": [], "targets": [], "fixed": "all"}
        config.write_text(json.dumps({"studies": {f"{study}_exported": entry}}))
        tried = kernelrank("try", f"{study}_exported", "exported", *{*winners.values()}, "--json", "--config", config)
    variants = json.loads(tried)["variants"]
    if variants["exported"]["status"] != "ok":
        return [f"| {study} | | | | | {variants['exported']['message']} |"]
    found = []
    for size, name in winners.items():
        ours, theirs = (1e3 * variants[each]["sizes"][size]["median_ms"] for each in ("exported", name))
        status = "pass" if ours <= (1 + SHARE) * theirs else "fail"
        found.append(
            f"| {study} | {size} | `{name}` | {theirs:.2f} | {ours:.2f} | {ours / theirs - 1:+.1%} | {status} |"
        )
    return found


def main() -> None:
    print("| Study | Size | `by_size` | Its time, µs | The package, µs | Difference | Status |")
    print("| --- | --- | --- | ---: | ---: | ---: | --- |")
    with ThreadPoolExecutor() as pool:
        for found in pool.map(rows, sys.argv[1:] or CALLS):
            print(*found, sep="\n", flush=True)


if __name__ == "__main__":
    main()
