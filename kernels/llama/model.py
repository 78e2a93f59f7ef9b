"""One decode step of a Llama, in plain torch with random weights. The defaults give 1.2 B parameters.

Each part that a kernel could replace is a module of its own, so that it is a site.
"""

import torch
import torch.nn.functional as F
from torch import Tensor, nn

HEAD, ROPE_BASE, EPSILON, WEIGHT_SPREAD = 64, 500_000.0, 1e-5, 0.02


class AddNorm(nn.Module):
    def __init__(self, hidden: int) -> None:
        super().__init__()
        self.weight, self.eps = nn.Parameter(torch.ones(hidden)), EPSILON

    def forward(self, x: Tensor, residual: Tensor) -> tuple[Tensor, Tensor]:
        total = x + residual
        return F.rms_norm(total, self.weight.shape, self.weight, self.eps), total


class RotateAndAppend(nn.Module):
    def forward(self, qkv: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, position: int) -> Tensor:
        """Writes this token's key and value into the cache, and returns its queries."""
        kv_heads = keys.shape[1]
        heads = qkv.unflatten(1, (-1, HEAD))
        first, second = heads[:, :-kv_heads].chunk(2, -1)
        rotated = torch.cat([first * cos - second * sin, second * cos + first * sin], -1)
        keys[:, :, position], values[:, :, position] = rotated[:, -kv_heads:], heads[:, -kv_heads:]
        return rotated[:, :-kv_heads].contiguous()


class Attend(nn.Module):
    def forward(self, queries: Tensor, keys: Tensor, values: Tensor) -> Tensor:
        """The queries that share a key head count as one sequence, so the cache is never repeated."""
        grouped = queries.unflatten(1, (keys.shape[1], -1))
        return F.scaled_dot_product_attention(grouped, keys, values).flatten(1)


class MLP(nn.Module):
    def __init__(self, hidden: int, intermediate: int) -> None:
        super().__init__()
        self.gate_up = nn.Linear(hidden, 2 * intermediate, bias=False)
        self.down = nn.Linear(intermediate, hidden, bias=False)

    def forward(self, x: Tensor) -> Tensor:
        gate, up = self.gate_up(x).chunk(2, -1)
        return self.down(F.silu(gate) * up)


class Sample(nn.Module):
    def forward(self, logits: Tensor, temperature: float) -> Tensor:
        """The tokens race, and each wins as often as softmax says. `multinomial` would wait for the GPU."""
        chances = (logits.float() / temperature).softmax(-1)
        return (chances / torch.empty_like(chances).exponential_()).argmax(-1)


class Layer(nn.Module):
    def __init__(self, hidden: int, intermediate: int, kv_heads: int) -> None:
        super().__init__()
        self.attention_norm, self.mlp_norm, self.mlp = AddNorm(hidden), AddNorm(hidden), MLP(hidden, intermediate)
        self.qkv = nn.Linear(hidden, hidden + 2 * kv_heads * HEAD, bias=False)
        self.append, self.attend, self.mix = RotateAndAppend(), Attend(), nn.Linear(hidden, hidden, bias=False)

    def forward(
        self, x: Tensor, residual: Tensor, cos: Tensor, sin: Tensor, keys: Tensor, values: Tensor, position: int
    ) -> tuple[Tensor, Tensor]:
        x, residual = self.attention_norm(x, residual)
        queries = self.append(self.qkv(x), cos, sin, keys, values, position)
        x = self.mix(self.attend(queries, keys[:, :, : position + 1], values[:, :, : position + 1]))
        x, residual = self.mlp_norm(x, residual)
        return self.mlp(x), residual


class Llama(nn.Module):
    def __init__(
        self,
        hidden: int,
        intermediate: int,
        layers: int,
        kv_heads: int,
        vocabulary: int,
        context: int,
        dtype: torch.dtype,
    ) -> None:
        super().__init__()
        self.kv_heads, self.context = kv_heads, context
        self.embedding, self.norm = nn.Embedding(vocabulary, hidden, dtype=dtype), AddNorm(hidden)
        self.layers = nn.ModuleList(Layer(hidden, intermediate, kv_heads).to(dtype) for _ in range(layers))
        self.head, self.sample = nn.Linear(hidden, vocabulary, bias=False, device="meta"), Sample()
        self.head.weight = self.embedding.weight
        angles = torch.arange(context)[:, None] * ROPE_BASE ** -(torch.arange(0, HEAD, 2) / HEAD)
        self.register_buffer("cos", angles.cos(), persistent=False)
        self.register_buffer("sin", angles.sin(), persistent=False)
        for weight in (each for each in self.parameters() if each.ndim == 2):
            nn.init.normal_(weight, std=WEIGHT_SPREAD)

    def forward(
        self, tokens: Tensor, keys: list[Tensor], values: list[Tensor], position: int, temperature: float = 0.0
    ) -> Tensor | tuple[Tensor, Tensor]:
        """The logits, and with a temperature the next tokens too."""
        x, cos, sin = self.embedding(tokens), self.cos[position], self.sin[position]
        residual = torch.zeros_like(x)
        for layer, own_keys, own_values in zip(self.layers, keys, values, strict=True):
            x, residual = layer(x, residual, cos, sin, own_keys, own_values, position)
        logits = self.head(self.norm(x, residual)[0])
        return (logits, self.sample(logits, temperature)) if temperature else logits


def load(
    hidden: int = 2048,
    intermediate: int = 8192,
    layers: int = 16,
    kv_heads: int = 8,
    vocabulary: int = 128_256,
    context: int = 2048,
    dtype: torch.dtype = torch.bfloat16,
) -> Llama:
    return Llama(hidden, intermediate, layers, kv_heads, vocabulary, context, dtype).to(dtype).eval()


def inputs(model: Llama, batch: int, position: int = 1024, temperature: float = 0.0) -> dict[str, object]:
    shape, dtype = (batch, model.kv_heads, model.context, HEAD), model.head.weight.dtype
    keys, values = ([torch.randn(shape, dtype=dtype) for _ in model.layers] for _ in range(2))
    tokens = torch.randint(model.head.out_features, (batch,))
    return {"tokens": tokens, "keys": keys, "values": values, "position": position, "temperature": temperature}


def work(model: Llama, batch: int, position: int) -> dict[str, object]:
    """Each weight is read once, and the cache up to this token."""
    weights, past = sum(each.numel() for each in model.parameters()), len(model.layers) * batch * (position + 1)
    cached, hidden = 2 * past * model.kv_heads * HEAD, model.head.in_features
    return {
        "bytes": (weights + cached) * model.head.weight.itemsize,
        "flops": 2 * batch * weights + 4 * past * hidden,
        "precision": str(model.head.weight.dtype).removeprefix("torch."),
        "items": batch,
    }
