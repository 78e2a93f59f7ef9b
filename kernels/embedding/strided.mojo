# strided_2d in Mojo: x runs along the tokens, so neighbouring threads are a row apart.
from max.gpu import global_idx

comptime Floats = Pointer[Float32, MutAnyOrigin]


def strided(
    indices: Pointer[Int32, MutAnyOrigin], table: Floats, out_: Floats, tokens: Int, vocab: Int, dim: Int
):
    var token = global_idx.x
    var column = global_idx.y
    if token < tokens and column < dim:
        var row = Int(indices[unsafe_offset=token])
        var value = Float32(0)
        if 0 <= row < vocab:
            value = table[unsafe_offset=row * dim + column]
        out_[unsafe_offset=token * dim + column] = value
