"""transformers' BERT base with random weights, in training. It has the approximate GELU, and no dropout."""

import torch
from transformers import BertConfig, BertForSequenceClassification


def load() -> BertForSequenceClassification:
    config = BertConfig(hidden_act="gelu_new", hidden_dropout_prob=0.0, attention_probs_dropout_prob=0.0)
    return BertForSequenceClassification(config).train()


def inputs(model: BertForSequenceClassification, batch: int, tokens: int) -> dict[str, torch.Tensor]:
    return {"input_ids": torch.randint(model.config.vocab_size, (batch, tokens)), "labels": torch.randint(2, (batch,))}
