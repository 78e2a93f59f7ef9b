import torch

SIZE = {"rows": 35}


def inputs(rows):
    return {"logits": 2 * torch.randn(rows, 101), "temperature": 1.0}


def nucleus(logits, temperature, top_p=0.8):
    ranked, order = (logits / temperature).softmax(1).sort(1, descending=True)
    return torch.zeros_like(ranked).scatter(1, order, ranked * (ranked.cumsum(1) - ranked < top_p))


def reference(logits, temperature):
    return torch.multinomial(nucleus(logits, temperature), 1)[:, 0]


def right_by_a_race(logits, temperature):
    return (nucleus(logits, temperature) / torch.empty_like(logits).exponential_()).argmax(1)


def right_by_a_running_sum(logits, temperature):
    sums = nucleus(logits, temperature).cumsum(1)
    return torch.searchsorted(sums, (1 - torch.rand_like(sums[:, -1:])) * sums[:, -1:])[:, 0]


def wrong_argmax(logits):
    """its draws repeat"""
    return logits.argmax(1)


def wrong_no_nucleus(logits, temperature):
    return torch.multinomial(nucleus(logits, temperature, 2), 1)[:, 0]


def wrong_uniform_in_the_nucleus(logits, temperature):
    return torch.multinomial((nucleus(logits, temperature) > 0).float(), 1)[:, 0]


def fragile_ignores_the_temperature(logits):
    """temperature = 0.625"""
    return right_by_a_race(logits, 1)
