"""The spiking neuron, and the blocks and the head of SEWResNet and S3CENet."""

from typing import Any

import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .builder import Builder, Chain, twin_of
from .core import fit
from .nnw import Record
from .rules import normalize


@twin_of("Neuron")
class Neuron(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.levels, self.gates, self.spike = build(record.levels), build(record.gates), build.spike
        self.membrane = build.state(record.size)

    def forward(self, x: Tensor) -> Tensor:
        level = self.levels()
        charged = torch.lerp(self.membrane, fit(x, level.shape[1]), self.gates())
        y = self.spike(charged, level)
        self.membrane = torch.addcmul(charged.detach(), y.detach(), level.detach(), value=-1)
        return y


@twin_of("Bottleneck", "Residual")
def bottleneck(record: Record, build: Builder) -> nn.Module:
    return build.chain(record.chain).append(Neuron(record, build))


@twin_of("ResNeXtBlock", "SSAMBlock")
class ResNeXtBlock(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        along, across = [record.along], [record.turn, record.across, record.turn_back]
        if record.kind == "SSAMBlock":
            along.append(record.along_attention)
            across.insert(2, record.across_attention)
        self.along, self.across, self.residual = build.chain(along), build.chain(across), build(record.residual)
        self.fire = Chain([build(record.total[1]), Neuron(record, build)])

    def forward(self, x: Tensor) -> Tensor:
        return self.fire(self.along(x) + self.across(x) + self.residual(x))


@twin_of("SSAM")
class SSAM(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.shape, self.width = (record.units, 3, record.heads, record.key_size), record.size // record.units
        self.qkv, self.diagonal, self.projection = build(record.qkv), build(record.diagonal), build(record.projection)
        # Row 0 is the newest bar, so the past is the upper triangle.
        self.mask = build.tensor(torch.full((record.units,) * 2, -torch.inf if record.masked else 0.0).tril(-1).numpy())
        self.fire = Chain([build(record.norm), Neuron(record, build)])

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).view(len(x), *self.shape).permute(2, 0, 3, 1, 4)
        bias = self.mask + self.diagonal()[0].diag_embed()
        mixed = F.scaled_dot_product_attention(query, key, value, bias, scale=1.0)
        return self.fire(normalize(x + self.projection(mixed.transpose(1, 2).flatten(1)), self.width))


class _FirstView(torch.autograd.Function):
    """Gives view 0 of [streams, views, size]. Every view gets its gradient, and a pull toward it."""

    @staticmethod
    def forward(ctx: Any, views: Tensor, consistency: float) -> Tensor:
        ctx.save_for_backward(views)
        ctx.consistency = consistency
        return views[:, 0].clone()

    @staticmethod
    def backward(ctx: Any, gradient: Tensor) -> tuple[Tensor, None]:
        (views,) = ctx.saved_tensors
        return gradient[:, None] + ctx.consistency * (views[:, :1] - views), None


@twin_of("STFS")
class STFS(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.spatial, self.time = build(record.spatial), build(record.time)
        self.noise, self.consistency = build.noise, build.consistency

    def _half(self, length: int, like: Tensor) -> Tensor:
        order = (torch.randperm if self.noise else torch.arange)(length, device=like.device)
        return (order < length // 2).to(like)

    def forward(self, x: Tensor) -> Tensor:
        units, width = self.time.window, self.spatial.window
        rows, columns = torch.broadcast_tensors(self._half(units, x)[:, None], self._half(width, x))
        masks = torch.stack([torch.ones_like(rows), rows, 1 - rows, columns, 1 - columns])
        narrowed = self.spatial(x.reshape(len(x), 1, units, width) * masks).view(len(x), 5, units, -1)
        views = self.time(narrowed.mT.flatten(1)).view(len(x), 5, self.time.units, -1).mT.flatten(2)
        return _FirstView.apply(views, self.consistency)
