"""The output layer in training, where a large vocabulary makes it most of the work."""

from typing import Any

import torch
from torch import Tensor
from torch.nn.functional import linear

_DRAWS_PER_TOKEN = 4


def output_logits(features: Tensor, weight: Tensor, bias: Tensor, known: Tensor | None, thin: bool) -> Tensor:
    """Returns logits [token, vocabulary] for features [token, features], reusing `known` ones.

    With `thin`, the backward pass skips most of the words whose gradient is slight, and weighs up the
    others to match. The loss stays exact, and the gradient is right on average.
    """
    if known is None:
        if not thin:
            return linear(features, weight, bias)
        known = linear(features.detach(), weight.detach(), bias.detach())
    logits: Tensor = _KnownLogits.apply(features.to(known.dtype), weight.to(known.dtype), bias, known, thin)
    return logits


class _KnownLogits(torch.autograd.Function):
    @staticmethod
    def forward(ctx: Any, features: Tensor, weight: Tensor, _: Tensor, known: Tensor, thin: bool) -> Tensor:
        ctx.save_for_backward(features, weight)
        ctx.thin = thin
        return known

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor | None, ...]:
        (gradient,), (features, weight) = gradients, ctx.saved_tensors  # [token, vocabulary]
        if ctx.thin:
            mass = gradient.abs().sum(0)
            chance = (mass * (_DRAWS_PER_TOKEN * len(gradient) / mass.sum())).clamp_(max=1)
            words = (torch.rand_like(chance) < chance).nonzero().squeeze(1)
            kept = gradient.index_select(1, words).div_(chance[words])
            to_features = kept @ weight.index_select(0, words)
            to_weight = torch.zeros_like(weight).index_copy_(0, words, kept.T @ features)
        else:
            to_features, to_weight = gradient @ weight, gradient.T @ features
        return to_features, to_weight, gradient.sum(0, dtype=torch.float32), None, None
