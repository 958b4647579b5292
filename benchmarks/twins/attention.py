"""The attention of the actor and the critic."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .builder import Builder, twin_of
from .core import windows
from .nnw import Record
from .rules import normalize


@twin_of("MHConv")
class MHConv(nn.Module):
    """Gathers its small groups into one matrix. Each output is the running sum over its head, as in the original."""

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        variables, window, filters = record.variables, record.window, record.window_out
        units = record.size // (variables * filters)
        self.geometry = variables, units, window, record.step
        before = build.before.get(record.path)
        inputs = before.size // variables if before else units * window
        reads, writes = -(-window // record.heads), -(-filters // record.heads)
        zero = record.filters.values.size  # the index of the 0 that `forward` appends to the weights

        head = np.arange(filters) // writes
        rows = np.arange(variables * filters).reshape(variables, 1, filters) * (reads + 1)
        tap = np.arange(window)[:, None] - head * reads
        weight_index = np.where((tap >= 0) & (tap < reads), rows + tap, zero)
        seen = np.minimum(reads, np.minimum(window, inputs - record.step * np.arange(units))[:, None] - head * reads)
        # A head that reads 3, 7, 11... inputs takes another row's first weight as its bias.
        bias_index = rows + np.where(seen % 4 == 3, head * writes * (reads + 1), reads)
        bias_index = np.where(seen < 0, zero, np.minimum(bias_index, zero))

        self.weight_index = torch.tensor(weight_index, device=build.device)
        self.bias_index = torch.tensor(bias_index, device=build.device)
        self.running_sum = build.tensor(np.triu(np.equal.outer(head, head)))
        self.weight = build.parameter(record.filters, lambda flat: flat)
        self.activate = build.activation(record)

    def forward(self, x: Tensor) -> Tensor:
        flat = F.pad(self.weight, (0, 1))
        z = windows(x, *self.geometry) @ flat[self.weight_index] + flat[self.bias_index]
        return self.activate((z @ self.running_sum).flatten(1))


@twin_of("MHFeedForward")
class MHFeedForward(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.branch, self.width = build.chain([record.expand, record.contract]), record.expand.window

    def forward(self, x: Tensor) -> Tensor:
        return normalize(x + self.branch(x), self.width)


class _HeadPooling(nn.Module):
    def __init__(self, gate: list[Record], heads: int, key_size: int, build: Builder) -> None:
        super().__init__()
        self.gate, self.heads, self.key_size = build.chain(gate), heads, key_size

    def forward(self, x: Tensor) -> Tensor:
        shares = self.gate(x).view(-1, 1, self.heads)
        return torch.bmm(shares, x.reshape(-1, self.heads, self.key_size)).view(len(x), -1)


@twin_of("AttentionPooling")
def attention_pooling(record: Record, build: Builder) -> nn.Module:
    return _HeadPooling(record.gate, record.heads, record.window, build)


@twin_of("SelfAttention", "CrossAttention")
class RelativeAttention(nn.Module):
    reads_second = True

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.width, self.heads, self.key_size = record.window, record.heads, record.key_size
        self.query, self.key, self.value = build(record.query), build(record.key), build(record.value)
        self.key_bias, self.value_bias = build.chain(record.key_bias), build.chain(record.value_bias)
        self.content_bias = build.pair_sums(record.content_bias[0].weights)
        self.position_bias = build.pair_sums(record.position_bias[0].weights)
        cross = record.kind == "CrossAttention"
        self.projection = build(record.projection[1]) if cross else None
        self.pooling = (
            build(record.pooling[1]) if cross else _HeadPooling(record.pooling[1:], self.heads, self.key_size, build)
        )
        self.scale = build.chain(record.scale[-2:])

    def _by_head(self, x: Tensor) -> Tensor:
        return x.view(len(x), -1, self.heads, self.key_size).transpose(1, 2)

    def forward(self, x: Tensor, second: Tensor | None) -> Tensor:
        z = x if self.projection is None else self.projection(second)
        distance = torch.bmm(z.reshape(len(x), -1, self.width), x.reshape(len(x), -1, self.width).mT).flatten(1)
        mixed = self.value(z) + self.value_bias(distance)
        if z.shape[1] > self.width:  # a single key gets all the weight, whatever its score
            query = self.query(x)
            key, key_bias = self._by_head(self.key(z)), self._by_head(self.key_bias(distance))
            scores = (
                self._by_head(query + self.content_bias) @ key.mT
                + self._by_head(query + self.position_bias) @ key_bias.mT
                + (key * key_bias).sum(3).unsqueeze(2)
            )
            mixed = ((scores * self.key_size**-0.5).softmax(3) @ self._by_head(mixed)).transpose(1, 2).flatten(1)
        else:
            mixed = mixed.repeat(1, x.shape[1] // self.width)
        return normalize(x + self.scale(self.pooling(mixed)), self.width)


@twin_of("DMHAttention", "CrossDMHAttention")
def attention_chain(record: Record, build: Builder) -> nn.Module:
    return build.chain(record.chain)
