"""The classic classes, from the formulas of the original's kernels."""

import math
from collections.abc import Callable

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .builder import Builder, twin_of
from .nnw import Record, Trained
from .rules import NONE, normalize

TANH, SIGMOID, LRELU, GELU = 0, 1, 2, 4


class Map(nn.Module):
    """[outputs][inputs + 1] weights, bias last, from `start` on in a buffer that may be longer."""

    def __init__(
        self, weights: Trained, build: Builder, inputs: int, outputs: int, activation: int = NONE, start: int = 0
    ) -> None:
        super().__init__()
        used = slice(start, start + outputs * (inputs + 1))
        self.weight = build.parameter(weights, lambda flat: flat[used].reshape(outputs, -1)[:, :-1])
        self.bias = build.parameter(weights, lambda flat: flat[used].reshape(outputs, -1)[:, -1])
        self.activate = build.activation_by_id(activation)

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(F.linear(x, self.weight, self.bias))


class Maps(nn.Module):
    """[groups][rows][inputs] through each group's own weights, whose last `extra` columns do not meet the input."""

    def __init__(
        self, weights: Trained, build: Builder, groups: int, outputs: int, extra: int, activation: int
    ) -> None:
        super().__init__()
        self.weight = build.parameter(weights, lambda flat: flat.reshape(groups, outputs, -1).mT[:, :-extra])
        self.bias = build.parameter(weights, lambda flat: flat.reshape(groups, outputs, -1).mT[:, -1:])
        if extra > 1:
            self.timed = build.parameter(weights, lambda flat: flat.reshape(groups, outputs, -1).mT[:, -2:-1])
        self.activate = build.activation_by_id(activation)

    def forward(self, x: Tensor, time: float | None = None) -> Tensor:
        bias = self.bias if time is None else self.bias.add(self.timed, alpha=time)
        return self.activate(torch.baddbmm(bias, x, self.weight))


@twin_of("Concatenate")
class Concatenate(nn.Module):
    reads_second = True

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.second_size = record.second_size
        inputs = build.before[record.path].size + self.second_size
        self.map = Map(record.matrix, build, inputs, record.size, record.activation)

    def forward(self, x: Tensor, second: Tensor) -> Tensor:
        return self.map(torch.cat([x, second[:, : self.second_size]], 1))


