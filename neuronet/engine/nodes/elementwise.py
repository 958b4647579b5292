"""Activations, sums, noise and other steps that go element by element."""

from collections.abc import Sequence

import numpy as np

from ...description import NONE
from ..buffers import CBufferFloat, constant, tiles
from ..graph import Graph, Node, Sweep, Tensor, summing
from ..operations import Operation

UNCLIPPED = -2  # in place of an activation: a gradient passes as it is


class Activation(Node):
    """A layer's output. Backward it applies the library's D, which clips even where there is no activation."""

    def __init__(self, x: Tensor, activation: int, applied: bool) -> None:
        self.applied = applied or activation in (NONE, UNCLIPPED)
        super().__init__([x], [x.like(value=x.value if self.applied else None)])
        self.activation = activation
        self.published: CBufferFloat | None = None  # a top-level layer's Gradient

    def forward(self, sweep: Sweep) -> None:
        (x,), (y,) = self.inputs, self.outputs
        if not self.applied:
            sweep.add(summing(sweep.graph.tiling, [(x.value, 1)], y.value, y.total, self.activation))

    def backward(self, sweep: Sweep) -> None:
        (x,), (y,) = self.inputs, self.outputs
        plain = self.activation in (NONE, UNCLIPPED)
        dx = self.published or CBufferFloat(x.total)
        arguments = {"terms": sweep.terms(y), "y": None if plain else y.value, "activation": self.activation}
        work = y.total * (0.1 if plain else 0.25)
        sweep.add(Operation("DeActivation", sweep.graph.vectors(y.total), work, dx=dx, size=y.total, **arguments))
        sweep.give(x, dx)


def activate(x: Tensor, activation: int, applied: bool = False) -> Tensor:
    """`applied` says that the step which made x has done the forward half already."""
    node = Activation(x, activation, applied)
    x.graph.add(node)
    return node.outputs[0]


def add(*tensors: Tensor, weights: Sequence[float] = (1, 1, 1)) -> Tensor:
    """The sum of up to three tensors."""
    y = tensors[0].like()
    terms = [(tensor.expect(y.size).value, weight) for tensor, weight in zip(tensors, weights, strict=False)]
    assert len(terms) == len(tensors)

    def backward(sweep: Sweep) -> None:
        for tensor, weight in zip(tensors, weights, strict=False):
            sweep.give(tensor, sweep.gradient(y), weight)

    return y.made_by(tensors, [summing(y.graph.tiling, terms, y.value, y.total)], backward)


def multiplying(graph: Graph, left: CBufferFloat, right: CBufferFloat, y: CBufferFloat, size: int) -> Operation:
    return Operation("ElementMult", graph.vectors(size), size * 0.1, left=left, right=right, y=y, size=size)


def multiply(left: Tensor, right: Tensor) -> Tensor:
    y = left.expect(right.size).like()

    def backward(sweep: Sweep) -> None:
        for tensor, other in ((left, right), (right, left)):
            sweep.add(multiplying(y.graph, sweep.gradient(y), other.value, sweep.new_gradient(tensor), y.total))

    return y.made_by([left, right], [multiplying(y.graph, left.value, right.value, y.value, y.total)], backward)


def gaussian(graph: Graph, size: int) -> Tensor:
    y = Tensor(graph, size)
    return y.made_by(
        [], [Operation("Gaussian", graph.vectors(y.total), y.total, y=y.value, size=y.total, dice=graph.dice())]
    )


def random_mask(graph: Graph, size: int, count: int, chosen: float = 1, others: float = 0) -> Tensor:
    """`chosen` in `count` places of each stream. Without noise they are the first ones."""
    if not graph.noisy:
        return Tensor(graph, size, constant(np.tile(np.where(np.arange(size) < count, chosen, others), graph.streams)))
    y = Tensor(graph, size)
    arguments = {"size": size, "count": count, "chosen": chosen, "others": others, "dice": graph.dice()}
    items = graph.streams * tiles(size, graph.tiling.lanes)
    return y.made_by([], [Operation("RandomMask", items, y.total * 6, y=y.value, **arguments)])


def vae(x: Tensor, noise: Tensor | None, divergence_weight: float) -> Tensor:
    """A sample from means and log-variances. Backward adds the gradient of their divergence from N(0, 1)."""
    y = x.like(x.size // 2)
    items, common = x.streams * x.graph.vectors(y.size), {"x": x.value, "noise": noise and noise.value, "size": y.size}

    def backward(sweep: Sweep) -> None:
        gradients = {"dy": sweep.gradient(y), "dx": sweep.new_gradient(x)}
        sweep.add(Operation("VAEGrad", items, 20 * items, divergence_weight=divergence_weight, **gradients, **common))

    return y.made_by([x], [Operation("VAE", items, 10 * items, y=y.value, **common)], backward)


def time_code(times: Tensor, periods: Sequence[float], octaves: int) -> Tensor:
    """[octaves][periods][sine, cosine] for each time."""
    width = 2 * octaves * len(periods)
    y = times.like(times.size * width)
    columns = {
        "periods": constant(np.tile(np.repeat(periods, 2), octaves)),
        "octaves": constant(np.repeat(2.0 ** np.arange(1, octaves + 1), 2 * len(periods))),
    }
    items = times.total * y.graph.vectors(width)
    return y.made_by(
        [], [Operation("TimeCode", items, y.total * 3, times=times.value, y=y.value, width=width, **columns)]
    )
