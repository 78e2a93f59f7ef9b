"""The ways in which torch computes a float32 result in a narrower type, and turning them off."""

import contextlib
from collections.abc import Iterator
from typing import Any
from unittest import mock

import torch


@contextlib.contextmanager
def autocasts(instead: Any = None) -> Iterator[set[Any]]:
    """Gathers the dtypes that code in the block autocasts to. With `instead`, it gets that one in their place."""
    seen, own = set[Any](), torch.set_autocast_dtype

    def choose(device: str, dtype: Any) -> None:
        is_on = torch.is_autocast_enabled(device)
        seen.update([dtype] * is_on)
        own(device, instead if instead and is_on else dtype)

    with mock.patch.object(torch, "set_autocast_dtype", choose):
        yield seen


@contextlib.contextmanager
def in_float32() -> Iterator[None]:
    """Autocast stays on, since code that is written for it mixes dtypes."""
    with autocasts(torch.float32), contextlib.ExitStack() as stack:
        for owner in (torch.backends.cudnn, torch.backends.cuda.matmul):
            with contextlib.suppress(RuntimeError):  # torch refuses once a problem has used its newer switches
                stack.callback(setattr, owner, "allow_tf32", owner.allow_tf32)
                owner.allow_tf32 = False
        yield
