"""Whether the order of two GEMMs moves their ratio, as it could where the card is at its power limit.

python -m benchmarks.order [VARIANT], on a Hopper GPU with torch
"""

import dataclasses
import statistics
import sys

from benchmarks.timers import bench_at, task_for

from kernelrank.device import claims
from kernelrank.engine.entrant import Entrant
from kernelrank.kinds import load_studies

POINT = {"TILE_N": 256, "BLOCKS_SHARING": 2}
SIZES, ROUNDS = ("medium", "large"), 60
# It runs longest, and so leaves the card in the most different state.
THIRD = "shared_tiles"


def ratio(order: list[Entrant], baseline: Entrant, variant: Entrant) -> str:
    """The speedup over rounds that all have this order, with its 95% interval."""
    ratios = []
    for _ in range(ROUNDS):
        medians = {entrant: entrant.turn(last=False) or 0.0 for entrant in order}
        ratios.append(medians[baseline] / medians[variant])
    return f"{statistics.mean(ratios):.3f} ± {2 * statistics.stdev(ratios) / ROUNDS**0.5:.3f}"


def main() -> None:
    name = sys.argv[1] if sys.argv[1:] else "overlapped"
    study = load_studies(only=["gemm"])["gemm"]
    variants = {each: study.variants[each] for each in (study.baseline, name, THIRD)}
    variants[name] = variants[name].only([point for point in variants[name].points if point.items() >= POINT.items()])
    with claims.claim_gpu() as card, task_for(dataclasses.replace(study, variants=variants)) as task:
        print(f"{card.name}\n\n| Size | cuBLAS first | {name} first | cuBLAS after {THIRD} | {name} after it |")
        print("| --- | ---: | ---: | ---: | ---: |")
        for size in SIZES:
            bench = bench_at(task, size)
            theirs, ours, third = (
                Entrant(bench, each, bench.points(each)[0], True, False, ranked=True) for each in variants.values()
            )
            orders = [theirs, ours], [ours, theirs], [third, theirs, ours], [third, ours, theirs]
            print(f"| {size} | {' | '.join(ratio(order, theirs, ours) for order in orders)} |", flush=True)


if __name__ == "__main__":
    main()
