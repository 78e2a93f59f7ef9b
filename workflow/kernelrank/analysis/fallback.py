"""Whether a benchmark's solution has left all the work to torch."""

import re

from kernelrank.analysis.standings import Standings
from kernelrank.config.variant import Variant
from kernelrank.formats.profile import Profiles

# The kernels of ATen, cuBLAS, cuDNN, torch's attention and torch.compile.
LIBRARY_KERNEL = re.compile(
    r"\bat::|at_cuda_detail|cublas|cudnn|nvjet|xmma|cutlass_\d+_|cutlass3x_sm|pytorch_flash|fmha_cutlass"
    r"|^(void )?((ampere|volta|turing|hopper)_\w*(gemm|conv)|gemv2[TN]_kernel|splitKreduce_kernel)"
    r"|implicit_convolve_sgemm|^triton_(poi|red|per|tem|for)_fused"
)
NOTE = "It launches only library kernels, so it fell back to torch: it has no kernel of its own that runs."


def _kernels(profiles: Profiles | None) -> set[str]:
    return {row.name for part in (profiles.parts if profiles else []) for row in part.profile.kernels or []}


def fell_back(standings: Standings, variant: Variant) -> bool:
    if not variant.claims_kernels:
        return False
    own, baseline = (
        _kernels(standings.measured.profiles.get(name)) for name in (variant.name, standings.study.baseline)
    )
    if standings.study.variants[standings.study.baseline].has_own_kernels:
        baseline = set()
    return not variant.has_own_kernels or (bool(own) and all(map(LIBRARY_KERNEL.search, own - baseline)))
