"""After the rounds, each variant gets inputs that it has never seen. If it is slower on those, that time counts.

The rounds repeat one input, so a variant that remembers results, by whatever key, would win them.
"""

import random
import statistics
import time
from collections import defaultdict
from collections.abc import Callable, Sequence

from kernelrank.checking import verifying
from kernelrank.checking.problem import Case
from kernelrank.engine.bench import Bench, own_memory
from kernelrank.engine.entrant import Entrant
from kernelrank.support import nesting
from kernelrank.support.errors import KernelrankError, NoRoomError
from kernelrank.timing.rounds import DISTURBED, OVERTIME_S
from kernelrank.timing.stopwatch import SLOW_RUN_S

# By how much a single run must be slower than its repeats, as a share and in ms. The host's clock is the noisier.
GPU_MARGIN, HOST_MARGIN = (0.1, 0.001), (0.25, 0.02)
REPEATS, BURST_SHIFTS = 2, 6
# It must be slower in so many undisturbed runs on new inputs. It is then timed on up to ten, within its budget.
CONFIRMATIONS, MAX_DRAWS = 4, 10


def is_remembering(new_ms: float, repeat_ms: float, in_rounds_ms: float, clock: str) -> bool:
    """Whether one run on new inputs is slower than a repeat, by more than cold host caches explain."""
    if clock != "end_to_end":
        return new_ms > (1 + GPU_MARGIN[0]) * repeat_ms + GPU_MARGIN[1]
    return new_ms > (1 + HOST_MARGIN[0]) * repeat_ms + HOST_MARGIN[1] + max(repeat_ms - in_rounds_ms, 0)


def is_confirmed(new_ms: list[float], repeats_ms: list[float], clock: str, synchronises: bool) -> bool:
    """Whether the medians of all draws differ too. A run that waits for the GPU has the host's noise on any clock."""
    share, least_ms = HOST_MARGIN if synchronises or clock == "end_to_end" else GPU_MARGIN
    return statistics.median(new_ms) > (1 + share) * statistics.median(repeats_ms) + least_ms


def audit(bench: Bench, entrants: Sequence[Entrant]) -> None:
    """Run each entrant on new inputs. Those that prepare the same inputs share their draws."""
    groups = defaultdict(list)
    for entrant in entrants:
        if not (entrant.failed or entrant.proven) and not entrant.variant.metrics.get(bench.study.rank_by):
            groups[frozenset(bench.task.prepares.get(entrant.variant.name, ()))].append(entrant)
    for prepared, group in groups.items():
        if bench.case and bench.case.names - prepared:
            _audit_group(bench, prepared, [_Hearing(entrant, bool(prepared)) for entrant in group])


def _audit_group(bench: Bench, prepared: frozenset[str], hearings: list["_Hearing"]) -> None:
    start = time.perf_counter()
    for number in range(MAX_DRAWS):
        overtime_s = 0 if all(each.is_decided for each in hearings) else 2 * OVERTIME_S
        is_late = time.perf_counter() - start > bench.study.time_budget_s + overtime_s
        if not hearings or (number >= CONFIRMATIONS and is_late):
            break
        case = None  # or two would be in memory at once
        try:
            case = bench.draw_unseen(prepared)
        except KernelrankError as error:
            if not prepared or isinstance(error, NoRoomError):
                raise
            for hearing in hearings:  # the reference refuses inputs of two draws
                hearing.entrant.samples.unaudited = True
            return
        hearings = [hearing for hearing in hearings if hearing.is_slower_on(case)]
    for hearing in hearings:
        hearing.conclude()


