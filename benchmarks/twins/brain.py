"""The SpikingBrain block and its parts."""

import math

import torch
from torch import Tensor, nn

from .builder import Builder, twin_of
from .nnw import Record
from .rules import normalize


@twin_of("SpikeConv")
class SpikeConv(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.conv, self.levels, self.spike = build(record.conv), build(record.levels), build.spike

    def forward(self, x: Tensor) -> Tensor:
        return self.spike(self.conv(x), self.levels())


@twin_of("GateLineAttention")
class GateLineAttention(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.qkv, self.gate, self.fire = build(record.qkv), build(record.gate), SpikeConv(record, build)
        self.key_size = record.key_size
        self.memory = build.state(record.rows * record.heads, self.key_size, self.key_size).flatten(0, 1)

    def forward(self, x: Tensor) -> Tensor:
        query, key, value = self.qkv(x).view(-1, 3, 1, self.key_size).unbind(1)
        gate = self.gate(x).view_as(query)
        # Reading the old memory keeps the large new one out of the backward pass.
        read = torch.baddbmm((query * key).sum(2, keepdim=True) * value, query * gate, self.memory)
        self.memory = (self.memory * gate.detach().mT).addcmul_(key.detach().mT, value.detach())
        return self.fire(read.view(len(x), -1))


@twin_of("Graphons")
class Graphons(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.mixture, self.keys = build.chain(record.mixture), build.chain(record.keys[:-1])
        self.queries, self.top = build(record.queries), build.top
        self.units, self.experts = math.isqrt(record.size), record.mixture[-1].size

    def _factors(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor]:
        keys = self.keys(x).view(len(x), self.units, -1)
        return self.mixture(x), self.queries().view(self.experts, self.units, -1), keys

    def _scores(self, mixture: Tensor, queries: Tensor, keys: Tensor) -> Tensor:
        graphs = torch.bmm(queries.flatten(0, 1).expand(len(keys), -1, -1), keys.mT).sigmoid_()
        return torch.bmm(mixture[:, None], graphs.view(len(keys), self.experts, -1)).flatten(1)

    def forward(self, x: Tensor) -> Tensor:
        return self._scores(*self._factors(x))

    def best(self, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each row's `count` largest scores and their columns. Only those are computed again, with a gradient."""
        mixture, queries, keys = self._factors(x)
        scores = self._scores(mixture.detach(), queries.detach(), keys.detach()).view(len(x), self.units, -1)
        columns = self.top(scores, count)
        if not torch.is_grad_enabled():
            return scores.gather(2, columns), columns
        graphs = torch.einsum("eum,nukm->neuk", queries, _rows(keys, columns)).sigmoid()
        return torch.einsum("ne,neuk->nuk", mixture, graphs), columns


def _rows(table: Tensor, index: Tensor) -> Tensor:
    """table[n, index[n, u, k]] as [streams, units, count, width]."""
    flat = index + table.shape[1] * torch.arange(len(table), device=table.device)[:, None, None]
    return table.flatten(0, 1).index_select(0, flat.flatten()).view(*index.shape, -1)


@twin_of("SparseSoftMax")
class SparseSoftMax(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.columns, self.count, self.top = record.columns, record.size // record.rows, build.top

    def choose(self, x: Tensor) -> tuple[Tensor, Tensor]:
        rows = x.reshape(-1, self.columns)
        columns = self.top(rows, self.count)
        return rows.gather(1, columns).softmax(1), columns

    def forward(self, x: Tensor) -> Tensor:
        return self.choose(x)[0].view(len(x), -1)


@twin_of("SparseAttention")
class SparseAttention(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.value, self.graphs, self.fire = build(record.value), build(record.graphs), SpikeConv(record, build)
        self.count = record.scores.size // record.scores.rows

    def forward(self, x: Tensor) -> Tensor:
        scores, columns = self.graphs.best(x, self.count)
        values = _rows(self.value(x).view(len(x), self.graphs.units, -1), columns)
        return self.fire((scores.softmax(2)[..., None] * values).sum(2).flatten(1))


@twin_of("MoEConv")
class MoEConv(nn.Module):
    """One product with all experts, the unchosen at weight 0: static shapes, and no matrix mixed for each row."""

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.router, self.chooser = build.chain(record.router[:-1]), build(record.router[-1])
        self.experts, self.activate = build(record.experts), build.activation(record)

    def forward(self, x: Tensor) -> Tensor:
        weights, chosen = self.chooser.choose(self.router(x))
        shares = weights.new_zeros(len(weights), self.chooser.columns).scatter(1, chosen, weights)
        spread = (shares[:, :, None] * x.reshape(len(shares), 1, -1)).flatten(1)
        return self.activate((spread @ self.experts().view(spread.shape[1], -1)).view(len(x), -1))


@twin_of("SpikingBrain")
class SpikingBrain(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.time, self.spatial = build(record.time), build.chain(record.spatial)
        self.feed_forward, self.width = build.chain(record.feed_forward), record.time.value.window

    def forward(self, x: Tensor) -> Tensor:
        attended = normalize(self.spatial(x) + self.time(x) + x, self.width)
        return normalize(attended + self.feed_forward(attended), self.width)
