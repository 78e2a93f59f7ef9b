# coalesced_1d in Mojo: a thread for each output element, and neighbouring threads on neighbouring addresses.
from max.gpu import global_idx

comptime Floats = Pointer[Float32, MutAnyOrigin]


def coalesced(
    indices: Pointer[Int32, MutAnyOrigin], table: Floats, out_: Floats, tokens: Int, vocab: Int, dim: Int
):
    var element = global_idx.x
    var token = element // dim
    if token < tokens:
        var row = Int(indices[unsafe_offset=token])
        var value = Float32(0)
        if 0 <= row < vocab:
            value = table[unsafe_offset=row * dim + element - token * dim]
        out_[unsafe_offset=element] = value
