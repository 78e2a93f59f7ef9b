"""What an exported package costs the host in each call: the choice of a variant, and all of `run` besides the variant.

python benchmarks/dispatch.py. It needs torch, and no GPU: the variant does nothing, and the tensors are the CPU's.
"""

import functools
import itertools
import sys
import timeit
from collections.abc import Callable
from types import ModuleType
from typing import Any

import torch

from kernelrank.device import machine
from kernelrank.dispatch import arrays
from kernelrank.dispatch.package import Package
from kernelrank.dispatch.table import Choice, Code, Form, Output, Table
from kernelrank.support.nesting import Slot

AIM_US = 2.0
CALLS, REPEATS = 20_000, 15
ROWS = (1, 16, 256)


def package(name: str, calls: list[dict[str, Any]]) -> Package:
    variant = sys.modules[f"{name}.nothing"] = ModuleType("nothing")
    # A result that lay in the same memory twice running would be copied.
    results = itertools.cycle([torch.ones(1), torch.ones(1)])
    vars(variant)["run"] = lambda x0: next(results)
    forms = {}
    for place, inputs in enumerate(calls):
        layouts = {key: arrays.layout_of(each) for key, each in inputs.items() if key != "eps"}
        outputs = {"out": Output(layouts["x0"].shape, "float32")}
        forms[str(place)] = Form({}, layouts, {"eps": inputs["eps"]}, outputs, {"out": Slot("out")}, Choice("nothing"))
    return Package(Table(name, forms, {"nothing": Code("nothing")}, in_torch=True), name, "")


def microseconds(function: Callable[[], object]) -> float:
    return 1e6 * min(timeit.repeat(function, number=CALLS, repeat=REPEATS)) / CALLS


def main() -> None:
    print(f"{machine.describe(with_gpu=False).cpu}, torch {torch.__version__}. The best of {REPEATS} runs.")
    for tensors in (1, 3, 6):
        calls = [{f"x{i}": torch.ones(rows, 64) for i in range(tensors)} | {"eps": 1e-5} for rows in ROWS]
        made = package(f"with_{tensors}", calls)
        inputs: dict[str, Any] = calls[1]
        choice_us = microseconds(functools.partial(made.chooser(False).counted, inputs))
        in_turn, choose = itertools.cycle(calls).__next__, made.chooser(False).counted
        changing_us = microseconds(lambda: choose(in_turn()))  # noqa: B023
        run_us = microseconds(functools.partial(made.run, **inputs))
        assert made.counts()["fallbacks"] == 0
        verdict = "pass" if choice_us <= AIM_US else "FAIL"
        print(f"{tensors} tensors: choosing {choice_us:.2f} µs ({verdict}), ", end="")
        print(f"{changing_us:.2f} µs if the shape changes at every call, the whole call {run_us:.2f} µs")


if __name__ == "__main__":
    main()
