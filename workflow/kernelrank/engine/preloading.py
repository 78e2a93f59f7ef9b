"""The libraries that are worth importing before a variant's process is forked, and starting before it runs."""

import contextlib
import gc
import importlib
import importlib.util
import sys
from collections.abc import Collection, Iterable
from concurrent.futures import ThreadPoolExecutor

from kernelrank.config.model import Study
from kernelrank.config.variant import Variant
from kernelrank.store import layout
from kernelrank.support import dependencies, files

OWN = ("kernelrank.engine.session", "kernelrank.engine.supervisor")
IN_TRITON = "kernelrank.device.cuda.in_triton"
# What a process needs for a device, whatever its variant imports.
OF_DEVICES = {"cuda": ("cupy", "cuda.bindings.driver")}
# By what a variant's text says, what torch would import in its first run. Each takes a second or more.
LATE_MODULES = {"torch.compile": "torch._inductor.compile_fx", "torch.library": "torch._dynamo"}


def libraries(study: Study, device: str, variant: Variant | None = None) -> list[str]:
    """For the process of a variant, or with none for that of the problem."""
    if _may_set_variables(_python_text(study, variant)):
        return []
    packages = variant.packages() if variant else dependencies.imported_packages(filter(None, [study.problem]))
    with_torch = (study.dialect.in_torch or "torch" in packages) and not (variant and variant.starts_programs)
    wanted = [*OF_DEVICES.get(device, ())[:1], *["torch"] * with_torch]
    return list(filter(_is_installed, wanted + ["triton"] * (with_torch and device in OF_DEVICES)))


def of_problem(study: Study, has_gpu: bool) -> list[str]:
    return libraries(study, device_of(study, has_gpu))


def device_of(study: Study, has_gpu: bool) -> str:
    """Where its cases are drawn."""
    wanted = (each.device for each in study.variants.values() if has_gpu and each.needs_gpu)
    return next((device for device in wanted if device != "cpu"), "cpu")


def of_study(study: Study, names: Iterable[str], has_gpu: bool) -> list[list[str]]:
    """For the problem's process, and for those of these variants."""
    with_code = [variant for name in names if (variant := study.variants[name]).runs_host_code]
    return [of_problem(study, has_gpu), *(libraries(study, each.device, each) for each in with_code)] if names else []


def worth_warming(study: Study, variant: Variant) -> tuple[str, ...]:
    text = _python_text(study, variant)
    if _may_set_variables(text) or not variant.uses_buffers:
        return ()
    used = [name for name in ("torch", "triton") if name in variant.packages()]
    return (*used, *(module for word, module in LATE_MODULES.items() if word in text))


def _is_installed(package: str) -> bool:
    """An editable package must be imported where its reads are followed."""
    found = importlib.util.find_spec(package)
    return bool(found and "-packages" in (found.origin or ""))


def _may_set_variables(text: str) -> bool:
    """Libraries read theirs as they start, so they must not start before such code has run."""
    return "environ" in text or "putenv" in text


def _python_text(study: Study, variant: Variant | None) -> str:
    paths = [*(variant.files() if variant else ()), *dependencies.with_dependencies(filter(None, [study.problem]))]
    return "\n".join(files.read_text(path) for path in paths if path.endswith(".py"))


def import_libraries(names: Collection[str]) -> None:
    """The slow part of a start. It needs neither the card's lock nor a context, and makes none."""
    gc.disable()
    more = [name for modules in OF_DEVICES.values() if modules[0] in names for name in modules[1:]]
    with ThreadPoolExecutor(1) as pool:
        for name in sorted([*names, *more], key=lambda name: name != "triton"):  # it hashes while others are imported
            with contextlib.suppress(Exception):  # missing or broken: what needs it will say so
                module = importlib.import_module(IN_TRITON if name == "triton" else name)
                if name == "triton":
                    pool.submit(module.hash_compiler)
    gc.freeze()  # or each full collection, in this process and its children, spends 0.1 s on torch's objects
    gc.enable()


def import_late(names: Iterable[str]) -> None:
    import_libraries([name for name in names if name in LATE_MODULES.values()])


def warm(device: str, names: Iterable[str]) -> None:
    """Use these libraries once in a variant's process, so that they start side by side and not in its turn."""
    with contextlib.suppress(Exception):  # a variant that needs what is broken will say so
        import_late(names)
        from kernelrank.device import devices

        devices.named(device).warm()
        if "torch" in names and (torch := sys.modules.get("torch")):
            ones = torch.ones(2, device=device)
            if "triton" in names and (in_triton := sys.modules.get(IN_TRITON)):
                in_triton.warm(ones)
                in_triton.compile_side_by_side(layout.CACHE / "triton_forms")
