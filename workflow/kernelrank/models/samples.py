"""A captured call on disk: its tensors as safetensors, and beside them a pickle of all that is no tensor."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import safetensors.torch
import torch

from kernelrank.dispatch.table import Layout
from kernelrank.models.calls import Exchange
from kernelrank.models.model import Named, outlined
from kernelrank.support import files, nesting


@dataclass(frozen=True)
class Sample:
    outlines: bytes  # a pickle, made before the call could change its objects
    tensors: Named

    @property
    def nbytes(self) -> int:
        return sum(each.nbytes for each in self.tensors.values())


def taken(named: Named) -> Sample:
    tensors: Named = {}
    whole = nesting.opened(named, torch.is_tensor)
    outlines = {name: outlined(name, value, tensors) for name, value in whole.items()}
    return Sample(pickle.dumps(outlines), {name: _compact(each) for name, each in tensors.items()})


def _compact(tensor: Any) -> Any:
    """An axis that repeats one value is kept once. A weight is copied only when it is saved."""
    part = tensor.detach()[tuple(slice(None) if step else slice(1) for step in tensor.stride())]
    return part if isinstance(tensor, torch.nn.Parameter) else part.clone()


def save(sample: Sample, folder: Path, stem: str, index: int) -> None:
    tensors = {name: each.to("cpu", copy=True).contiguous() for name, each in sample.tensors.items()}
    safetensors.torch.save_file(tensors, folder / f"{stem}-{index}.safetensors")
    files.write(folder / f"{stem}-{index}.pickle", sample.outlines)


def load(folder: str, stem: str, index: int, layouts: dict[str, Layout], device: Any) -> tuple[Named, Named]:
    """The outlines, and the tensors with the strides that they had."""
    stored = safetensors.torch.load_file(Path(folder, f"{stem}-{index}.safetensors"))
    tensors = {name: laid_out(each, layouts[name], device) for name, each in stored.items()}
    return pickle.loads(files.read_bytes(Path(folder, f"{stem}-{index}.pickle"))), tensors


def laid_out(values: Any, layout: Layout, device: Any) -> Any:
    strides = [step or 1 for step in layout.strides]
    return (
        torch.empty_strided(values.shape, strides, dtype=values.dtype, device=device).copy_(values).expand(layout.shape)
    )


def save_exchange(exchange: Exchange, folder: Path, stem: str) -> None:
    files.write(folder / f"{stem}.pickle", pickle.dumps(exchange))


def load_exchange(folder: str, stem: str) -> Exchange:
    exchange: Exchange = pickle.loads(files.read_bytes(Path(folder, f"{stem}.pickle")))
    return exchange
