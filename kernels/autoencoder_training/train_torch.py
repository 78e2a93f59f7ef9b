"""A whole training run on cuDNN in float32, with a CUDA graph for the step: train_torch DATA EPOCHS BATCH FOLDER.
It starts from the weights of the other trainers, and prints what they print.
"""
# ruff: noqa: E402

import sys
import time
from pathlib import Path
from types import ModuleType

import numpy as np
import torch

# Python would prefer an installed package called `kernels`, such as Hugging Face's, to this project's folder.
sys.modules.setdefault("kernels", ModuleType("kernels")).__path__ = [str(Path(__file__).resolve().parents[1])]

from kernels.autoencoder.network import LAYERS, PARAMETERS, split
from kernels.autoencoder.torch_model import Model, reset
from kernels.autoencoder_training.with_data import located

RECORD_BYTES, FILES = 1 + 3 * 32 * 32, 5


def first_parameters() -> torch.Tensor:
    """RandomState draws the same words as C++'s mt19937."""
    random, flat = np.random.RandomState(1), np.zeros(PARAMETERS, np.float32)
    for layer, (weights, _) in zip(LAYERS, split(flat), strict=True):
        words = random.randint(2**32, size=weights.shape, dtype=np.uint32)
        weights[...] = (words / 2**31 - 1) * (6 / (9 * layer.inputs)) ** 0.5
    return torch.from_numpy(flat)


def read_images(data: Path) -> torch.Tensor:
    paths = [data / f"data_batch_{number + 1}.bin" for number in range(FILES)] if data.is_dir() else [data]
    records = np.concatenate([np.fromfile(path, np.uint8).reshape(-1, RECORD_BYTES) for path in paths])
    return torch.from_numpy(records[:, 1:].reshape(-1, 3, 32, 32)) / 255


def train(images: torch.Tensor, epochs: int, batch: int) -> torch.Tensor:
    start, batches = first_parameters().cuda(), images[: len(images) // batch * batch].pin_memory().split(batch)
    model = Model(batches[0].cuda(), start, tf32=False, channels_last=False).captured()
    reset(model, start)
    losses = []
    for epoch in range(1, epochs + 1):
        with torch.cuda.nvtx.range("epoch"):
            began, total = time.perf_counter(), torch.zeros_like(model.loss)
            for each in batches:
                model.images.copy_(each, non_blocking=True)
                model.graph.replay()
                total += model.loss
            losses.append(total.item() / len(batches))
            seconds = time.perf_counter() - began
        print(f"epoch {epoch}: loss {losses[-1]:.6f}, {seconds:.4f} s, {len(batches) * batch / seconds:.1f} images/s")
    print(f"the last loss is {losses[-1] / losses[0]:.4f} of the first")
    return torch.cat([tensor.detach().flatten() for tensor in model.parameters])


def main(arguments: list[str]) -> None:
    if len(arguments) != 4 or not all(word.isdecimal() and int(word) for word in arguments[1:3]):
        sys.exit("usage: train_torch DATA EPOCHS BATCH FOLDER, with at least one epoch and one image in a batch")
    data, epochs, batch, folder = arguments
    try:
        images = read_images(Path(located(data, folder)))
    except (OSError, ValueError) as error:
        sys.exit(f"{data}: is missing or truncated: {error}")
    if len(images) < int(batch):
        sys.exit(f"{data}: holds fewer images than one batch")
    train(images, int(epochs), int(batch)).cpu().numpy().tofile(Path(folder, "weights.bin"))


if __name__ == "__main__":
    main(sys.argv[1:])
