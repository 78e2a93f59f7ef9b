"""Stands in for NVML. MOCK_CARDS lists the cards' models; the card at index i has the UUID GPU-i-mock."""

import os
from types import SimpleNamespace

MODELS = os.environ["MOCK_CARDS"].split(",")
ANSWERS = {
    "nvmlInit": lambda: None,
    "nvmlDeviceGetCount": lambda: len(MODELS),
    "nvmlDeviceGetHandleByIndex": lambda index: index,
    "nvmlDeviceGetUUID": "GPU-{}-mock".format,
    "nvmlDeviceGetName": MODELS.__getitem__,
    "nvmlDeviceGetMemoryInfo": lambda _: SimpleNamespace(total=80 * 2**30, used=0),
    "nvmlDeviceGetCudaComputeCapability": lambda _: (9, 0),
    "nvmlSystemGetCudaDriverVersion": lambda: 13000,
    "nvmlSystemGetDriverVersion": lambda: "1",
}


class NVMLError(Exception):
    pass


def unsupported(*_):
    raise NVMLError


def __getattr__(name):
    if not name.lower().startswith("nvml"):
        raise AttributeError(name)
    return ANSWERS.get(name, unsupported)
