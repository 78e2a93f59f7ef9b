"""The headers and shared libraries that CUDA files use, found in a toolkit, in conda or in NVIDIA's wheels."""

import functools
import glob
import importlib.util
import os
import re
import sysconfig
from collections.abc import Iterable
from dataclasses import dataclass

from kernelrank.support import tools


@dataclass(frozen=True)
class Library:
    title: str
    header: str  # one that shows it to be installed
    includes: str  # a pattern for all its headers
    linked: tuple[str, ...]  # as -l names them
    wheel: str
    conda: str

    def remedy(self, cuda_major: int | None) -> str:
        # Up to CUDA 12, the wheel's name has the version.
        major = cuda_major or 12
        wheel = self.wheel.format(major) if "{}" in self.wheel else self.wheel + ("-cu12" if major == 12 else "")
        return f"Install {self.title}: `pip install {wheel}`, or conda's {self.conda}."


LIBRARIES = (
    Library("cuBLAS", "cublas_v2.h", r"cublas\w*\.h", ("cublas", "cublasLt"), "nvidia-cublas", "libcublas-dev"),
    Library("cuRAND", "curand.h", r"curand\w*\.h", ("curand",), "nvidia-curand", "libcurand-dev"),
    Library("cuFFT", "cufft.h", r"cufft\w*\.h", ("cufft",), "nvidia-cufft", "libcufft-dev"),
    Library("cuSPARSE", "cusparse.h", r"cusparse(_v2)?\.h", ("cusparse",), "nvidia-cusparse", "libcusparse-dev"),
    Library("cuSOLVER", "cusolverDn.h", r"cusolver\w*\.h", ("cusolver",), "nvidia-cusolver", "libcusolver-dev"),
    Library("cuDNN", "cudnn.h", r"cudnn(?!_frontend)\w*\.h", ("cudnn",), "nvidia-cudnn-cu{}", "libcudnn-dev"),
    Library("NCCL", "nccl.h", r"nccl\.h", ("nccl",), "nvidia-nccl-cu{}", "nccl"),
    Library("NVRTC", "nvrtc.h", r"nvrtc\.h", ("nvrtc",), "nvidia-cuda-nvrtc", "cuda-nvrtc-dev"),
    Library("NVTX", "nvtx3/nvToolsExt.h", r"nvtx3/.*", (), "nvidia-nvtx", "cuda-nvtx-dev"),
    Library("the profiler API", "cuda_profiler_api.h", r"cuda_profiler_api\.h", (), "nvidia-cuda-profiler-api",
            "cuda-profiler-api"),
    Library("CUB and Thrust", "cub/cub.cuh", r"(cub|thrust|cuda|nv)/.*", (), "nvidia-cuda-cccl", "cuda-cccl"),
)  # fmt: skip
TORCH_HEADER = re.compile(r"(torch|ATen|c10|pybind11)/.*")
INCLUDE_FOLDERS = ("include", "include/cccl", "targets/*-linux/include", "targets/*-linux/include/cccl")
LIBRARY_FOLDERS = ("lib64", "lib", "targets/*-linux/lib", "lib/*-linux-gnu")


@dataclass(frozen=True)
class Toolkit:
    """The compiler's own part of CUDA, which is searched before any other."""

    root: str | None = None
    major: int | None = None


def library_of(header: str) -> Library | None:
    return next((library for library in LIBRARIES if re.fullmatch(library.includes, header)), None)


def library_named(name: str) -> Library | None:
    return next((library for library in LIBRARIES if name in library.linked), None)


def header_folder(library: Library, toolkit: Toolkit) -> str | None:
    found = _find(library.header, INCLUDE_FOLDERS, toolkit)
    return found and found.removesuffix(f"/{library.header}")


def header_folders(headers: Iterable[str], toolkit: Toolkit) -> list[str]:
    """Where the libraries are that these headers belong to."""
    folders: list[str | None] = []
    for header in headers:
        if library := library_of(header):
            folders.append(header_folder(library, toolkit))
        elif TORCH_HEADER.fullmatch(header) and (torch := importlib.util.find_spec("torch")) and torch.origin:
            include = os.path.join(os.path.dirname(torch.origin), "include")
            folders += [include, f"{include}/torch/csrc/api/include", sysconfig.get_path("include")]
    return [folder for folder in dict.fromkeys(folders) if folder]


def shared_object(name: str, toolkit: Toolkit) -> str | None:
    """Wheels have only libNAME.so.13, which -lNAME does not find."""
    return _find(f"lib{name}.so*", LIBRARY_FOLDERS, toolkit)


@functools.cache
def installed() -> list[str | None]:
    """Changes when one of the libraries is installed or removed."""
    return [header_folder(library, Toolkit()) for library in LIBRARIES]


def _find(pattern: str, folders: tuple[str, ...], toolkit: Toolkit) -> str | None:
    for root in _roots(toolkit):
        for folder in folders:
            if found := glob.glob(f"{glob.escape(root)}/{folder}/{pattern}"):
                return min(found, key=len)
    return None


def _roots(toolkit: Toolkit) -> list[str]:
    """Those of the compiler's own CUDA version first."""

    def foreign(root: str) -> bool:
        named = re.search(r"/(?:cu|cuda-)(\d\d)[.\d]*$", root)
        major = int(named[1]) if named else 12 if re.search(r"/nvidia/\w+$", root) else toolkit.major
        return major != toolkit.major

    nvcc = tools.find("nvcc")
    own = toolkit.root or (nvcc and os.path.dirname(os.path.dirname(os.path.realpath(nvcc))))
    others = [root for pattern in tools.cuda_roots() for root in sorted(glob.glob(pattern))]
    return [*filter(None, [own]), *sorted(others, key=foreign), "/usr"]
