"""The trace of a forward pass: tensors, and nodes that each know their forward and their backward operations."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Callable, Sequence
from typing import TYPE_CHECKING, Any

from ..description import NONE
from ..errors import InputError
from .buffers import CBufferFloat, Space, State, tiles
from .clock import Clock
from .operations import Operation
from .tiling import Tiling

if TYPE_CHECKING:
    from .stored import Stored

Term = tuple[CBufferFloat, float]  # a buffer and the weight it has in a sum
MOST_TERMS = 3


class Tensor:
    """`size` floats for each stream, or for all of them if `shared`."""

    __slots__ = ("graph", "layer", "shared", "size", "value")

    def __init__(self, graph: Graph, size: int, value: CBufferFloat | None = None, shared: bool = False) -> None:
        self.graph, self.size, self.shared = graph, size, shared
        self.value = value or CBufferFloat(self.total)
        self.layer: Any = None  # whose output it is: a dense layer finds its weights there

    @property
    def streams(self) -> int:
        return 1 if self.shared else self.graph.streams

    @property
    def total(self) -> int:
        return self.size * self.streams

    def like(self, size: int | None = None, value: CBufferFloat | None = None) -> Tensor:
        return Tensor(self.graph, self.size if size is None else size, value, self.shared)

    def expect(self, size: int) -> Tensor:
        if self.size != size:
            raise InputError(f"it takes {size} values, but gets {self.size}")
        return self

    def rows(self, width: int) -> int:
        """How many rows of `width` there are, over all streams."""
        if width < 1 or self.size % width:
            raise InputError(f"its {self.size} values do not make rows of {width}")
        return self.total // width

    def made_by(
        self, inputs: Sequence[Tensor], operations: list[Operation], backward: Backward | None = None
    ) -> Tensor:
        """Adds the node that computes this tensor to the graph."""
        self.graph.add(Written(inputs, [self], operations, backward))
        return self


class Node:
    def __init__(self, inputs: Sequence[Tensor], outputs: Sequence[Tensor]) -> None:
        self.inputs, self.outputs = list(inputs), list(outputs)
        self.layer = ""

    def forward(self, sweep: Sweep) -> None:
        raise NotImplementedError

    def backward(self, sweep: Sweep) -> None:
        raise NotImplementedError


class Written(Node):
    """A node that the fusion pass need not look into."""

    def __init__(
        self,
        inputs: Sequence[Tensor],
        outputs: Sequence[Tensor],
        operations: list[Operation],
        backward: Backward | None,
    ) -> None:
        super().__init__(inputs, outputs)
        self._operations, self._backward = operations, backward

    def forward(self, sweep: Sweep) -> None:
        sweep.add(*self._operations)

    def backward(self, sweep: Sweep) -> None:
        if self._backward:
            self._backward(sweep)


class Resources:
    """What the traces of one net have in common. The first trace, in training mode, discovers it."""

    def __init__(self, streams: int, noise: bool, seed: int, tiling: Tiling) -> None:
        self.streams, self.noise, self.tiling = streams, noise, tiling
        self.clock = Clock(seed)
        self.stored: dict[Stored, None] = {}
        self.states: dict[Any, State] = {}
        self.second_input = CBufferFloat(0, Space.MEMORY, streams)


class Graph:
    def __init__(self, resources: Resources) -> None:
        self.resources = resources
        self.streams, self.tiling, self.clock = resources.streams, resources.tiling, resources.clock
        self.nodes: list[Node] = []
        self.training = True  # of the top-level layer that is being traced
        self.adapting = True  # whether any norm may move its statistics
        self.layer = ""  # for messages
        self.adapted: list[int] = []
        self.second = Tensor(self, resources.second_input.size // self.streams, resources.second_input)
        self.borrowed: dict[Stored, Tensor] = {}  # stands for a norm's scales and shifts where a RevIN uses them
        self.spiking: dict[
            str, tuple[CBufferFloat, CBufferFloat]
        ] = {}  # spikes and potentials by layer, for a recorder
        self._learning: dict[Node, bool] = {}
        self._dice = 0

    @property
    def noisy(self) -> bool:
        return self.training and self.resources.noise

    def add(self, node: Node) -> None:
        node.layer = self.layer
        self._learning[node] = self.training
        self.nodes.append(node)

    def use(self, stored: Stored) -> CBufferFloat:
        """Only what a trace uses is kept on the device."""
        self.resources.stored[stored] = None
        return stored.buffer

    def state(self, layer: Any, size: int) -> State:
        return self.resources.states.setdefault(layer, State(size, self.streams))

    def dice(self) -> tuple[CBufferFloat, int]:
        """Random numbers that no other operation draws."""
        self._dice += 1
        return self.clock.forward_buffer, self._dice * 7919

    def vectors(self, size: int) -> int:
        return tiles(size, self.tiling.lanes)

    def forward(self) -> list[Operation]:
        sweep = Sweep(self)
        for node in self.nodes:
            sweep.layer = node.layer
            node.forward(sweep)
        return sweep.operations

    def backward(self, sweep: Sweep, update: bool) -> None:
        """Carries the gradients that `sweep` has been given back through every node that they reach."""
        for node in reversed(self.nodes):
            if any(sweep.reaches(output) for output in node.outputs):
                sweep.layer, sweep.learning = node.layer, update and self._learning[node]
                node.backward(sweep)


class Sweep:
    """Collects the operations of one pass. A tensor's gradient is a list of terms, summed when its node asks for it."""

    def __init__(self, graph: Graph) -> None:
        self.graph = graph
        self.operations: list[Operation] = []
        self.layer = ""
        self.learning = False
        self.learners: list[int] = []
        self._terms: dict[Tensor, list[Term]] = defaultdict(list)

    def add(self, *operations: Operation) -> None:
        for operation in operations:
            operation.layer = self.layer
        self.operations += operations

    def reaches(self, tensor: Tensor) -> bool:
        return tensor in self._terms

    def give(self, tensor: Tensor, gradient: CBufferFloat, weight: float = 1.0) -> None:
        self._terms[tensor].append((gradient, weight))

    def new_gradient(self, tensor: Tensor) -> CBufferFloat:
        """A buffer that the caller fills with its share of the tensor's gradient."""
        gradient = CBufferFloat(tensor.total)
        self.give(tensor, gradient)
        return gradient

    def terms(self, tensor: Tensor) -> list[Term]:
        """The gradient as few enough terms for one operation."""
        terms = self._terms[tensor]
        while len(terms) > MOST_TERMS:
            terms[:MOST_TERMS] = [self._summed(terms[:MOST_TERMS], tensor.total)]
        return terms

    def gradient(self, tensor: Tensor) -> CBufferFloat:
        terms = self.terms(tensor)
        if len(terms) > 1 or terms[0][1] != 1:
            terms[:] = [self._summed(terms, tensor.total)]
        return terms[0][0]

    def _summed(self, terms: list[Term], size: int) -> Term:
        result = CBufferFloat(size)
        self.add(summing(self.graph.tiling, terms, result, size))
        return result, 1.0


Backward = Callable[[Sweep], None]


def summing(tiling: Tiling, terms: Sequence[Term], y: CBufferFloat, size: int, activation: int = NONE) -> Operation:
    work = size * (0.06 * len(terms) + (0.0 if activation == NONE else 0.3))
    return Operation("Sum", tiles(size, tiling.lanes), work, terms=terms, y=y, size=size, activation=activation)
