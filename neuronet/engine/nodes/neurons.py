"""Running normalization and spiking neurons: two stages of one node, so that the fusion pass can join them."""

from typing import Any, NamedTuple

from ..buffers import CBufferFloat, State
from ..clock import Counted
from ..graph import Node, Sweep, Tensor
from ..operations import Operation
from ..stored import NormTable
from .elementwise import UNCLIPPED
from .learning import Learner, Params


class NormStage(NamedTuple):
    table: tuple[Any, ...]  # the kernel's Norm
    adapting: dict[str, Any]  # empty if the statistics stay
    learner: Learner
    borrowed: Tensor


class SpikeStage(NamedTuple):
    levels: Params
    gates: Params | None = None
    membrane: State | None = None


class Neurons(Node):
    def __init__(self, x: Tensor, norm: NormStage | None = None, spike: SpikeStage | None = None) -> None:
        super().__init__([x], [x.like()])
        self.norm, self.spike = norm, spike
        self.input_activation: int = UNCLIPPED  # whose backward rule this node applies for the layer before it

    def _work(self, per_element: float, per_stream: float) -> float:
        stages = (self.norm is not None) + (self.spike is not None)
        return self.inputs[0].size * stages * (per_element + per_stream * self.inputs[0].streams)

    def forward(self, sweep: Sweep) -> None:
        (x,), (y,) = self.inputs, self.outputs
        arguments: dict[str, Any] = {"x": x.value, "y": y.value, "size": x.size, "streams": x.streams}
        if self.norm:
            arguments |= {"norm": self.norm.table, **self.norm.adapting}
        if self.spike:
            levels, gates, membrane = self.spike
            arguments["levels"] = levels.value
            if gates and membrane:
                arguments |= {"gates": gates.value, "before": membrane.before, "after": membrane.after}
        sweep.add(Operation("Neurons", x.graph.vectors(x.size), self._work(0.4, 0.25), **arguments))

    def backward(self, sweep: Sweep) -> None:
        (x,), (y,) = self.inputs, self.outputs
        arguments: dict[str, Any] = {"x": x.value, "dy": sweep.gradient(y), "dx": sweep.new_gradient(x)}
        arguments |= {"size": x.size, "streams": x.streams, "activation": self.input_activation}
        if self.norm:
            arguments |= {"norm": self.norm.table, "affine": self.norm.learner.arguments(sweep)}
            if sweep.reaches(self.norm.borrowed):
                arguments["borrowed"] = sweep.gradient(self.norm.borrowed)
        if self.spike:
            levels, gates, membrane = self.spike
            arguments["levels"] = levels.arguments(sweep)
            if gates and membrane:
                arguments |= {"gates": gates.arguments(sweep), "before": membrane.before}
        sweep.add(Operation("NeuronsGrad", x.graph.vectors(x.size), self._work(1.6, 0.3), **arguments))


def running_norm(
    x: Tensor, layer: Counted, table: NormTable, count: int, averaging: int, adapts: bool, noisy: bool = False
) -> Tensor:
    """BatchNorm. `count` is the number that its first sample will have."""
    graph, moments = x.expect(table.size).graph, x.graph.use(table)
    affine, slot = moments.at(2 * table.row), graph.clock.norm_slot(layer, count, averaging)
    adapting = {}
    if adapts and graph.adapting:
        graph.adapted.append(slot)
        counter = graph.clock.forward_buffer.at(1 + slot)
        adapting = {"counter": counter, "averaging": averaging, "no_variance": 0 if noisy else 1}
    shrink = push = None
    if noisy and graph.noisy:
        noise, shrink = x.like(), CBufferFloat(x.streams)
        push, items = noise.value, x.streams * graph.vectors(x.size)
        noise.made_by(
            [], [Operation("NormNoise", items, x.total, shrink=shrink, push=push, size=x.size, dice=graph.dice())]
        )
    graph.borrowed[table] = borrowed = Tensor(graph, 2 * x.size, shared=True)
    learner = Learner(graph, layer, affine, 2 * table.row, table.rule, decays=False)
    node = Neurons(x, norm=NormStage((moments, affine, table.row, shrink, push), adapting, learner, borrowed))
    graph.add(node)
    return node.outputs[0]


def spike(x: Tensor, levels: Params, gates: Params | None = None, membrane: State | None = None) -> Tensor:
    """-1, 0 or 1: whether the input, or with `gates` the membrane that it charges, reaches its level."""
    for params in (levels, gates):
        x.expect(params.size if params else x.size)
    node = Neurons(x, spike=SpikeStage(levels, gates, membrane))
    x.graph.add(node)
    return node.outputs[0]


def denormalize(x: Tensor, table: NormTable) -> Tensor:
    """RevIN: undoes the earlier norm that owns `table`."""
    y, borrowed = x.like(), x.graph.borrowed[table]
    common = {"x": x.value, "moments": table.buffer, "affine": table.buffer.at(2 * table.row)}
    shape = {"size": x.size, "entries": table.size, "row": table.row}

    def backward(sweep: Sweep) -> None:
        gradients = {"dy": sweep.gradient(y), "dx": sweep.new_gradient(x), "borrowed": sweep.new_gradient(borrowed)}
        work = 5 * (table.size + x.total)
        sweep.add(Operation("RevInGrad", table.size, work, streams=x.streams, **gradients, **common, **shape))

    return y.made_by([x], [Operation("RevIn", x.total, 6 * x.total, y=y.value, **common, **shape)], backward)
