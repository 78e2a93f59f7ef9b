"""Where a step's time goes, module by module."""

import contextlib
import dataclasses
import statistics
import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterator
from typing import Any

import nvtx
import torch

from kernelrank.analysis.sites import Ceilings, Measured, Node, rows
from kernelrank.checking import mixed_precision
from kernelrank.config.model import Subject
from kernelrank.dispatch import arrays
from kernelrank.formats.sites import Captured, Step
from kernelrank.models import steps

MARK = "kernelrank module "
BACKWARD = "autograd::engine::evaluate_function"
# So many steps give a median, unless they take longer than this. A host's pace varies far more than a GPU's.
REPEATS, REPEATS_ON_HOST, PATIENCE_S = 7, 50, 1.5
# Larger than any cache, and a product large enough to fill the device.
COPIED_BYTES, MATRIX = {"cpu": 1 << 27, "cuda": 1 << 29}, {"cpu": 512, "cuda": 4096}


def survey(subject: Subject) -> Captured:
    captured = Captured()
    for name in subject.sizes:
        captured.steps[name], weight_bytes = steps.at_size(
            subject, name, 0, lambda step: (_step(step), step.model.weight_bytes)
        )
        captured.weight_bytes = max(captured.weight_bytes, weight_bytes)
    return captured


def _repeated(once: Callable[[], Any], most: int = REPEATS) -> list[Any]:
    once()  # to warm up
    deadline, results = time.monotonic() + PATIENCE_S, [once()]
    while len(results) < most and time.monotonic() < deadline:
        results.append(once())
    return results


def _seconds(run: Callable[[], object], wait: Callable[[], None]) -> float:
    wait()
    start = time.perf_counter()
    run()
    wait()
    return time.perf_counter() - start


def _step(step: steps.Prepared) -> Step:
    module, on_gpu = step.model.module, step.device.type != "cpu"
    nodes = {path: Node(type(each).__name__, _is_container(each)) for path, each in module.named_modules()}
    versions: list[list[int | None]] = []  # of the tensors of each call that is under way
    with (
        mixed_precision.autocasts() as narrow,
        _hooked(
            module,
            lambda _, __, inputs: versions.append(list(map(arrays.version, _leaves(inputs)))),
            lambda path, each, inputs, result: _note_call(nodes[path], each, _leaves(inputs), versions.pop(), result),
        ),
    ):
        step.ready()()
    step_ms = 1e3 * statistics.median(_repeated(lambda: _seconds(step.ready(), step.wait), REPEATS_ON_HOST))
    profiles = _repeated(lambda: _profile(step, on_gpu))
    spent = {
        path: dataclasses.replace(each, time_ms=statistics.median(p.get(path, Measured()).time_ms for p in profiles))
        for path, each in profiles[-1].items()
    }
    dtype, *_ = *narrow, *(each.dtype for each in module.parameters() if each.is_floating_point()), torch.float32
    return rows(nodes, spent, step_ms, on_gpu, _ceilings(step.device, dtype, step.wait))


def _is_container(module: Any) -> bool:
    return isinstance(module, torch.nn.Sequential | torch.nn.ModuleList | torch.nn.ModuleDict)


def _leaves(value: Any) -> list[torch.Tensor]:
    return [each for each in torch.utils._pytree.tree_leaves(value) if torch.is_tensor(each)]


def _note_call(node: Node, module: Any, given: list[torch.Tensor], versions: list[int | None], result: Any) -> None:
    """Of a cache, a call uses an unknown part. So inputs count only if they lie in no object, and stay as they are."""
    read = [each for each, version in zip(given, versions, strict=False) if arrays.version(each) == version]
    weights = [] if isinstance(module, torch.nn.Embedding | torch.nn.EmbeddingBag) else module.parameters()
    node.calls += 1
    node.bytes += sum({id(each): each.nbytes for each in (*read, *_leaves(result), *weights)}.values())
    node.shapes += [f"{str(each.dtype).removeprefix('torch.')}{list(each.shape)}" for each in given[:1]]


@contextlib.contextmanager
def _hooked(model: Any, before: Callable[..., None], after: Callable[..., None]) -> Iterator[None]:
    """What the model compiles itself stays compiled, and counts for the module around it."""

    def hook(function: Callable[..., None], path: str) -> Callable[..., None]:
        def called(module: Any, args: Any, options: Any, *result: Any) -> None:
            if not torch.compiler.is_compiling():
                function(path, module, (args, options), *result)

        return called

    with contextlib.ExitStack() as stack:
        for path, module in model.named_modules():
            stack.enter_context(module.register_forward_pre_hook(hook(before, path), with_kwargs=True))
            stack.enter_context(module.register_forward_hook(hook(after, path), with_kwargs=True, always_call=True))
        yield


def _profile(step: steps.Prepared, on_gpu: bool) -> dict[str, Measured]:
    """Each module is an NVTX range too, for whoever runs this under nsys."""
    opened: list[contextlib.ExitStack] = []

    def enter(path: str, *_: Any) -> None:
        opened.append(contextlib.ExitStack())
        opened[-1].enter_context(nvtx.annotate(path or "model"))
        opened[-1].enter_context(torch.profiler.record_function(MARK + path))

    kinds, run = torch.profiler.ProfilerActivity, step.ready()
    with (
        _hooked(step.model.module, enter, lambda *_: opened.pop().close()),
        torch.profiler.profile(activities=[kinds.CPU, *[kinds.CUDA] * on_gpu], with_flops=True) as profile,
    ):
        with torch.profiler.record_function(MARK):
            run()
        step.wait()
    return _by_module([each for each in profile.events() if each.device_type == torch.autograd.DeviceType.CPU], on_gpu)


def _by_module(events: list[Any], on_gpu: bool) -> dict[str, Measured]:
    """A step of the backward pass belongs to the module that ran its operator, which has the same number."""
    forward: dict[int, str] = {}

    def owner(event: Any) -> tuple[str, bool]:
        while event and not event.name.startswith((MARK, BACKWARD)):
            event = event.cpu_parent
        if event and event.name.startswith(BACKWARD):
            return forward.get(event.sequence_nr, ""), True
        return event.name.removeprefix(MARK) if event else "", False

    spent: dict[str, Counter[str]] = defaultdict(Counter)
    for event in sorted(events, key=lambda each: each.time_range.start):
        path, is_backward = owner(event)
        if event.sequence_nr >= 0 and not is_backward:
            forward[event.sequence_nr] = path
        is_operator = event.name.startswith("aten::") and not (event.cpu_parent and "aten::" in event.cpu_parent.name)
        kernels = [each for each in event.kernels if not each.name.startswith(MARK)]  # a range has a twin on the GPU
        spent[path].update(
            us=sum(each.duration for each in kernels) if on_gpu else event.self_cpu_time_total,
            kernels=len(kernels) if on_gpu else is_operator,
            flops=event.flops or 0,
        )
    return {path: Measured(each["us"] / 1e3, each["kernels"], each["flops"]) for path, each in spent.items()}


def _ceilings(device: Any, dtype: Any, wait: Callable[[], None]) -> Ceilings:
    source = torch.ones(COPIED_BYTES[device.type], dtype=torch.uint8, device=device)
    target, matrix = torch.zeros_like(source), torch.ones((MATRIX[device.type],) * 2, dtype=dtype, device=device)
    copy_s = min(_repeated(lambda: _seconds(lambda: target.copy_(source), wait)))
    product_s = min(_repeated(lambda: _seconds(lambda: matrix @ matrix, wait)))
    return Ceilings(2 * source.nbytes / copy_s, 2 * len(matrix) ** 3 / product_s)
