"""Start a trainer on its data: with_data.py TRAINER DATA EPOCHS BATCH FOLDER. The weights are saved in FOLDER.

DATA is a folder with CIFAR-10's binary batches, or `photograph_crops`: 1,000 crops of the photograph of Grace Hopper
(US Navy, public domain) that matplotlib ships as sample data, written in the same format.
"""

import os
import sys
from pathlib import Path

CROPS, SIDE = 1000, 32


def write_crops(path: Path) -> None:
    import numpy as np
    from matplotlib import cbook, image

    photograph = image.imread(str(cbook.get_sample_data("grace_hopper.jpg", asfileobj=False)))[::2, ::2]
    corners = np.random.default_rng(0).integers(0, np.array(photograph.shape[:2]) - SIDE, (CROPS, 2))
    crops = (photograph[top : top + SIDE, left : left + SIDE].transpose(2, 0, 1) for top, left in corners)
    partial = path.with_suffix(f".{os.getpid()}")
    partial.write_bytes(b"".join(b"\0" + crop.tobytes() for crop in crops))
    partial.replace(path)


def located(data: str, folder: str) -> str:
    """The path of the data. The crops are written into `folder` at their first use."""
    Path(folder).mkdir(parents=True, exist_ok=True)
    if data == "photograph_crops":
        data = os.path.join(folder, "photograph_crops.bin")
        if not os.path.exists(data):
            write_crops(Path(data))
    return os.path.expanduser(data)


def main(trainer: str, data: str, epochs: str, batch: str, folder: str) -> None:
    os.execv(trainer, [trainer, located(data, folder), epochs, batch, os.path.join(folder, "weights.bin")])


if __name__ == "__main__":
    main(*sys.argv[1:])