@twin_of("MultiModel")
class MultiModel(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.models = record.models
        self.maps = Maps(record.weights, build, self.models, record.size // self.models, 1, record.activation)

    def forward(self, x: Tensor) -> Tensor:
        return self.maps(x.view(len(x), self.models, -1).transpose(0, 1)).transpose(0, 1).flatten(1)


@twin_of("Embedding")
class Embedding(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.widths, self.out = list(record.widths), record.window_out
        starts = np.cumsum([0, *self.widths]) + np.arange(len(self.widths) + 1)
        self.maps = nn.ModuleList(
            Map(record.matrices, build, width, self.out, start=start * self.out)
            for width, start in zip(self.widths, starts, strict=False)
        )
        self.stack = build.state(record.size)

    def forward(self, x: Tensor) -> Tensor:
        rows = torch.stack([each(part) for each, part in zip(self.maps, x.split(self.widths, 1), strict=True)], 1)
        newest = F.layer_norm(rows, [self.out], eps=1e-30).flatten(1)
        y = torch.cat([newest, self.stack[:, : -newest.shape[1]]], 1)
        self.stack = y.detach()
        return y


@twin_of("FixedPositions")
class FixedPositions(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.codes = build.tensor(record.codes.read())

    def forward(self, x: Tensor) -> Tensor:
        return x + self.codes


@twin_of("LSTM")
class LSTM(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.cells = record.size // record.variables
        self.map = Map(record.matrix, build, self.cells + record.inputs, 4 * self.cells)
        self.output, self.memory = (build.state(record.variables, self.cells) for _ in range(2))
        self.sigmoid, self.tanh = build.activation_by_id(SIGMOID), build.activation_by_id(TANH)

    def forward(self, x: Tensor) -> Tensor:
        sums = self.map(torch.cat([self.output, x.view(*self.output.shape[:2], -1)], 2))
        gates, content = sums.split([3 * self.cells, self.cells], 2)
        forget, admit, show = self.sigmoid(gates).chunk(3, 2)
        memory = torch.addcmul(forget * self.memory, admit, self.tanh(content))
        y = show * self.tanh(memory)
        self.output, self.memory = y.detach(), memory.detach()
        return y.flatten(1)


@twin_of("FQF", "SoftActorCritic")
class Quantiles(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.actions, self.draws = record.size, build.noise and record.kind == "SoftActorCritic"
        self.fraction = build.chain([build.before[record.path], record.fraction], start=1)
        self.embedding = build.chain([record.cosine, record.cosine_embedding], start=1)
        self.quantiles = build.chain([record.quantile0, record.quantile1, record.quantile2], start=1)
        self.frequencies = build.tensor(np.pi * np.arange(record.fraction.size // record.size))
        self.activate = build.activation(record)

    def forward(self, x: Tensor) -> Tensor:
        shares = self.fraction(x).view(len(x), self.actions, -1).softmax(2)
        cosines = torch.cos(shares.cumsum(2).sub(shares, alpha=0.5) * self.frequencies)
        quantiles = self.quantiles(x * self.embedding(cosines.flatten(1))).view_as(shares)
        if self.draws and self.training:
            drawn = torch.multinomial(shares.detach().flatten(0, 1), 1).view(len(x), -1, 1)
            return self.activate(quantiles.gather(2, drawn).flatten(1))
        return self.activate((shares * quantiles).sum(2))


def _heads(x: Tensor, rows: int, parts: int, key_size: int) -> tuple[Tensor, ...]:
    """[streams][rows][parts][heads][key] as `parts` tensors of [streams][heads][rows][key]."""
    return x.view(len(x), rows, parts, -1, key_size).permute(2, 0, 3, 1, 4).unbind()


@twin_of("MLMH", "MLMHSparse")
class Blocks(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.units, self.window, self.key_size, self.build = record.units, record.window, record.key_size, build
        self.attend: Callable[[Tensor, Tensor, Tensor], Tensor] = self._dense
        if record.kind == "MLMHSparse":
            self.kept = int(max(np.float32(self.units) * np.float32(record.sparse), min(self.units, 3)))
            self.attend = self._sparse
        window, width, sets = self.window, record.heads * self.key_size, record.fields
        self.blocks = nn.ModuleList(
            nn.ModuleList(
                [
                    Map(sets[f"qkv.{block}"], build, window, 3 * width),
                    Map(sets[f"ff.{3 * block}"], build, width, window),
                    Map(sets[f"ff.{3 * block + 1}"], build, window, 4 * window, GELU),
                    Map(sets[f"ff.{3 * block + 2}"], build, 4 * window, window, record.activation),
                ]
            )
            for block in range(record.blocks)
        )

    def _dense(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        terms = ((q / math.sqrt(self.key_size)) @ k.mT).exp_()
        return (terms @ v) / terms.sum(3, keepdim=True).clamp(min=1)

    def _sparse(self, q: Tensor, k: Tensor, v: Tensor) -> Tensor:
        scores = q @ k.mT
        top = scores.amax(3, keepdim=True)
        scaled = scores / (top.where(top != 0, 1) * math.sqrt(self.key_size))
        if self.kept < self.units:
            if self.build.reference:
                self.build.top(scores, self.kept)  # notes how near a tie it came
            dropped = scores.detach().kthvalue(self.units - self.kept, 3, keepdim=True).values
            scaled = scaled.masked_fill((scores <= dropped) & (scores < top), -math.inf)
        return scaled.softmax(3) @ v

    def forward(self, x: Tensor) -> Tensor:
        x = x.view(len(x), self.units, self.window)
        for block in self.blocks:
            qkv, join, widen, narrow = block.children()
            attended = self.attend(*_heads(qkv(x), self.units, 3, self.key_size)).transpose(1, 2).flatten(2)
            x = normalize(x.lerp(join(attended), 0.5), self.window)
            x = normalize(x.lerp(narrow(widen(x)), 0.5), self.window)
        return x.flatten(1)


@twin_of("MH2", "ClassicCross")
class TwoSources(nn.Module):
    reads_second = True

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.units, self.window, self.key_size = record.units, record.window, record.key_size
        self.crosses = record.kind == "ClassicCross"
        self.keys = record.second_units if self.crosses else record.window
        self.query, self.key_value, self.join = build(record.query), build(record.key_value), build(record.w0)
        self.feed_forward = build.chain([record.ff0, record.ff1])

    def forward(self, x: Tensor, second: Tensor) -> Tensor:
        source = second if self.crosses else x.view(len(x), self.units, -1).mT.flatten(1)
        (q,) = _heads(self.query(x), self.units, 1, self.key_size)
        k, v = _heads(self.key_value(source), self.keys, 2, self.key_size)
        attended = F.scaled_dot_product_attention(q, k, v)
        x = normalize(x.lerp(self.join(attended.transpose(1, 2).flatten(1)), 0.5), self.window)
        return normalize(x.lerp(self.feed_forward(x), 0.5), self.window)


@twin_of("NODE")
class ODE(nn.Module):
    TIMES = (0, 1 / 5, 3 / 10, 4 / 5, 8 / 9, 1)
    TABLEAU = (
        (1 / 5,),
        (3 / 40, 9 / 40),
        (1, -56 / 15, 32 / 9),
        (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729),
        (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656),
        (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84),
    )

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.shape = (record.variables, record.dimension)
        self.first, self.second = (
            Maps(record.fields[f"maps.{index}"], build, *self.shape, 2, activation)
            for index, activation in enumerate((LRELU, NONE))
        )

    def forward(self, x: Tensor) -> Tensor:
        start = state = x.view(-1, *self.shape).transpose(0, 1).contiguous()
        slopes = []
        for time, row in zip(self.TIMES, self.TABLEAU, strict=True):
            slopes.append(self.second(self.first(state, time), time))
            state = start
            for slope, weight in zip(slopes, row, strict=True):
                state = state.add(slope, alpha=weight) if weight else state
        return normalize(state + start, self.shape[1]).transpose(0, 1).reshape(x.shape)


@twin_of("Conformer")
class Conformer(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.shape = (record.count, record.variables, 3, record.heads, record.dimension)
        self.qkv, self.join = build(record.qkv), build(record.w0)
        self.odes = build.chain([record.node0, record.node1, record.node2])
        self.feed_forward = build.chain([record.ff0, record.ff1])

    def forward(self, x: Tensor) -> Tensor:
        steps, width = self.shape[0], self.shape[-1]
        q, k, v = self.qkv(x).view(len(x), *self.shape).permute(3, 0, 2, 4, 1, 5)
        dq, dk = (torch.gradient(each, dim=3)[0] if steps > 1 else torch.ones_like(each) for each in (q, k))
        scores = (torch.cat([q, dq], 4) / math.sqrt(width)) @ torch.cat([dk, k], 4).mT
        attended = (scores.clamp(max=30).softmax(4) @ v).permute(0, 3, 1, 2, 4).flatten(1)
        x = normalize(x + self.join(attended), width)
        x = normalize(x + self.odes(x), width)
        return normalize(x + self.feed_forward(x), width)
