"""Dense layers, convolutions, the running norm, trainable tensors and the layers that only move data."""

import numpy as np
import torch
import torch.nn.functional as F
from torch import Tensor, nn

from .builder import Builder, twin_of
from .nnw import Record


def fit(x: Tensor, length: int) -> Tensor:
    """The last axis cut, or padded with zeros, to `length`."""
    return x if x.shape[-1] == length else F.pad(x, (0, length - x.shape[-1]))


def windows(x: Tensor, variables: int, units: int, window: int, step: int) -> Tensor:
    """[streams, variables, units, window]; what lies past a variable's end counts as 0."""
    rows = fit(x.reshape(len(x), variables, -1), (units - 1) * step + window)
    return rows.reshape(len(x), variables, units, window) if step == window else rows.unfold(2, window, step)


@twin_of("Base")
class Dense(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        weights = build.before[record.path].weights
        self.weight = build.parameter(weights, lambda flat: flat.reshape(record.size, -1)[:, :-1])
        self.bias = build.parameter(weights, lambda flat: flat.reshape(record.size, -1)[:, -1])
        self.activate = build.activation(record)

    def forward(self, x: Tensor) -> Tensor:
        return self.activate(F.linear(x, self.weight, self.bias))


@twin_of("Conv")
class Conv(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.variables, self.window, self.step = record.variables, record.window, record.step
        self.units = record.size // (record.variables * record.window_out)
        shape = (record.variables,) * (record.variables > 1) + (record.window_out, record.window + 1)
        self.weight = build.parameter(record.filters, lambda flat: flat.reshape(shape)[..., :-1])
        self.bias = build.parameter(record.filters, lambda flat: flat.reshape(shape)[..., -1])
        self.activate = build.activation(record)

    def forward(self, x: Tensor) -> Tensor:
        if self.variables == 1 and self.step == self.window:
            z = F.linear(fit(x, self.units * self.window).reshape(-1, self.window), self.weight, self.bias)
        else:
            rows = windows(x, self.variables, self.units, self.window, self.step)
            z = rows @ self.weight.mT + self.bias.unsqueeze(-2)
        return self.activate(z.reshape(len(x), -1))


@twin_of("MultiWindowsConv")
class GroupedLinear(nn.Module):
    """Groups of equal width are one batched product; otherwise each group is a batch of its own."""

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        widths, filters = record.widths, record.window_out
        self.variables, self.units = record.variables, record.size // (record.variables * len(widths) * filters)
        batches = [(len(widths), widths[0])] if len(set(widths)) == 1 else [(1, width) for width in widths]
        self.spans = [groups * width for groups, width in batches]
        self.weights, self.biases = nn.ParameterList(), nn.ParameterList()
        start = 0
        for groups, width in batches:
            part, shape = slice(start, start + groups * filters * (width + 1)), (groups, filters, width + 1)
            for target, rows in (self.weights, slice(width)), (self.biases, slice(width, None)):
                view = lambda flat, part=part, shape=shape, rows=rows: flat[part].reshape(shape).mT[:, rows]  # noqa: E731
                target.append(build.parameter(record.filters, view))
            start = part.stop
        self.activate = build.activation(record)

    def forward(self, x: Tensor) -> Tensor:
        width = sum(self.spans)
        rows = windows(x, self.variables, self.units, width, width).reshape(-1, width)
        parts = rows.split(self.spans, 1) if len(self.spans) > 1 else [rows]
        z = [
            torch.baddbmm(bias, part.unflatten(1, weight.shape[:2]).transpose(0, 1), weight)
            for part, weight, bias in zip(parts, self.weights, self.biases, strict=True)
        ]
        return self.activate((torch.cat(z) if len(z) > 1 else z[0]).transpose(0, 1).reshape(len(x), -1))


@twin_of("Proof")
class MaxPool(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.window, self.step, self.length = (
            record.window,
            record.step,
            (record.size - 1) * record.step + record.window,
        )

    def forward(self, x: Tensor) -> Tensor:
        return F.max_pool1d(F.pad(x, (0, self.length - x.shape[1]), value=-torch.inf), self.window, self.step)


class Norm(nn.Module):
    """Running statistics of each element, as they stand after a load: each sample has the weight 1 / length."""

    mean: Tensor
    variance: Tensor

    def __init__(self, record: Record, build: Builder, always_adapts: bool = False) -> None:
        super().__init__()
        self.share, self.always_adapts, self.reference = 1 / record.length, always_adapts, build.reference
        self.noisy = build.noise and record.kind == "NoisyNorm"
        self.gamma = build.parameter(record.table, lambda flat: flat[None, 0::2])
        self.beta = build.parameter(record.table, lambda flat: flat[None, 1::2])
        self.gamma.data[self.gamma == 0] = 1
        mean, variance = record.statistics.read().reshape(1, -1, 2).transpose(2, 0, 1)
        self.register_buffer("mean", build.tensor(mean))
        # A positive variance stays positive, which spares the peer a test in every step.
        self.register_buffer(
            "variance", build.tensor(variance if self.reference else np.where(variance > 0, variance, 1))
        )
        self.activate = build.activation(record)
        # Row k: how much each of the first k samples has moved the mean.
        age = np.subtract.outer(*[np.arange(build.streams)] * 2)
        moved = np.tril(self.share * (1 - self.share) ** np.abs(age))
        self.deviations, self.recency = build.tensor(np.eye(build.streams) - moved), build.tensor(moved[-1:])
        self.folded: tuple[Tensor, Tensor] | None = None

    def train(self, mode: bool = True) -> "Norm":
        self.folded = None
        if not mode and not self.always_adapts:
            scale = self.gamma.detach() * self._inverse_deviation()
            self.folded = self.beta.detach() - self.mean * scale, scale
        return super().train(mode)

    def _inverse_deviation(self) -> Tensor:
        return (self.variance.where(self.variance > 0, 1) if self.reference else self.variance).rsqrt()

    def _adapt(self, x: Tensor) -> None:
        if len(x) == 1:
            self.mean.lerp_(x, self.share)
            self.variance.lerp_((x - self.mean).square_(), self.share)
        else:
            offsets = x - self.mean
            self.mean.addmm_(self.recency, offsets)
            self.variance.addmm_(self.recency, (self.deviations @ offsets).square_(), beta=(1 - self.share) ** len(x))

    def forward(self, x: Tensor) -> Tensor:
        if self.folded is not None:
            return self.activate(torch.addcmul(self.folded[0], x, self.folded[1]))
        self._adapt(x.detach())
        z = (x - self.mean) * self._inverse_deviation()
        if self.noisy:
            part = 0.01 * torch.rand((), device=x.device)
            z = (1 - part).sqrt() * z + part.sqrt() * torch.randn_like(z).abs() * z.detach().sign()
        return self.activate(torch.addcmul(self.beta, z, self.gamma))


@twin_of("BatchNorm", "NoisyNorm")
def norm(record: Record, build: Builder, always_adapts: bool = False) -> nn.Module:
    return Norm(record, build, always_adapts) if record.length > 1 else nn.Identity()


@twin_of("Params")
class Params(nn.Module):
    """[1, size], or a row for each stream of `x`. Inference uses the stored value: the file's, until it has trained."""

    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.weight = build.pair_sums(record.one.weights)
        self.loaded, self.stored = self.weight.detach().clone(), build.tensor(record.output.read()[None])
        self.activate = build.activation(record)

    def train(self, mode: bool = True) -> "Params":
        if not mode and not torch.equal(self.weight, self.loaded):
            self.stored = self.activate(self.weight.detach())
        return super().train(mode)

    def forward(self, x: Tensor | None = None) -> Tensor:
        value = self.activate(self.weight) if self.training else self.stored
        return value if x is None else value.expand(len(x), -1)


@twin_of("Transpose", "TransposeRCD", "TransposeVRC")
class Transpose(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        if record.kind == "TransposeVRC":
            self.shape = (record.window, record.second.count, record.second.window, 1)
        else:
            self.shape = (1, record.count, record.window, record.size // (record.count * record.window))

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), *self.shape).transpose(2, 3).reshape(len(x), -1)


@twin_of("SoftMax")
class SoftMax(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.heads = max(record.heads, 1)

    def forward(self, x: Tensor) -> Tensor:
        return x.reshape(len(x), self.heads, -1).softmax(2).flatten(1)


@twin_of("Dropout")
def dropout(record: Record, build: Builder) -> nn.Module:
    return nn.Dropout(record.probability) if build.noise else nn.Identity()
