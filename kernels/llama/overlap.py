"""Starting a kernel while the one before it still runs, so that its weights are on their way. This needs Hopper."""

import triton
import triton.language as tl
from triton.language.extra import cuda

# A block of four warps asks for its weights in as many pieces as it has threads.
PIECES = tl.constexpr(128)


@triton.jit
def wait_for_inputs(OVERLAP: tl.constexpr):
    """Until here, a kernel with `launch_pdl` must write nothing, and read nothing that another writes."""
    if OVERLAP:
        cuda.gdc_launch_dependents()
        cuda.gdc_wait()


@triton.jit
def prefetch(starts, COLUMNS: tl.constexpr):
    """Ask L2 for so many elements from each of these addresses on."""
    PARTS: tl.constexpr = PIECES // starts.shape[0]
    BYTES: tl.constexpr = COLUMNS // PARTS * starts.dtype.element_ty.primitive_bitwidth // 8
    pieces = starts[:, None] + tl.arange(0, PARTS)[None, :] * (COLUMNS // PARTS)
    tl.inline_asm_elementwise(
        "cp.async.bulk.prefetch.L2.global [$1], $2; // $0",
        "=r,l,r",
        [pieces, tl.full(pieces.shape, BYTES, tl.int32)],
        tl.int32,
        is_pure=False,
        pack=1,
    )
