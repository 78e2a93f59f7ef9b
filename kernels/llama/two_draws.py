"""Draw a part of the vocabulary by its mass, then a token in it: two random numbers, and one pass over the logits."""

import torch
import triton
import triton.language as tl
from torch import Tensor

PART = tl.constexpr(2048)


@triton.jit
def scores_of(logits, part, vocabulary, temperature):
    at = part * PART + tl.arange(0, PART)
    row = logits + tl.program_id(0).to(tl.int64) * vocabulary
    return tl.load(row + at, at < vocabulary, -float("inf")).to(tl.float32) / temperature


@triton.jit
def drawn(scores, uniform):
    """A place, each as often as softmax says. Rounding never picks one whose weight is zero."""
    weights = tl.exp(scores - tl.max(scores))
    sums = tl.where(weights > 0, tl.cumsum(weights), -1.0)
    return tl.argmax((sums >= uniform * tl.max(sums)).to(tl.int32), 0)


@triton.jit
def weigh_parts(logits, log_sums, vocabulary, temperature):
    scores = scores_of(logits, tl.program_id(1), vocabulary, temperature)
    top = tl.where(tl.max(scores) > -float("inf"), tl.max(scores), 0.0)  # a whole part may be masked
    at = tl.program_id(0) * tl.num_programs(1) + tl.program_id(1)
    tl.store(log_sums + at, top + tl.log(tl.sum(tl.exp(scores - top))))


@triton.jit
def draw_token(logits, log_sums, uniforms, tokens, vocabulary, temperature, parts, MOST: tl.constexpr):
    row, numbers = tl.program_id(0), tl.arange(0, MOST)
    part = drawn(tl.load(log_sums + row * parts + numbers, numbers < parts, -float("inf")), tl.load(uniforms + 2 * row))
    place = drawn(scores_of(logits, part, vocabulary, temperature), tl.load(uniforms + 2 * row + 1))
    tl.store(tokens + row, part * PART + place)


def run(logits: Tensor, temperature: float) -> Tensor:
    (batch, vocabulary), parts = logits.shape, triton.cdiv(logits.shape[1], PART.value)
    log_sums, tokens = logits.new_empty(batch, parts, dtype=torch.float32), logits.new_empty(batch, dtype=torch.int64)
    uniforms = torch.rand(batch, 2, device=logits.device)
    weigh_parts[batch, parts](logits, log_sums, vocabulary, temperature)
    draw_token[(batch,)](
        logits, log_sums, uniforms, tokens, vocabulary, temperature, parts, triton.next_power_of_2(parts)
    )
    return tokens
