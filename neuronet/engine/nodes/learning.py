"""Trainable tensors: their backward pass is the optimizer's update."""

from typing import Any, NamedTuple

from ...description import ADAM_MINI
from ..buffers import CBufferFloat
from ..clock import Counted
from ..graph import Graph, Sweep, Tensor, summing
from ..operations import Operation
from ..stored import Stored, TwinWeights, Weights
from ..tiling import Tiling
from ..views import contract, filled, view
from .elementwise import multiplying


class Learner:
    """The kernel's Learner: which weights move by which rule, counted by which layer."""

    def __init__(
        self, graph: Graph, layer: Counted, weights: CBufferFloat, plane: int, rule: int, decays: bool
    ) -> None:
        self._slot = graph.clock.learner_slot(layer, rule)
        self._arguments = (weights, plane, rule, decays, graph.clock.backward_buffer.at(self._slot))

    def arguments(self, sweep: Sweep) -> tuple[Any, ...] | None:
        if not sweep.learning:
            return None
        sweep.learners.append(self._slot)
        return self._arguments


class Learned(NamedTuple):
    tensor: Tensor
    rule: int
    input_squares: Tensor  # its "gradient" is what LS sums in its second moment


def learned(graph: Graph, layer: Counted, weights: Weights, decays: bool = False) -> Learned:
    """The weights, in the device's layout, as a tensor that all streams share."""
    tensor = Tensor(graph, weights.size, graph.use(weights), shared=True)
    learner = Learner(graph, layer, weights.buffer, weights.plane, weights.rule, decays)
    input_squares = tensor.like()

    def backward(sweep: Sweep) -> None:
        if sweep.learning:
            gradient = sweep.gradient(tensor)
            squares = sweep.gradient(input_squares) if sweep.reaches(input_squares) else None
            if weights.rule == ADAM_MINI:
                squares = _mean_squares(sweep, gradient, weights)
            arguments = {"gradient": gradient, "squares": squares, "learner": learner.arguments(sweep)}
            items = graph.vectors(weights.size)
            sweep.add(Operation("UpdateWeights", items, weights.size * 0.7, size=weights.size, **arguments))

    return Learned(tensor.made_by([], [], backward), weights.rule, input_squares)


def _mean_squares(sweep: Sweep, gradient: CBufferFloat, weights: Weights) -> CBufferFloat:
    """For each weight, the mean square of the gradient over all weights of its output."""
    groups, outputs, width = weights.shape
    sizes = {"g": groups, "k": width, "j": width, "f": outputs}
    squares, means = CBufferFloat(weights.size), CBufferFloat(weights.size)
    sweep.add(multiplying(sweep.graph, gradient, gradient, squares, weights.size))
    sweep.add(
        *contract(sweep.graph.tiling, view(means, "gkf", sizes), filled(1 / width), view(squares, "gjf", sizes), sizes)
    )
    return means


class Params:
    """The kernel's Params: a CParams as one trace sees it."""

    def __init__(self, graph: Graph, layer: Counted, value: Stored, weights: TwinWeights, activation: int) -> None:
        self.size = weights.shape[1]
        self.value = graph.use(value)
        self._weights, self._activation = weights, activation
        self._learner = Learner(graph, layer, graph.use(weights), weights.plane, weights.rule, decays=True)

    def arguments(self, sweep: Sweep) -> tuple[Any, ...]:
        return self.value, self._activation, self._weights.twin, self._learner.arguments(sweep)


def refreshing(tiling: Tiling, value: Stored, weights: TwinWeights, activation: int) -> Operation:
    """Computes a CParams' stored value from its weights."""
    twins = [(weights.buffer, 1.0), (weights.buffer.at(weights.twin or 0), 1.0)]
    return summing(tiling, twins, value.buffer, weights.shape[1], activation)


def params_value(graph: Graph, params: Params) -> Tensor:
    y = Tensor(graph, params.size, params.value, shared=True)

    def backward(sweep: Sweep) -> None:
        if sweep.learning:
            arguments = {"gradient": sweep.gradient(y), "size": y.size, "params": params.arguments(sweep)}
            sweep.add(Operation("UpdateParams", graph.vectors(y.size), y.size * 0.9, **arguments))

    return y.made_by([], [], backward)
