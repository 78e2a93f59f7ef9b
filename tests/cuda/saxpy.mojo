# out = a * x + y, with ITEMS elements for each thread.
from max.gpu import global_idx

comptime Floats = Pointer[Float32, MutAnyOrigin]


def saxpy[ITEMS: Int](a: Float32, x: Floats, y: Floats, out_: Floats, n: Int):
    comptime for k in range(ITEMS):
        var i = global_idx.x * ITEMS + k
        if i < n:
            out_[unsafe_offset=i] = a * x[unsafe_offset=i] + y[unsafe_offset=i]
