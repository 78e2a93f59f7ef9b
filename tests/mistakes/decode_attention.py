import torch

SIZE = {"heads": 32, "length": 1021}


def inputs(heads, length):
    cache = {name: torch.randn(heads, length + 3, 64).half() for name in "kv"}
    return {"q": torch.randn(heads, 1, 64).half(), **cache}


def reference(q, k, v, length):
    return ((q.float() @ k[:, :length].float().mT / 8).softmax(-1) @ v[:, :length].float()).half()


def right_library(q, k, v, length):
    return torch.nn.functional.scaled_dot_product_attention(q, k[:, :length], v[:, :length])


def right_split(q, k, v, length):
    scores, values = (q.float() @ k[:, :length].float().mT / 8).split(256, -1), v[:, :length].float().split(256, 1)
    weights = torch.stack([each.logsumexp(-1, keepdim=True) for each in scores]).softmax(0)
    return sum(w * (s.softmax(-1) @ each) for w, s, each in zip(weights, scores, values, strict=True)).half()


def wrong_drops_the_newest_token(q, k, v, length):
    """This looks like a bug"""
    return right_library(q, k, v, length - 1)


def wrong_reads_one_too_many(q, k, v, length):
    return right_library(q, k, v, length + 1)
