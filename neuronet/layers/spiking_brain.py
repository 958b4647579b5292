"""The SpikingBrain block and its parts."""

from math import isqrt

from .. import type_ids
from ..description import NONE, SIGMOID, SoftPlus
from ..engine import nodes
from ..engine.graph import Tensor
from ..engine.stored import full
from ..errors import InputError
from .base import CNeuronBaseOCL, Setup, chain
from .convolution import CNeuronConvOCL, row_map
from .fields import integer, part, parts
from .params import CParams
from .simple import CNeuronDropoutOCL, CNeuronSoftMaxOCL, CNeuronTransposeOCL
from .spiking import CNeuronSpikeConv


class CNeuronGateLineAttention(CNeuronSpikeConv):
    """Gated linear attention over successive steps. Each row and head has a state S:

    S[i][j] = γ[i] S[i][j] + k[i] v[j];  o[j] = Σ q[i] S[i][j];  y = SpikeConv(o)
    """

    type_id = type_ids.defNeuronGateLineAttention
    described_by = "count window window_out step"

    qkv: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    gate: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    key_size: int = integer()
    units: int = integer()
    heads: int = integer()

    def __init__(self, setup: Setup, units: int, window: int, key_size: int, heads: int) -> None:
        width = heads * key_size
        super().__init__(setup, width, width, window, units)
        self.key_size, self.units, self.heads = key_size, units, heads
        self.qkv = row_map(setup, units, window, 3 * width, SIGMOID)
        self.gate = row_map(setup, units, window, width, SIGMOID)

    def forward(self, x: Tensor) -> Tensor:
        gates = self.gate(x.expect(self.size)).expect(self.units * self.heads * self.key_size)
        state = x.graph.state(self, gates.size * self.key_size)
        return super().forward(nodes.gated_linear_attention(self.qkv(x), gates, state, self.key_size))


