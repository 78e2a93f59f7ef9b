"""torch's fused operator in place of eight."""

import torch


def run(hidden_states: torch.Tensor, weight: torch.Tensor, variance_epsilon: float) -> torch.Tensor:
    return torch.nn.functional.rms_norm(hidden_states, weight.shape, weight, variance_epsilon)
