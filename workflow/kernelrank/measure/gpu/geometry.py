"""The shape of a launch."""

import ctypes

# CU_LAUNCH_ATTRIBUTE_COOPERATIVE and CU_LAUNCH_ATTRIBUTE_CLUSTER_DIMENSION.
COOPERATIVE, CLUSTER = 2, 4


def grid_covering(threads: list[int], block: list[int]) -> list[int]:
    return [-(-count // max(width, 1)) for count, width in zip(threads, [*block, 1, 1], strict=False)]


def in_three_dimensions(shape: list[int]) -> tuple[int, ...]:
    return (*shape, 1, 1)[:3]


class LaunchAttribute(ctypes.Structure):
    """The driver's CUlaunchAttribute."""

    _fields_ = (("id", ctypes.c_uint), ("padding", ctypes.c_uint), ("value", ctypes.c_uint * 16))


class LaunchConfig(ctypes.Structure):
    """The driver's CUlaunchConfig."""

    _fields_ = (
        ("grid", ctypes.c_uint * 3),
        ("block", ctypes.c_uint * 3),
        ("shared_bytes", ctypes.c_uint),
        ("stream", ctypes.c_void_p),
        ("attributes", ctypes.POINTER(LaunchAttribute)),
        ("attribute_count", ctypes.c_uint),
    )

    @classmethod
    def of(
        cls,
        grid: list[int],
        block: list[int],
        shared_bytes: int,
        stream: int,
        cluster: list[int] | None,
        cooperative: bool,
    ) -> "LaunchConfig":
        chosen = [LaunchAttribute(CLUSTER, 0, in_three_dimensions(cluster))] if cluster else []
        chosen += [LaunchAttribute(COOPERATIVE, 0, (1,))] if cooperative else []
        attributes = (LaunchAttribute * len(chosen))(*chosen)
        return cls(in_three_dimensions(grid), in_three_dimensions(block), shared_bytes, stream, attributes, len(chosen))
