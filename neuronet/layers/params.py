"""`CParams`: a trainable tensor."""

from collections.abc import Callable

import numpy as np
from numpy.typing import ArrayLike

from .. import type_ids
from ..description import NONE, SIGMOID, TANH, SoftPlus
from ..engine import nodes
from ..engine.graph import Graph, Tensor
from ..engine.nodes.learning import Params, refreshing
from ..engine.operations import Operation
from ..engine.stored import Lazy, Stored, TwinWeights, full
from ..engine.tiling import Tiling
from ..errors import InputError
from ..nnw.stream import Writer
from .base import CNeuronBaseOCL, Setup
from .fields import part

_INVERSES: dict[int, Callable[[np.ndarray], np.ndarray]] = {
    NONE: lambda y: y,
    TANH: np.arctanh,
    SIGMOID: lambda y: np.log(y / (1 - y)),
    SoftPlus: lambda y: y + np.log(-np.expm1(-y)),
}


class CParams(CNeuronBaseOCL):
    """value = activation(w0 + w1): a dense layer fed by a constant 1. Inference uses the value as it is stored."""

    type_id = type_ids.defParams
    described_by = ""

    one: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)

    def __init__(
        self, setup: Setup, size: int, activation: int = NONE, value: float = 0.0, spread: float = 0.0
    ) -> None:
        """It starts at `value`, with up to `spread` added before the activation."""
        super().__init__(setup, size, activation)
        centre = float(_INVERSES[activation](np.array(value)))
        drawn = Lazy(2 * size, lambda random: np.repeat(centre + random.uniform(-spread, spread, size), 2) / 2)
        self.one = CNeuronBaseOCL(setup, 1).feed_dense(size, drawn if spread else full(2 * size, centre / 2))

    def link(self) -> None:
        if self.one.weights is None:
            raise InputError("it has no weights")
        self.one.weights = TwinWeights(self.one.weights, self.size)
        self.value = Stored([self.saved_output or full(self.size)], self.size)

    @property
    def _twins(self) -> TwinWeights:
        assert isinstance(self.one.weights, TwinWeights)
        return self.one.weights

    def write_output(self, writer: Writer) -> None:
        writer.buffer(self.value.arrays()[0])

    def assign(self, values: ArrayLike) -> None:
        """Sets the value, after the activation. One number sets every element."""
        wanted = np.broadcast_to(np.ravel(np.asarray(values, np.float64)), self.size)
        with np.errstate(all="ignore"):
            sums = _INVERSES.get(self.activation, lambda y: y * np.nan)(wanted)
        if not np.isfinite(sums).all():
            raise InputError(f"{self.label}: no weights can be found that give these values")
        self._twins.assign(np.repeat(sums / 2, 2))
        self.value.assign(wanted)

    def refreshing(self, tiling: Tiling) -> Operation:
        return refreshing(tiling, self.value, self._twins, self.activation)

    def traced(self, graph: Graph) -> Params:
        return Params(graph, self, self.value, self._twins, self.activation)

    def tensor(self, graph: Graph) -> Tensor:
        """The value, shared by all streams."""
        return nodes.params_value(graph, self.traced(graph))

    def forward(self, x: Tensor) -> Tensor:
        return nodes.rearrange("n->n", self.tensor(x.graph), n=self.size)
