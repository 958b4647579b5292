"""The two spiking neurons: one with a membrane, and one behind a convolution."""

from .. import type_ids
from ..description import SIGMOID, TANH, SoftPlus
from ..engine import nodes
from ..engine.graph import Tensor
from .base import CNeuronBaseOCL, Setup
from .convolution import CNeuronConvOCL
from .fields import part
from .params import CParams

# The original starts at thresholds near 0 and gates of 0.5, from which a deep net does not learn.
FIRST_LEVEL, FIRST_GATE, FIRST_CONV_LEVEL = 0.5, 0.99, 0.1


class CNeuronSpikeActivation(CNeuronBaseOCL):
    """Neurons with a potential V that is carried from step to step, each with a learned threshold θ and gate g:

    H = g x + (1 - g) V;  y = sign(H) if |H| >= θ, else 0;  V = H - y θ
    """

    type_id = type_ids.defNeuronSpikeActivation
    described_by = "count"

    levels: CParams = part(CParams)
    gates: CParams = part(CParams)

    def __init__(self, setup: Setup, size: int) -> None:
        super().__init__(setup, size)
        self.levels = CParams(setup, size, SoftPlus, FIRST_LEVEL)
        self.gates = CParams(setup, size, SIGMOID, FIRST_GATE)

    def forward(self, x: Tensor) -> Tensor:
        graph = x.graph
        membrane = graph.state(self, self.size)
        y = nodes.spike(x, self.levels.traced(graph), self.gates.traced(graph), membrane)
        graph.spiking[self.path] = y.value, membrane.after
        return y


class CNeuronSpikeConv(CNeuronBaseOCL):
    """a = tanh(convolution);  y = sign(a) if |a| >= θ, else 0, with a learned θ for each output. It has no memory."""

    type_id = type_ids.defNeuronSpikeConv
    described_by = "window step window_out count variables"

    conv: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    levels: CParams = part(CParams, follows_mode=False)

    def __init__(self, setup: Setup, window: int, step: int, window_out: int, count: int, variables: int = 1) -> None:
        super().__init__(setup, variables * count * window_out)
        self.conv = CNeuronConvOCL(setup, window, step, window_out, count, variables, TANH)
        self.levels = CParams(setup, self.size, SIGMOID, FIRST_CONV_LEVEL)

    def forward(self, x: Tensor) -> Tensor:
        potentials = self.conv(x)
        y = nodes.spike(potentials, self.levels.traced(x.graph))
        x.graph.spiking[self.path] = y.value, potentials.value
        return y
