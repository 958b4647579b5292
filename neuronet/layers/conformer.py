"""The neural ODE, and the Conformer block that is built on it. Sequences are [count][variables][window]."""

from collections.abc import Sequence

import numpy as np

from .. import type_ids
from ..description import ADAM, NONE, LReLU
from ..engine import nodes
from ..engine.buffers import constant
from ..engine.graph import MOST_TERMS, Graph, Tensor
from ..engine.stored import Weights
from ..errors import InputError
from .base import CNeuronBaseOCL, Setup, chain, initial_weights
from .collection import weight_sets
from .convolution import CNeuronConvOCL, row_map
from .fields import integer, part

# Dormand and Prince's stages: a time, and the weights of the slopes so far. Trained weights have seen the original's
# 44/44 in the place of 44/45.
STAGES = (
    (0, ()),
    (0.2, (0.2,)),
    (0.3, (3 / 40, 9 / 40)),
    (0.8, (44 / 44, -56 / 15, 32 / 9)),
    (8 / 9, (19372 / 6561, -25360 / 2187, 64448 / 6561, -212 / 729)),
    (1, (9017 / 3168, -355 / 33, 46732 / 5247, 49 / 176, -5103 / 18656)),
)
SOLUTION = (35 / 384, 0, 500 / 1113, 125 / 192, -2187 / 6784, 11 / 84)
LARGEST_SCORE = 30


def _fixed(graph: Graph, values: np.ndarray) -> Tensor:
    return Tensor(graph, values.size, constant(np.tile(values, graph.streams)))


def _combined(x: Tensor, weight: float, slopes: Sequence[Tensor], weights: Sequence[float]) -> Tensor:
    terms = [(x, weight), *(term for term in zip(slopes, weights, strict=True) if term[1])]
    while len(terms) > 1:
        tensors, factors = zip(*terms[:MOST_TERMS], strict=True)
        terms[:MOST_TERMS] = [(nodes.add(*tensors, weights=factors), 1)]
    return terms[0][0]


class CNeuronNODEOCL(CNeuronBaseOCL):
    """norm(x + one step of an ODE from x), for [count][step][window]. Each of `step` variables has its own slope:
    two maps of the row and the time, with an LReLU between them."""

    type_id = type_ids.defNeuronNODEOCL
    described_by = "window step count"

    maps: list[Weights] = weight_sets(always_adam=True)
    window: int = integer()
    variables: int = integer()
    units: int = integer()

    def __init__(self, setup: Setup, window: int, variables: int, units: int) -> None:
        super().__init__(setup, units * variables * window)
        self.window, self.variables, self.units = window, variables, units
        self.maps = [Weights.fresh(initial_weights(variables * window * (window + 2), window + 1), ADAM) for _ in "12"]

    def link(self) -> None:
        if len(self.maps) != 2:
            raise InputError(f"it needs 2 sets of weights, and holds {len(self.maps)}")
        for weights in self.maps:
            weights.reshape(self.variables, self.window, self.window + 1)

    def forward(self, x: Tensor) -> Tensor:
        rows, slopes = self.units * self.variables, list[Tensor]()
        maps = [nodes.learned(x.expect(rows * self.window).graph, self, weights, decays=True) for weights in self.maps]
        for time, weights in STAGES:
            z, times = _combined(x, 1, slopes, weights), _fixed(x.graph, np.full(rows, time))
            for each, activation in zip(maps, (LReLU, NONE), strict=True):
                timed = nodes.concatenate(z, times, rows=rows)
                z = nodes.linear(timed, each, self.window + 1, self.window, activation, self.variables, order="rg")
            slopes.append(z)
        return nodes.normalize(_combined(x, 2, slopes, SOLUTION), self.window)


def _time_derivative(x: Tensor, steps: int) -> Tensor:
    """Central differences of `steps` rows, one-sided at the ends."""
    later, earlier = (np.clip(np.arange(steps) + shift, 0, steps - 1) for shift in (1, -1))
    rows = [nodes.pick_rows(x, _fixed(x.graph, picked), x.size // steps) for picked in (later, earlier)]
    return nodes.scale_rows(_fixed(x.graph, 1 / np.maximum(later - earlier, 1)), nodes.add(*rows, weights=(1, -1)))


class CNeuronConformer(CNeuronBaseOCL):
    """Each of `layers` variables attends over time by the score d(q · k)/dt; then three ODE steps and two maps.

    As in the original, the norms after these three take rows of `window_out`, not of `window`.
    """

    type_id = type_ids.defNeuronConformerOCL
    described_by = "window window_out step layers count"

    qkv: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    join: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    first_ode: CNeuronNODEOCL = part(CNeuronNODEOCL, follows_mode=False)
    second_ode: CNeuronNODEOCL = part(CNeuronNODEOCL, follows_mode=False)
    third_ode: CNeuronNODEOCL = part(CNeuronNODEOCL, follows_mode=False)
    widen: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    narrow: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    window: int = integer()
    key_size: int = integer()
    heads: int = integer()
    variables: int = integer()
    units: int = integer()

    def __init__(self, setup: Setup, window: int, key_size: int, heads: int, variables: int, units: int) -> None:
        super().__init__(setup, units * variables * window)
        self.window, self.key_size, self.heads, self.variables, self.units = window, key_size, heads, variables, units
        rows, width = units * variables, heads * key_size
        self.qkv, self.join = row_map(setup, rows, window, 3 * width), row_map(setup, rows, width, window)
        self.first_ode, self.second_ode, self.third_ode = (
            CNeuronNODEOCL(setup, window, variables, units) for _ in "123"
        )
        self.widen, self.narrow = row_map(setup, rows, window, 4 * window), row_map(setup, rows, 4 * window, window)

    def attention(self, x: Tensor) -> Tensor:
        heads, width = self.variables * self.heads, self.heads * self.key_size
        sizes = {"u": self.units, "n": self.units, "h": heads, "k": self.key_size, "d": 2 * self.key_size}
        q, k, v = nodes.split(self.qkv(x).expect(3 * self.units * self.variables * width), width, width, width)
        queries = nodes.concatenate(q, _time_derivative(q, self.units), rows=self.units * heads)
        keys = nodes.concatenate(_time_derivative(k, self.units), k, rows=self.units * heads)
        scores = nodes.at_most(nodes.einsum("uhd,nhd->hun", queries, keys, self.key_size**-0.5, **sizes), LARGEST_SCORE)
        return self.join(nodes.einsum("hun,nhk->uhk", nodes.softmax(scores, self.units), v, **sizes))

    def forward(self, x: Tensor) -> Tensor:
        x = nodes.normalize(nodes.add(x, self.attention(x.expect(self.size))), self.key_size)
        for branch in ([self.first_ode, self.second_ode, self.third_ode], [self.widen, self.narrow]):
            x = nodes.normalize(nodes.add(x, chain(branch, x)), self.key_size)
        return x
