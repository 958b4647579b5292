"""Activations, spikes and the row norm, with the places where the library's backward pass is not the derivative.

Gradients point downhill, as in the library: call `y.backward(target - y)` and let the optimizer maximize.
"""

from collections.abc import Callable
from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor

LIMIT = 0.01
NONE = -1

ACTIVATIONS: dict[int, Callable[[Tensor], Tensor]] = {
    NONE: lambda x: x,
    0: torch.tanh,
    1: torch.sigmoid,
    2: F.leaky_relu,
    3: F.softplus,
    4: lambda x: x * torch.sigmoid(1.702 * x),
    5: lambda x: -F.softplus(x),
    6: F.elu,
}

_SLOPES: dict[int, Callable[[Tensor, Tensor], Tensor]] = {
    NONE: lambda g, y: g,
    0: lambda g, y: g.clamp(-1 - y, 1 - y) * (1 - y * y),
    1: lambda g, y: g.clamp(-y, 1 - y) * y * (1 - y),
    2: lambda g, y: torch.where(y < 0, 0.01 * g, g),
    3: lambda g, y: -g * torch.expm1(-y),
    4: lambda g, y: torch.where(y < 0.9, g * torch.sigmoid(5 * y), g),
    5: lambda g, y: g * torch.expm1(y),
    6: lambda g, y: torch.where(y < 0, g * (y + 1), g),
}


class ClippedActivation(torch.autograd.Function):
    """An activation with the library's backward rule: limits, GELU's stand-in, and the clip."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, activation: int) -> Tensor:
        y = ACTIVATIONS[activation](x).clone()
        ctx.save_for_backward(y)
        ctx.activation = activation
        return y

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        return _SLOPES[ctx.activation](gradient, *ctx.saved_tensors).clamp(-LIMIT, LIMIT), None


class Spike(torch.autograd.Function):
    """sign(h) where |h| reaches the level, else 0. Its surrogate slope is 1 / (1 + 4 (|h| - level)^2)."""

    @staticmethod
    def forward(ctx: Any, h: Tensor, level: Tensor) -> Tensor:
        sign, excess = h.sign(), h.abs().sub_(level)
        ctx.save_for_backward(sign, excess)
        return excess.clone().ge_(0).mul_(sign)

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, Tensor]:
        sign, excess = ctx.saved_tensors
        through = gradient / torch.addcmul(excess.new_ones(()), excess, excess, value=4)
        return through, (sign * through).neg_()


def normalize(x: Tensor, width: int) -> Tensor:
    """Centres each row, and divides it by its variance (not the deviation) where that is above 1."""
    rows = x.reshape(-1, width)
    centred = rows - rows.mean(1, keepdim=True)
    variance = (centred * centred).sum(1, keepdim=True) / max(width - 1, 1)
    return (centred / variance.where(variance > 1, 1)).view(x.shape)