class _Hearing:
    def __init__(self, entrant: Entrant, mixed: bool) -> None:
        """With `mixed`, new inputs meet prepared ones of another draw, and the two need not fit together."""
        self.entrant, self._mixed = entrant, mixed
        self._new_ms: list[float] = []  # without what the host made it wait for a core
        self._undisturbed_ms: list[float] = []  # those of them that hardly waited
        self._waited_ms = 0.0  # on the last new input
        self._repeats_ms: list[float] = []

    @property
    def is_decided(self) -> bool:
        """A run that had to wait for a core is slower whatever its inputs, and so confirms nothing."""
        return len(self._undisturbed_ms) >= CONFIRMATIONS

    def is_slower_on(self, case: Case) -> bool:
        entrant, bench, usual = self.entrant, self.entrant.bench, self.entrant.bench.case
        assert usual is not None
        decided = self.is_decided
        slower, repeats = False, 1 if decided or entrant.run_s > SLOW_RUN_S else REPEATS
        if entrant.failed:
            return False
        with bench.attempt(entrant.variant, entrant.label, "on new inputs while being timed,"):
            times_ms: list[float] = []
            # So that the allocator and the caches are as warm as for a repeat, and no burst keeps to the new inputs.
            for _ in range(random.randint(1, BURST_SHIFTS) if entrant.samples.typical_ms else 1):
                self._sample(usual)
            reshaped = {nesting.root(spec.name) for spec in case.outputs if spec not in usual.outputs}
            if reshaped & entrant.player.asked_for()[1]:  # its set-up holds an output that no longer fits
                entrant.samples.unaudited = True
            elif self._survives(lambda: times_ms.append(self._sample(case, checked=True))):
                bench.beat(limited=False)
                with own_memory():
                    verifying.verify_change(bench.workspace(entrant.variant), usual, case, entrant.variant, self._mixed)
                if self._survives(lambda: times_ms.extend(self._sample(case) for _ in range(repeats))):
                    bench.swap(entrant.variant, entrant.player, usual)
                    self._new_ms.append(max(times_ms[0] - self._waited_ms, min(times_ms)))
                    self._undisturbed_ms += times_ms[:1] * (self._waited_ms <= DISTURBED * times_ms[0])
                    self._repeats_ms += times_ms[1:]
                    slower = (
                        decided
                        or entrant.void
                        or is_remembering(
                            times_ms[0], min(times_ms[1:]), statistics.median(entrant.ranked_ms), entrant.clock
                        )
                    )
        return slower

    def _survives(self, step: Callable[[], None]) -> bool:
        entrant, bench = self.entrant, self.entrant.bench
        if not self._mixed:
            step()
        elif not bench.passes(step):
            assert bench.case is not None
            bench.load(entrant.variant, bench.case)
            entrant.samples.unaudited = True
        return not entrant.samples.unaudited

    def _sample(self, case: Case, checked: bool = False) -> float:
        """The inputs are written before every run, so that only their being new tells the first from the repeats."""
        entrant = self.entrant
        entrant.bench.swap(entrant.variant, entrant.player, case)
        # Keeping a run's outputs can change its time, so the repeats keep theirs too. Outputs that collect() fetches
        # are the exception: that happens after the clock has stopped, and may be slow.
        kept = checked or entrant.samples.collect_ms is None
        # So does watching for waits, which therefore happens in all.
        sampled = entrant.player.sample([entrant.clock], 0 if kept else None, True, entrant.has_hosts_noise)
        entrant.note(sampled.habits)
        entrant.samples.unaudited |= checked and sampled.newly_loaded  # loading would pass for remembering
        self._waited_ms = sampled.waited_ms[0] if checked else self._waited_ms
        return sampled.times_ms[0]

    def conclude(self) -> None:
        """If it remembers, its other clocks and its energy were measured on repeats too, and are dropped."""
        entrant = self.entrant
        repeated_ms, waits = statistics.median(entrant.ranked_ms), entrant.habits.has_hosts_noise
        # On a loaded host, the few repeats can be quicker by luck than both the new inputs and the rounds.
        # And a stall costs more than its wait, since the caches are cold after it.
        is_slower = all(
            is_confirmed(new_ms, each, entrant.clock, waits)
            for new_ms in filter(None, (self._new_ms, self._undisturbed_ms))
            for each in (self._repeats_ms, [repeated_ms])
        )
        if not (entrant.void or is_slower):
            return
        entrant.leave_graph("it remembers inputs that it has seen")
        entrant.start_over()
        entrant.samples.repeated_ms = repeated_ms
        for ms in self._new_ms:
            entrant.keep(entrant.clock, [ms])
