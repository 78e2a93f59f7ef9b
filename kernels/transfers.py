"""Host buffers and uploads, for the variants whose data starts on the host."""

import cupy
import cupyx
import numpy as np


def on_host(array: cupy.ndarray, pinned: bool) -> np.ndarray:
    host: np.ndarray = (cupyx.empty_pinned if pinned else np.empty)(array.shape, array.dtype)
    array.get(out=host)
    return host


def upload(host: np.ndarray) -> cupy.ndarray:
    """One cudaMemcpyAsync. cupy.asarray would go through a pinned buffer of its own."""
    array = cupy.empty(host.shape, host.dtype)
    array.data.copy_from_host_async(host.ctypes.data, host.nbytes)
    return array
