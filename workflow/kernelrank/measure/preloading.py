"""The libraries that are worth importing before a variant's process is forked, and starting before it runs."""

import contextlib
import gc
import importlib
import sys
from collections.abc import Collection, Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor

from kernelrank.config.variant import Variant
from kernelrank.support import dependencies, files

# By package, what to import.
MODULES = {"cupy": "cupy", "torch": "torch", "triton": "kernelrank.measure.gpu.in_triton"}
# By what a variant's text says, what torch would import in its first run. Each takes a second or more.
LATE_MODULES = {"torch.compile": "torch._inductor.compile_fx", "torch.library": "torch._dynamo"}


def libraries_of(variants: Sequence[Variant]) -> list[str]:
    wanted = {name for variant in variants if variant.uses_buffers for name in variant.packages()}
    wanted |= {"cupy" for variant in variants if variant.uses_cupy}
    wanted |= {"torch" for variant in variants if variant.dialect.in_torch}
    return [name for name in MODULES if name in wanted]


def import_libraries(names: Iterable[str]) -> None:
    """The slow part of a start. It needs neither the card's lock nor a context, and makes none."""
    gc.disable()
    with ThreadPoolExecutor(1) as pool:
        for name in sorted(names, key=lambda name: name != "triton"):  # it hashes while the others are imported
            with contextlib.suppress(Exception):  # missing or broken: what needs it will say so
                module = importlib.import_module(MODULES.get(name, name))
                if name == "triton":
                    pool.submit(module.hash_compiler)
    gc.freeze()  # or each full collection, in this process and its children, spends 0.1 s on torch's objects
    gc.enable()


def may_be_warmed(variant: Variant, problem: str | None) -> bool:
    return not _may_set_variables(_python_text(variant, problem))


def worth_warming(variant: Variant, problem: str | None) -> list[str]:
    text = _python_text(variant, problem)
    if _may_set_variables(text):
        return []
    return [*libraries_of([variant]), *(module for word, module in LATE_MODULES.items() if word in text)]


def _may_set_variables(text: str) -> bool:
    """Libraries read theirs as they start, so they must not start before such code has run."""
    return "environ" in text or "putenv" in text


def _python_text(variant: Variant, problem: str | None) -> str:
    paths = [*variant.files(), *dependencies.with_dependencies(filter(None, [problem]))]
    return "\n".join(files.read_text(path) for path in paths if path.endswith(".py"))


def warm(names: Collection[str]) -> None:
    """Use these libraries once in a process that has a context, so that its variant need not wait for their start."""
    with contextlib.suppress(Exception):  # a variant that needs what is broken will say so
        import_libraries(name for name in names if name not in MODULES)
        if "torch" in names and (torch := sys.modules.get("torch")):
            ones = torch.ones(2, device="cuda")
            if "triton" in names and "triton" in sys.modules:
                importlib.import_module(MODULES["triton"]).warm(ones)
