"""cupy.take along the rows."""

import cupy


def run(indices: cupy.ndarray, table: cupy.ndarray) -> cupy.ndarray:
    return cupy.take(table, indices, axis=0)