class CNeuronGraphons(CNeuronBaseOCL):
    """Scores of all rows, y[i][j] = Σ π[e] σ(P[e][i] · Z[j]): learned queries P, with keys Z and shares π from x."""

    type_id = type_ids.defNeuronGraphons
    described_by = ""

    router: list[CNeuronBaseOCL] = parts()
    embedding: list[CNeuronBaseOCL] = parts()  # its last element transposes the keys
    queries: CParams = part(CParams)

    def __init__(self, setup: Setup, units: int, window: int, key_size: int, experts: int, dropout: float) -> None:
        super().__init__(setup, units * units)
        self.router = [
            row_map(setup, units, window, experts, SoftPlus).feed_dense(experts),
            CNeuronBaseOCL(setup, experts),
            CNeuronDropoutOCL(setup, experts, dropout),
            CNeuronSoftMaxOCL(setup, experts, 1),
        ]
        self.embedding = [
            row_map(setup, units, window, 2 * key_size, SoftPlus),
            row_map(setup, units, 2 * key_size, key_size),
            CNeuronTransposeOCL(setup, units, key_size),
        ]
        self.queries = CParams(setup, experts * units * key_size, spread=key_size**-0.5)

    def link(self) -> None:
        if not self.size or self.units**2 != self.size:
            raise InputError(f"its {self.size} scores do not make a square")

    @property
    def units(self) -> int:
        return isqrt(self.size)

    def _mixture(self, x: Tensor) -> tuple[Tensor, Tensor, Tensor, dict[str, int]]:
        shares, keys, units = chain(self.router, x), chain(self.embedding[:-1], x), self.units
        return shares, keys, self.queries.tensor(x.graph), {"e": shares.size, "i": units, "m": keys.size // units}

    def forward(self, x: Tensor) -> Tensor:
        shares, keys, queries, sizes = self._mixture(x)
        sizes["j"] = sizes["i"]
        graphs = nodes.activate(nodes.einsum("eim,jm->eij", queries, keys, **sizes), SIGMOID)
        return nodes.einsum("e,eij->ij", shares, graphs, **sizes)

    def strongest(self, x: Tensor, count: int) -> tuple[Tensor, Tensor]:
        """Each row's `count` highest scores and their columns. Only these are differentiated."""
        shares, keys, queries, sizes = self._mixture(x)
        units, sizes["k"] = sizes["i"], count
        columns = nodes.top_columns(nodes.graph_scores(queries, self.embedding[-1](keys), shares, units), units, count)
        products = nodes.einsum("eim,ikm->ike", queries, nodes.pick_rows(keys, columns, sizes["m"]), **sizes)
        return nodes.einsum("ike,e->ik", nodes.activate(products, SIGMOID), shares, **sizes), columns


class CNeuronSparseSoftMax(CNeuronSoftMaxOCL):
    """[count][window] to [count][window_out]: a softmax over each row's largest values, largest first."""

    type_id = type_ids.defNeuronSparseSoftMax
    described_by = "count window window_out"

    columns: int = integer()

    def __init__(self, setup: Setup, rows: int, columns: int, kept: int) -> None:
        super().__init__(setup, kept, rows)
        self.columns = columns

    @property
    def kept(self) -> int:
        return self.size // max(self.heads, 1)

    def choose(self, x: Tensor) -> tuple[Tensor, Tensor]:
        """The weights, and the columns that they belong to."""
        indexes = nodes.top_columns(x.expect(self.heads * self.columns), self.columns, self.kept)
        return nodes.softmax(nodes.pick_rows(x, indexes, 1, tables=self.heads), self.kept), indexes

    def forward(self, x: Tensor) -> Tensor:
        return self.choose(x)[0]


class CNeuronSpikeSparseAttention(CNeuronSpikeConv):
    """Each row attends to the few rows that a Graphons scores highest, then a SpikeConv."""

    type_id = type_ids.defNeuronSpikeSparseAttention
    described_by = "count window variables probability window_out step"

    value: CNeuronConvOCL = part(CNeuronConvOCL)
    graphs: CNeuronGraphons = part(CNeuronGraphons)
    scores: CNeuronSparseSoftMax = part(CNeuronSparseSoftMax)

    def __init__(
        self, setup: Setup, units: int, window: int, experts: int, dropout: float, key_size: int, kept: int
    ) -> None:
        super().__init__(setup, window, window, window, units)
        self.value = row_map(setup, units, window, window)
        self.graphs = CNeuronGraphons(setup, units, window, key_size, experts, dropout)
        self.scores = CNeuronSparseSoftMax(setup, units, units, kept)

    def forward(self, x: Tensor) -> Tensor:
        kept, width = self.scores.kept, self.value.window_out
        scores, columns = self.graphs.strongest(x.expect(self.size), kept)
        values = nodes.pick_rows(self.value(x).expect(self.graphs.units * width), columns, width)
        return super().forward(
            nodes.einsum("ik,ikc->ic", nodes.softmax(scores, kept), values, i=self.graphs.units, k=kept, c=width)
        )


class CNeuronMoEConv(CNeuronBaseOCL):
    """Maps each row with a matrix mixed from the `step` experts that a router picks for it. There is no bias."""

    type_id = type_ids.defNeuronMoEConv
    described_by = "count window window_out variables probability step"

    router: list[CNeuronBaseOCL] = parts()
    experts: CParams = part(CParams)

    def __init__(
        self,
        setup: Setup,
        units: int,
        window: int,
        window_out: int,
        experts: int,
        dropout: float,
        kept: int,
        activation: int = NONE,
    ) -> None:
        super().__init__(setup, units * window_out, activation)
        maps = [
            row_map(setup, units, window, 2 * experts, SoftPlus),
            row_map(setup, units, 2 * experts, experts, SoftPlus),
        ]
        self.router = [
            layer.feed_dense(experts, full(experts * (layer.size + 1))) for layer in maps
        ]  # saved, never used
        self.router += [
            CNeuronDropoutOCL(setup, units * experts, dropout),
            CNeuronSparseSoftMax(setup, units, experts, kept),
        ]
        self.experts = CParams(setup, experts * window * window_out, spread=window**-0.5)

    def forward(self, x: Tensor) -> Tensor:
        *scoring, chooser = self.router
        if not isinstance(chooser, CNeuronSparseSoftMax):
            raise InputError("its router does not end in a SparseSoftMax")
        units = chooser.heads
        weights, chosen = chooser.choose(chain(scoring, x))
        inputs, outputs = x.rows(units) // x.streams, self.size // units
        matrices = self.experts.tensor(x.graph).expect(chooser.columns * inputs * outputs)
        products = nodes.expert_product(x, matrices, chosen, inputs, outputs)
        return nodes.activate(
            nodes.einsum("uk,ukf->uf", weights, products, u=units, k=chooser.kept, f=outputs), self.activation
        )


class CNeuronSpikingBrain(CNeuronBaseOCL):
    """h = norm(x + attention along time + attention along channels);  y = norm(h + experts and SpikeConv of h)."""

    type_id = type_ids.defNeuronSpikingBrain
    described_by = CNeuronSpikeSparseAttention.described_by

    time_attention: CNeuronSpikeSparseAttention = part(CNeuronSpikeSparseAttention)
    channel_attention: list[CNeuronBaseOCL] = parts()
    feed_forward: list[CNeuronBaseOCL] = parts()

    def __init__(
        self, setup: Setup, units: int, window: int, experts: int, dropout: float, key_size: int, kept: int
    ) -> None:
        super().__init__(setup, units * window)
        self.time_attention = CNeuronSpikeSparseAttention(setup, units, window, experts, dropout, key_size, kept)
        self.channel_attention = [
            CNeuronTransposeOCL(setup, units, window),
            CNeuronGateLineAttention(setup, window, units, key_size, experts),
            CNeuronTransposeOCL(setup, window, units),
        ]
        self.feed_forward = [
            CNeuronMoEConv(setup, units, window, 2 * window, experts, dropout, kept, SoftPlus),
            CNeuronSpikeConv(setup, 2 * window, 2 * window, window, units),
        ]

    def forward(self, x: Tensor) -> Tensor:
        width = self.time_attention.value.window
        h = nodes.normalize(nodes.add(chain(self.channel_attention, x), self.time_attention(x), x), width)
        return nodes.normalize(nodes.add(h, chain(self.feed_forward, h)), width)
