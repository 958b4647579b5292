"""The encoders' input stack, RevIN and the VAE layer."""

import math
from typing import Any, cast

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .builder import Builder, twin_of
from .core import Norm, norm
from .nnw import Record
from .rules import normalize


@twin_of("ConcatDiff")
class ConcatDiff(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.variables, self.lag = record.variables, record.lag

    def forward(self, x: Tensor) -> Tensor:
        rows = x.reshape(len(x), -1, self.variables)
        changes = F.pad(rows[:, : -self.lag] - rows[:, self.lag :], (0, 0, 0, self.lag))
        return normalize(torch.cat([rows, changes], 2), self.variables).flatten(1)


class _NormedProjection(nn.Module):
    reads_second = True

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.projection, self.norm = build(record.projection), norm(record.norm, build, always_adapts=True)
        self.units = self.projection.units


@twin_of("PositionEncoder")
class PositionEncoder(_NormedProjection):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__(record, build)
        self.periods = build.tensor(record.periods.read()).float()
        frequencies = record.size // (2 * self.units * len(self.periods))
        self.octaves = build.tensor([[2 ** (q + 1)] for q in range(frequencies)]).float()

    def forward(self, x: Tensor, times: Tensor) -> Tensor:
        # Always float32, in this order: trained weights have seen these rounded phases.
        phases = (times[:, : self.units, None, None].detach().float() / self.periods * math.pi * self.octaves).to(x)
        return self.norm(self.projection(x)) + torch.stack([phases.sin(), phases.cos()], 4).flatten(1)


@twin_of("Mamba4Cast")
class Mamba4Cast(_NormedProjection):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__(record, build)
        self.timed = build(record.timed)

    def forward(self, x: Tensor, times: Tensor) -> Tensor:
        parts = self.norm(self.projection(x)), self.timed(x, times)
        return torch.cat([part.unflatten(1, (self.units, -1)) for part in parts], 2).flatten(1)


@twin_of("RevIN")
class RevIN(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.source = cast(Norm, build.modules[f"{record.source}.0"])
        self.rows = torch.arange(record.size, device=build.device) % self.source.mean.numel()

    def forward(self, x: Tensor) -> Tensor:
        source = self.source
        mean, variance, gamma, beta = (
            column.index_select(1, self.rows) for column in (source.mean, source.variance, source.gamma, source.beta)
        )
        return torch.addcmul(mean, x - beta, variance.sqrt() / gamma.clamp(min=0.001))


class _PullToPrior(torch.autograd.Function):
    """Passes means and log-variances on, and adds kappa times their KL divergence's downhill gradient."""

    @staticmethod
    def forward(ctx: Any, x: Tensor, kappa: float) -> Tensor:
        ctx.save_for_backward(x)
        ctx.kappa = kappa
        return x.clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        mean, log_variance = ctx.saved_tensors[0].chunk(2, 1)
        return gradient - ctx.kappa * torch.cat([mean, log_variance.expm1() / 2], 1), None


@twin_of("VAE")
class VAE(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.kappa, self.noise = record.kappa, build.noise

    def forward(self, x: Tensor) -> Tensor:
        mean, log_variance = _PullToPrior.apply(x, self.kappa).chunk(2, 1)
        if self.noise and self.training:
            return torch.addcmul(mean, (log_variance / 2).exp(), torch.randn_like(mean))
        return mean
