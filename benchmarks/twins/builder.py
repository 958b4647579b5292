"""Turns records into modules, and remembers where in the file each parameter came from."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, TypeVar

import numpy as np
import torch
from torch import Tensor, nn

from .nnw import Record, Trained
from .rules import ACTIVATIONS, ClippedActivation, Spike

View = Callable[[np.ndarray], np.ndarray]
Factory = TypeVar("Factory", bound=Callable[..., nn.Module])
_TWINS: dict[str, Callable[..., nn.Module]] = {}


def twin_of(*kinds: str) -> Callable[[Factory], Factory]:
    """Registers a module, made from `(record, builder)`, that maps [streams, inputs] to [streams, size]."""

    def register(factory: Factory) -> Factory:
        _TWINS.update(dict.fromkeys(kinds, factory))
        return factory

    return register


@dataclass
class Origin:
    """`view` picks a parameter out of the flat weights at `path`. If `summed`, it is the sum of that view's rows."""

    path: str
    view: View
    summed: bool

    def take(self, flat: np.ndarray) -> np.ndarray:
        part = self.view(flat.astype(np.float64))
        return part.sum(0, keepdims=True) if self.summed else part


class Chain(nn.ModuleList):
    """Modules in a row. Those with `reads_second` also get the second input."""

    reads_second = True

    def forward(self, x: Tensor, second: Tensor | None = None) -> Tensor:
        for module in self:
            x = module(x, second) if hasattr(module, "reads_second") else module(x)
        return x


@dataclass(eq=False)
class Builder:
    """A `reference` computes in float64 and follows the library's clips. Otherwise PyTorch's own derivatives serve."""

    streams: int
    reference: bool
    noise: bool
    device: str
    consistency: float
    origins: list[tuple[nn.Parameter, Origin]] = field(default_factory=list)
    modules: dict[str, nn.Module] = field(default_factory=dict)
    before: dict[str, Record] = field(default_factory=dict)
    # How near a reference has come to a threshold or a tie, where float32 may decide the other way.
    margin: float = np.inf

    def __call__(self, record: Record) -> Any:
        self.modules[record.path] = _TWINS[record.kind](record, self)
        return self.modules[record.path]

    def chain(self, records: Sequence[Record], start: int = 0) -> Chain:
        self.before.update((record.path, before) for before, record in zip(records, records[1:], strict=False))
        return Chain(self(record) for record in records[start:])

    def tensor(self, values: Any) -> Tensor:
        dtype = torch.float64 if self.reference else torch.float32
        return torch.tensor(np.ascontiguousarray(values), dtype=dtype, device=self.device)

    def state(self, *shape: int) -> Tensor:
        return self.tensor(np.zeros((self.streams, *shape)))

    def parameter(self, weights: Trained, view: View, summed: bool = False) -> nn.Parameter:
        origin = Origin(weights.path, view, summed)
        self.origins.append((nn.Parameter(self.tensor(origin.take(weights.values.read()))), origin))
        return self.origins[-1][0]

    def pair_sums(self, weights: Trained) -> nn.Parameter:
        """Weight plus bias of a dense layer whose input is 1. Both get the same gradient, so one parameter does."""
        return self.parameter(weights, lambda flat: flat.reshape(-1, 2).T, summed=True)

    def activation(self, record: Record) -> Callable[[Tensor], Tensor]:
        return self.activation_by_id(record.activation)

    def activation_by_id(self, activation: int) -> Callable[[Tensor], Tensor]:
        if self.reference:
            return lambda x: ClippedActivation.apply(x, activation)
        return ACTIVATIONS[activation]

    def spike(self, h: Tensor, level: Tensor) -> Tensor:
        if self.reference:
            self._note_gaps(h.abs() - level)
        if torch.is_grad_enabled():
            return Spike.apply(h, level)
        return h.abs().ge_(level).mul_(h.sign())

    def top(self, scores: Tensor, count: int) -> Tensor:
        """The columns of each row's largest scores. Only a reference promises that a tie goes to the lower column."""
        if not self.reference:
            return scores.detach().topk(count).indices
        ordered, columns = scores.detach().sort(descending=True, stable=True)
        self._note_gaps(10 * ordered[..., : count + 1].diff())  # scores carry less rounding than potentials
        return columns[..., :count]

    def _note_gaps(self, gaps: Tensor) -> None:
        self.margin = np.abs(gaps.detach()[gaps != 0].numpy()).min(initial=self.margin)
