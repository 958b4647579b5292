"""Heads that give each action a distribution: `window_out` quantiles, each with a probability."""

from .. import type_ids
from ..description import NONE, SIGMOID, LReLU
from ..engine import nodes
from ..engine.graph import Tensor
from .base import CNeuronBaseOCL, Setup, chain
from .classic import CNeuronConcatenate
from .fields import part
from .simple import CNeuronSoftMaxOCL


def _held(holder: CNeuronBaseOCL, x: Tensor) -> Tensor:
    """x as the output of a layer that only holds the weights of the next."""
    x.expect(holder.size).layer = holder
    return x


class CNeuronFQF(CNeuronBaseOCL):
    """A fully parameterized quantile function. It gives the mean of each of `count` actions' distributions."""

    type_id = type_ids.defNeuronFQF
    described_by = "count window_out"
    sized_by_input = True

    fraction: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)
    softmax: CNeuronSoftMaxOCL = part(CNeuronSoftMaxOCL, follows_mode=False)
    cosines: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)  # a holder
    embedding: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)
    product: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)  # a holder
    hidden: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)
    quantiles: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)

    def __init__(self, setup: Setup, actions: int, quantiles: int, activation: int = NONE, *, inputs: int) -> None:
        super().__init__(setup, actions, activation)
        size = actions * quantiles
        self.fraction, self.softmax = CNeuronBaseOCL(setup, size), CNeuronSoftMaxOCL(setup, quantiles, actions)
        self.cosines = CNeuronBaseOCL(setup, size).feed_dense(inputs)
        self.embedding = CNeuronBaseOCL(setup, inputs, LReLU)
        self.product = CNeuronBaseOCL(setup, inputs).feed_dense(4 * size)
        self.hidden = CNeuronBaseOCL(setup, 4 * size, LReLU).feed_dense(size)
        self.quantiles = CNeuronBaseOCL(setup, size)

    def dense_outputs(self) -> int:
        return self.fraction.size

    def forward(self, x: Tensor) -> Tensor:
        probabilities = self.softmax(self.fraction(x))
        width = probabilities.rows(self.size) // x.streams
        middles = nodes.add(nodes.running_sum(probabilities, width, width), probabilities, weights=(1, -0.5))
        embedded = self.embedding(_held(self.cosines, nodes.harmonics(middles, width)))
        quantiles = chain([self.hidden, self.quantiles], _held(self.product, nodes.multiply(x, embedded)))
        y = nodes.einsum("aq,aq->a", self.shares(probabilities, width), quantiles, a=self.size, q=width)
        return nodes.activate(y, self.activation)

    def shares(self, probabilities: Tensor, width: int) -> Tensor:
        """How much each quantile counts in the output."""
        return probabilities


class CNeuronSoftActorCritic(CNeuronFQF):
    """In training each action is the activation of a quantile drawn by its probability; in inference, of the mean."""

    type_id = type_ids.defNeuronSoftActorCritic
    described_by = "count window_out activation"

    temperatures: CNeuronConcatenate = part(CNeuronConcatenate, follows_mode=False)  # only in the file

    def __init__(self, setup: Setup, actions: int, quantiles: int, activation: int, *, inputs: int) -> None:
        super().__init__(setup, actions, quantiles, activation, inputs=inputs)
        self.temperatures = CNeuronConcatenate(setup, actions, inputs, actions * quantiles, SIGMOID, inputs)

    def shares(self, probabilities: Tensor, width: int) -> Tensor:
        return nodes.draw(probabilities, width) if probabilities.graph.noisy else probabilities
