"""torchvision's ResNet-50 with random weights, in inference."""

import torch
import torchvision


def load() -> torch.nn.Module:
    model: torch.nn.Module = torchvision.models.resnet50()
    return model.eval()


def inputs(batch: int) -> dict[str, torch.Tensor]:
    return {"x": torch.randn(batch, 3, 224, 224)}
