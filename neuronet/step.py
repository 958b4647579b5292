"""One way of running a net: a forward plan, and the backward plans that can follow it."""

from typing import NamedTuple

import numpy as np

from .engine.buffers import CBufferFloat, Space, padded
from .engine.clock import Slots
from .engine.fusion import fuse, fuse_updates
from .engine.graph import Resources, Sweep, summing
from .engine.memory import Memory
from .engine.operations import Operation
from .engine.plan import Plan
from .layers.simple import CNeuronSoftMaxOCL
from .structure import Structure


class Mode(NamedTuple):
    training: tuple[bool, ...]  # of each top-level layer
    adapting: bool  # whether norms may move their statistics
    keeping: bool  # whether what a backward pass reads is kept
    watched: frozenset[str]
    fused: bool


class Backward(NamedTuple):
    layer: int
    from_target: bool  # or from a gradient
    update: bool
    second_gradient: bool


class Step:
    def __init__(
        self,
        structure: Structure,
        resources: Resources,
        memory: Memory,
        mode: Mode,
        given: CBufferFloat,
        second_gradient: CBufferFloat,
    ) -> None:
        """`given` is where a backward pass finds its target or gradient."""
        self.mode, self._layers, self._memory = mode, structure.layers, memory
        self._given, self._second_gradient = given, second_gradient
        self.graph, self._outputs = structure.trace(resources, mode.training, mode.adapting)
        if mode.fused:
            fuse(self.graph)
        self.adapted: Slots = np.array(self.graph.adapted, np.intp)
        self._backward: dict[Backward, tuple[Plan, Slots]] = {}

        forward = self.graph.forward()
        wanted = {buffer for path in mode.watched for buffer in self.graph.spiking[path]}
        if mode.keeping:
            everything = self._sweep(Backward(len(self._layers) - 1, True, True, True), every_layer=True)
            wanted |= {buffer for operation in everything.operations for buffer in operation.reads}
        written = dict.fromkeys(b for operation in forward for b in operation.writes if b.space == Space.SCRATCH)
        self._kept, self._kept_end = dict.fromkeys(buffer for buffer in written if buffer in wanted), 0
        for buffer in self._kept:
            buffer.offsets = self._kept_end, self._kept_end
            self._kept_end += padded(buffer.size)
        self.forward = Plan(memory, forward, self._kept_end, self._kept)

    def backward(self, kind: Backward) -> tuple[Plan, Slots]:
        """The plan, and the clock's slots of the layers that it updates."""
        if kind not in self._backward:
            sweep = self._sweep(kind)
            operations = (
                fuse_updates(sweep.operations, self.graph.tiling.lanes) if self.mode.fused else sweep.operations
            )
            plan = Plan(self._memory, operations, self._kept_end, self._kept)
            self._backward[kind] = plan, np.array(sweep.learners, np.intp)
        return self._backward[kind]

    def _sweep(self, kind: Backward, every_layer: bool = False) -> Sweep:
        graph, y = self.graph, self._outputs[kind.layer]
        sweep = Sweep(graph)
        if kind.from_target and isinstance(self._layers[kind.layer], CNeuronSoftMaxOCL):
            arguments = {"target": self._given, "y": y.value, "dy": sweep.new_gradient(y), "size": y.total}
            sweep.add(Operation("CrossEntropyGrad", graph.vectors(y.total), y.total * 0.2, **arguments))
        else:
            sweep.give(y, self._given)
            if kind.from_target:
                sweep.give(y, y.value, -1)
        for output in self._outputs[:-1] if every_layer else ():
            sweep.give(output, self._given)
        graph.backward(sweep, kind.update)
        if kind.second_gradient and sweep.reaches(graph.second):
            sweep.add(summing(graph.tiling, sweep.terms(graph.second), self._second_gradient, graph.second.total))
        return sweep
