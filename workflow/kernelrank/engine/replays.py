"""Capturing an entrant's calls in a graph, and proving that a replay does their work.

A variant that fails any of this has no `steady` time, and nothing else is held against it.
"""

import contextlib
import dataclasses
import random
import statistics
from collections.abc import Collection
from typing import NamedTuple

from kernelrank.checking import copies, verifying
from kernelrank.checking.memory import Block
from kernelrank.checking.problem import CHECK_SEEDS, Case
from kernelrank.checking.tensors import Tensor
from kernelrank.config.model import COLD
from kernelrank.config.variant import Variant
from kernelrank.engine.bench import Bench, own_memory
from kernelrank.engine.player import Player
from kernelrank.support import dtypes, nesting, units, usercode
from kernelrank.support.errors import ProblemError, UncapturableError
from kernelrank.timing.steady import FEW_CALLS, MAX_CALLS, REPLAY_S, Room

ONE, MANY = "one", "many"
NO_ROOM = "the GPU has no memory to spare for graphs"
RESHAPED = "shapes or scalars change with the inputs, so a replay cannot be checked on new ones"
# The copies may take this share of the free memory, up to a limit, and so may each variant's own allocations.
MEMORY_SHARE, MAX_BYTES = 1 / 16, 2 << 30
PROBES = 3
# What a call may gain among others over being alone in a graph, as a share and in ms. More comes from shared data.
AMONG_OTHERS = 0.12, 0.002
# What a graph may gain over a stream, beside a pause before each launch.
OVER_STREAM, PAUSE_MS = (0.3, 0.015), 0.002


class Proven(NamedTuple):
    name: str  # by which the player knows the graph
    calls: int
    call_ms: float


def _room(bench: Bench, variant: Variant, calls: int) -> Room:
    """All variants share one block for their copies."""
    if bench.room is None:
        workspace = bench.workspace(variant)
        each = copies.bytes_of_one(workspace)
        allowed = int(min(MEMORY_SHARE * workspace.device.free_and_total_bytes()[0], MAX_BYTES))
        count = min(MAX_CALLS - 1, allowed // each)
        block = Block(count * each, workspace.device, workspace.is_shared) if count else None
        bench.room = Room(block=block, own_bytes=allowed)
    return dataclasses.replace(bench.room, calls=calls)


def _form(tensor: Tensor) -> object:
    return tensor.data.shape, tensor.layout


def _fits(new: Case, usual: Case) -> bool:
    first, second = (
        (case.outputs, repr(case.scalars), {name: _form(each) for name, each in case.inputs.items()})
        for case in (new, usual)
    )
    return first == second


def other_case(bench: Bench, prepared: Collection[str]) -> Case | None:
    """Other values in the same shapes. A graph holds its scalars, so where those are drawn only floats change."""
    usual, key = bench.case, frozenset(prepared)
    assert usual is not None
    if key not in bench.other:
        bench.other[key] = None
        with contextlib.suppress(ProblemError):  # the reference refuses inputs of two draws
            new = (None if key else bench.drawn.get(CHECK_SEEDS[-1])) or bench.draw_unseen(key)
            floats = nesting.roots(
                name
                for name, each in new.inputs.items()
                if dtypes.is_float(each.dtype) and name in usual.inputs and _form(each) == _form(usual.inputs[name])
            )
            if floats and not _fits(new, usual):
                new = bench.draw_unseen(key | (usual.names - set(floats)))
            bench.other[key] = new if _fits(new, usual) else None
    return bench.other[key]


def prove(bench: Bench, variant: Variant, player: Player, new: Case, most_calls: int) -> Proven:
    """Leave the player with the graph of most calls that does their work."""
    usual = bench.case
    assert usual is not None
    in_stream_ms = min(player.sample([COLD] * PROBES).times_ms)
    nodes = player.capture(ONE, Room())[1]
    _check(bench, variant, player, ONE, 1, new)
    alone = Proven(ONE, 1, statistics.median(player.replay(ONE, PROBES)))
    if _gains(alone.call_ms, in_stream_ms - nodes * PAUSE_MS, OVER_STREAM):
        raise UncapturableError(
            "crashed", f"its graph takes {units.ms(alone.call_ms)}, which is too little for all its work"
        )
    found = alone
    if calls := _many(bench, variant, player, new, most_calls, alone.call_ms):
        among = Proven(MANY, calls, statistics.median(player.replay(MANY, PROBES)))
        found = alone if _gains(among.call_ms, alone.call_ms, AMONG_OTHERS) else among
    player.keep_graph(found.name)
    player.replay(found.name, 1, found.calls - 1)
    bench.verify(variant, usual)
    player.sample([COLD], 0)  # a capture runs its host code without the kernels, which may have upset its state
    bench.verify(variant, usual)
    return found


def sketch(bench: Bench, variant: Variant, player: Player, call_ms: float) -> Proven:
    """A graph that is checked on the usual inputs only. It chooses a sweep's point, which `prove` then gets."""
    calls = _many(bench, variant, player, None, FEW_CALLS, call_ms)
    if not calls:
        player.capture(ONE, Room())
    return Proven(MANY if calls else ONE, calls or 1, call_ms)


def _many(bench: Bench, variant: Variant, player: Player, new: Case | None, most_calls: int, alone_ms: float) -> int:
    """Capture a graph of several calls. There are none if memory is short, or if they share state."""
    assert bench.case is not None
    try:
        wanted = min(most_calls, player.most_calls(), int(REPLAY_S * 1e3 / max(alone_ms, 1e-6)))
        if wanted < 2 or (calls := player.capture(MANY, _room(bench, variant, wanted))[0]) < 2:
            return 0
        if new:
            _check(bench, variant, player, MANY, calls, new)
        else:
            player.replay(MANY, 1, calls - 1)
            bench.verify(variant, bench.case)
    except Exception as error:
        if not (usercode.is_out_of_memory(error) or usercode.explain(error)[0] == "wrong"):
            raise
        bench.load(variant, bench.case)
        return 0
    return calls


def _gains(time_ms: float, usual_ms: float, allowed: tuple[float, float]) -> bool:
    return time_ms < (1 - allowed[0]) * usual_ms - allowed[1]


def _check(bench: Bench, variant: Variant, player: Player, graph: str, calls: int, new: Case) -> None:
    """The first call and the last ones get new inputs, so that no call can pass with another's result."""
    usual = bench.case
    assert usual is not None
    first_new = random.randint(min(2, calls - 1), calls - 1) if calls > 1 else 1
    player.restore_calls(graph)
    workspace = bench.load(variant, new)
    player.replay_as_loaded(graph, first_new)
    for call in sorted({0, first_new - 1, random.randrange(calls), calls - 1}):
        player.keep_call(graph, call)
        old, now = (new, usual) if 0 < call < first_new else (usual, new)
        bench.beat(limited=False)
        with own_memory():
            if usual.names - set(bench.task.prepares.get(variant.name, ())):
                verifying.verify_change(workspace, old, now, variant, mixed=False)
        bench.beat()
    bench.load(variant, usual)
