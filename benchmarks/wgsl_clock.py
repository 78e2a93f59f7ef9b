"""WebGPU's timestamps beside CUDA's events, on the same work on one card.

python -m benchmarks.wgsl_clock

Each side doubles an array, once and many times between two readings of its clock. The line through those two times
tells the clock's own cost from that of a dispatch. With no CUDA, only WebGPU's side is measured.
"""

import statistics
from collections.abc import Callable

from kernelrank import cuda, wgsl
from kernelrank.device import cards, devices
from kernelrank.device.base import Device

SHARE, SAMPLES, MANY, BLOCK, BLOCKER_S = 0.05, 15, 9, 256, 0.05
# In groups of four floats. The largest two are far larger than L2, so that many calls are as cold as one.
COUNTS = (2**12, 2**18, 2**22, 2**23)


def in_wgsl(count: int) -> Callable[[], object]:
    x, out = (wgsl.zeros(4 * count, "float32") for _ in range(2))
    return wgsl.bind("double.wgsl", threads=count, x=x, out=out)


def in_cuda(count: int) -> Callable[[], object]:
    x, out = (devices.named("cuda").xp.zeros(4 * count, "float32") for _ in range(2))
    return cuda.load("double.cu").kernel("twice").bind(x, out, threads=count, block=BLOCK)


def time_us(device: Device, call: Callable[[], object], calls: int) -> float:
    def sample_ms() -> float:
        device.flush_cache()
        device.synchronise()
        return device.time_ms(lambda: [call() for _ in range(calls)], BLOCKER_S)[0]

    call()
    return 1e3 * statistics.median(sample_ms() for _ in range(SAMPLES))


def main() -> None:
    sides = {"webgpu": in_wgsl} | ({"cuda": in_cuda} if cards.cards() else {})
    print(devices.named("webgpu").adapter()[0], *(card.name for card in cards.cards()[:1]), sep="; ")
    print("\n| Floats | Clock | One call, µs | Each further call | The clock itself | Against CUDA |")
    print("| ---: | --- | ---: | ---: | ---: | --- |")
    for count in COUNTS:
        times = {}
        for name, bound in sides.items():
            call = bound(count)
            times[name] = [time_us(devices.named(name), call, calls) for calls in (1, MANY)]
        for name, (one, many) in times.items():
            further, status = (many - one) / (MANY - 1), ""
            if name != "cuda" and "cuda" in times:
                difference = one / times["cuda"][0] - 1
                status = f"{difference:+.1%}, {'pass' if abs(difference) <= SHARE else 'fail'}"
            print(
                f"| {4 * count:,} | {name} | {one:.1f} | {further:.1f} | {one - further:.1f} | {status} |", flush=True
            )


if __name__ == "__main__":
    main()
