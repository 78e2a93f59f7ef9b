"""The devices that there are. Naming one starts nothing."""

import copyreg
from typing import Any

from kernelrank.device.base import Device
from kernelrank.device.cpu import Cpu
from kernelrank.device.cuda import Cuda
from kernelrank.device.webgpu import WebGpu

HOST: Device = Cpu()
BY_NAME = {device.name: device for device in (HOST, Cuda(), WebGpu())}


def named(name: str) -> Device:
    return BY_NAME[name]


for _device in BY_NAME.values():  # each process has one of each, so only the name is sent
    copyreg.pickle(type(_device), lambda device: (named, (device.name,)))


def holding(value: Any) -> Device:
    """Where an array lies. Anything else is on the host."""
    return next((device for device in BY_NAME.values() if device.holds(value)), HOST)


def of_torch(tensor: Any) -> Device:
    return BY_NAME.get(tensor.device.type, HOST)
