"""The attention of the actor and the critic. Sequences are [units][window]."""

from collections.abc import Sequence

from .. import type_ids
from ..description import GELU, LS, NONE, TANH, LReLU
from ..engine import nodes
from ..engine.buffers import constant
from ..engine.graph import Graph, Tensor
from ..engine.stored import full
from ..errors import InputError
from .base import CNeuronBaseOCL, Setup, chain
from .convolution import CNeuronConvOCL, CNeuronMHConvOCL, row_map
from .fields import integer, part, parts
from .simple import CNeuronSoftMaxOCL, CNeuronTransposeOCL

MOST_BLOCKS = 1000


def check_blocks(blocks: int) -> None:
    if blocks > MOST_BLOCKS:
        raise InputError(f"its `layers` can be {MOST_BLOCKS} at most, and is {blocks}")


class CNeuronMHFeedForward(CNeuronBaseOCL):
    """norm(x + two MHConvs with a GELU between them)."""

    type_id = type_ids.defNeuronMHFeedForward
    described_by = "window window_out count heads[0] heads[1]?"

    widen: CNeuronMHConvOCL = part(CNeuronMHConvOCL, follows_mode=False)
    narrow: CNeuronMHConvOCL = part(CNeuronMHConvOCL, follows_mode=False)

    def __init__(self, setup: Setup, window: int, hidden: int, count: int, variables: int, heads: int) -> None:
        super().__init__(setup, variables * count * window)
        self.widen = CNeuronMHConvOCL(setup, window, window, hidden, count, variables, heads, GELU)
        self.narrow = CNeuronMHConvOCL(setup, hidden, hidden, window, count, variables, heads)

    def forward(self, x: Tensor) -> Tensor:
        return nodes.normalize(nodes.add(x, self.narrow(self.widen(x))), self.widen.window)


def _head_gate(setup: Setup, units: int, heads: int, width: int, hidden: int) -> list[CNeuronBaseOCL]:
    maps = [row_map(setup, units, heads * width, hidden, TANH), row_map(setup, units, hidden, heads)]
    return [*maps, CNeuronSoftMaxOCL(setup, heads, units)]


def _pooled(gate: Sequence[CNeuronBaseOCL], x: Tensor, units: int, heads: int, width: int) -> Tensor:
    return nodes.einsum("uh,uhk->uk", chain(gate, x), x, u=units, h=heads, k=width)


class CNeuronMHAttentionPooling(CNeuronBaseOCL):
    """[count][step][window] to [count][window]: a mean over the heads, weighted by a small net that sees all."""

    type_id = type_ids.defNeuronMHAttentionPooling
    described_by = "window count step"

    window: int = integer()
    heads: int = integer()
    units: int = integer()
    gate: list[CNeuronBaseOCL] = parts(follows_mode=False)

    def __init__(self, setup: Setup, window: int, units: int, heads: int) -> None:
        super().__init__(setup, units * window)
        self.window, self.heads, self.units = window, heads, units
        self.gate = _head_gate(setup, units, heads, window, 4 * window)

    def forward(self, x: Tensor) -> Tensor:
        return _pooled(self.gate, x, self.units, self.heads, self.window)


class CNeuronRelativeSelfAttention(CNeuronBaseOCL):
    """Attention whose keys and values get biases from the rows' products with each other, and whose queries get two:

    score = ((q + gc) · k + (q + gp) · bk + k · bk) / √K;  y = norm(x + scale(pool(Σ softmax(score) (v + bv))))
    """

    type_id = type_ids.defNeuronRelativeSelfAttention
    described_by = "window window_out count step"

    window: int = integer()
    key_size: int = integer()
    heads: int = integer()
    units: int = integer()
    query: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    key: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    value: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    transpose: CNeuronTransposeOCL = part(CNeuronTransposeOCL, follows_mode=False)  # only in the file
    distance: CNeuronBaseOCL = part(CNeuronBaseOCL, follows_mode=False)  # only in the file
    key_bias: list[CNeuronBaseOCL] = parts(follows_mode=False)
    value_bias: list[CNeuronBaseOCL] = parts(follows_mode=False)
    content_bias: list[CNeuronBaseOCL] = parts(follows_mode=False)  # a constant neuron and a dense layer
    position_bias: list[CNeuronBaseOCL] = parts(follows_mode=False)
    pooling: list[CNeuronBaseOCL] = parts(follows_mode=False)  # element 0 is a holder
    scale: list[CNeuronBaseOCL] = parts(follows_mode=False)  # the last two elements are the maps

    def __init__(self, setup: Setup, window: int, key_size: int, units: int, heads: int) -> None:
        self.build(setup, window, key_size, units, heads, units, GELU)
        self.pooling += _head_gate(setup, units, heads, key_size, window)
        self.scale = [
            CNeuronBaseOCL(setup, units * key_size),
            row_map(setup, units, key_size, 2 * window, LReLU),
            row_map(setup, units, 2 * window, window),
        ]

    def build(
        self, setup: Setup, window: int, key_size: int, units: int, heads: int, keys: int, activation: int
    ) -> None:
        """What self- and cross-attention have in common."""
        CNeuronBaseOCL.__init__(self, setup, units * window)
        self.window, self.key_size, self.heads, self.units = window, key_size, heads, units
        width = heads * key_size
        self.query = row_map(setup, units, window, width, activation)
        self.key, self.value = row_map(setup, keys, window, width, activation), row_map(setup, keys, window, width)
        self.transpose, self.distance = CNeuronTransposeOCL(setup, units, window), CNeuronBaseOCL(setup, keys * units)
        self.key_bias, self.value_bias = [], []
        for maps in (self.key_bias, self.value_bias):
            maps += [row_map(setup, keys, units, window, TANH), row_map(setup, keys, window, width)]
        size = units * width
        self.content_bias, self.position_bias = (
            [CNeuronBaseOCL(setup, 1).feed_dense(size, full(2 * size)), CNeuronBaseOCL(setup, size)] for _ in range(2)
        )
        self.pooling = [CNeuronBaseOCL(setup, size)]

    def context(self, x: Tensor) -> Tensor:
        """The rows that keys and values come from."""
        return x

    def pool(self, attended: Tensor) -> Tensor:
        return _pooled(self.pooling[1:], attended, self.units, self.heads, self.key_size)

    def forward(self, x: Tensor) -> Tensor:
        z = self.context(x.expect(self.size))
        sizes = {"u": self.units, "n": z.size // self.window, "w": self.window, "h": self.heads, "k": self.key_size}
        distances, q = nodes.einsum("nw,uw->nu", z, x, **sizes), self.query(x)
        queries = [nodes.add(q, _bias(x.graph, bias)) for bias in (self.content_bias, self.position_bias)]
        attended = self.attend(queries, z, distances, sizes)
        return nodes.normalize(nodes.add(x, chain(self.scale[-2:], self.pool(attended))), self.window)

    def attend(self, queries: list[Tensor], z: Tensor, distances: Tensor, sizes: dict[str, int]) -> Tensor:
        keys, scale = (self.key(z), chain(self.key_bias, distances)), self.key_size**-0.5
        matches = [nodes.einsum("uhk,nhk->uhn", q, k, scale, **sizes) for q, k in zip(queries, keys, strict=True)]
        shares = _shares(matches, nodes.einsum("nhk,nhk->hn", keys[0], keys[1], scale, **sizes), sizes)
        values = nodes.add(self.value(z), chain(self.value_bias, distances))
        return nodes.einsum("uhn,nhk->uhk", shares, values, **sizes)


def _shares(matches: list[Tensor], of_keys: Tensor, sizes: dict[str, int]) -> Tensor:
    return nodes.softmax(nodes.add(*matches, nodes.rearrange("hn->uhn", of_keys, **sizes)), sizes["n"])


def _ones(graph: Graph, size: int) -> Tensor:
    return Tensor(graph, size, constant([1] * size * graph.streams))


def _bias(graph: Graph, layers: Sequence[CNeuronBaseOCL]) -> Tensor:
    one = _ones(graph, 1)
    one.layer = layers[0]
    return chain(layers[1:], one)


class CNeuronRelativeCrossAttention(CNeuronRelativeSelfAttention):
    """The same attention, with keys and values from a projection of the net's second input."""

    type_id = type_ids.defNeuronRelativeCrossAttention
    described_by = ""

    context_units: int = integer()
    context_projection: list[CNeuronBaseOCL] = parts(follows_mode=False)  # a holder for the second input, and a map

    def __init__(
        self, setup: Setup, window: int, key_size: int, units: int, heads: int, context_window: int, context_units: int
    ) -> None:
        self.build(setup, window, key_size, units, heads, context_units, NONE)
        self.pooling.append(CNeuronMHAttentionPooling(setup, key_size, units, heads))
        self.scale = [row_map(setup, units, key_size, 4 * window, GELU), row_map(setup, units, 4 * window, window)]
        self.context_units = context_units
        self.context_projection = [
            CNeuronBaseOCL(setup, context_units * context_window),
            row_map(setup, context_units, context_window, window),
        ]

    def context(self, x: Tensor) -> Tensor:
        projection = self.context_projection[-1]
        if not isinstance(projection, CNeuronConvOCL):
            raise InputError("its projection of the second input is not a convolution")
        return projection(nodes.second_input(x.graph, projection.count * projection.window))

    def pool(self, attended: Tensor) -> Tensor:
        return chain(self.pooling[1:], attended)

    def attend(self, queries: list[Tensor], z: Tensor, distances: Tensor, sizes: dict[str, int]) -> Tensor:
        """Keys and values are wide affine maps of narrow rows, so the maps can go on the few queries and sums instead.

        They are then never formed, and so the gradient is not clipped at them.
        """
        last = (self.key, *self.key_bias[-1:], self.value, *self.value_bias[-1:])
        maps = [layer for layer in last if isinstance(layer, CNeuronConvOCL) and self._is_affine(layer)]
        if len(maps) < 4 or self.window >= self.key_size:
            return super().attend(queries, z, distances, sizes)
        key, key_bias, value, value_bias = (nodes.learned(z.graph, conv, conv.filters).tensor for conv in maps)
        z, for_keys, for_values = (
            nodes.concatenate(rows, _ones(z.graph, sizes["n"]), rows=sizes["n"])
            for rows in (z, chain(self.key_bias[:-1], distances), chain(self.value_bias[:-1], distances))
        )
        sizes, scale = sizes | dict.fromkeys("wv", self.window + 1), self.key_size**-0.5

        def product(formula: str, left: Tensor, right: Tensor, scale: float = 1.0) -> Tensor:
            return nodes.einsum(formula, left, right, scale, **sizes)

        matches = [
            product("uhw,nw->uhn", product("uhk,whk->uhw", q, matrix, scale), rows)
            for q, matrix, rows in zip(queries, (key, key_bias), (z, for_keys), strict=True)
        ]
        pairing = product("whk,vhk->whv", key, key_bias, scale)
        shares = _shares(matches, product("nhv,nv->hn", product("nw,whv->nhv", z, pairing), for_keys), sizes)
        pairs = ((z, value), (for_values, value_bias))
        return nodes.add(*(product("uhw,whk->uhk", product("uhn,nw->uhw", shares, r), m) for r, m in pairs))

    def _is_affine(self, conv: CNeuronConvOCL) -> bool:
        """LS is left out because its update needs the map's own inputs."""
        plain = type(conv) is CNeuronConvOCL and conv.activation == NONE and conv.filters.rule != LS
        return plain and conv.window == conv.step == self.window and conv.variables == 1


class CNeuronRMAT(CNeuronBaseOCL):
    """A chain of layers of one shape. Only its children can be described."""

    type_id = type_ids.defNeuronRMAT
    described_by = ""

    layers: list[CNeuronBaseOCL] = parts()

    def __init__(self, setup: Setup, size: int, blocks: int) -> None:
        check_blocks(blocks)
        super().__init__(setup, size)
        self.layers = []

    def forward(self, x: Tensor) -> Tensor:
        return chain(self.layers, x.expect(self.size))


class CNeuronDMHAttention(CNeuronRMAT):
    """`layers` blocks of self-attention and a feed-forward layer."""

    type_id = type_ids.defNeuronDMHAttention
    described_by = "window window_out count step layers"

    def __init__(self, setup: Setup, window: int, key_size: int, units: int, heads: int, blocks: int) -> None:
        super().__init__(setup, units * window, blocks)
        for _ in range(blocks):
            self.layers += [
                CNeuronRelativeSelfAttention(setup, window, key_size, units, heads),
                CNeuronMHFeedForward(setup, window, 2 * window, units, 1, heads),
            ]


class CNeuronCrossDMHAttention(CNeuronRMAT):
    """`layers` blocks of self-attention, attention to the net's second input, and a feed-forward layer."""

    type_id = type_ids.defNeuronCrossDMHAttention
    described_by = "windows[0] window_out units[0] windows[1] units[1] step layers"

    def __init__(
        self,
        setup: Setup,
        window: int,
        key_size: int,
        units: int,
        context_window: int,
        context_units: int,
        heads: int,
        blocks: int,
    ) -> None:
        super().__init__(setup, units * window, blocks)
        for _ in range(blocks):
            self.layers += [
                CNeuronRelativeSelfAttention(setup, window, key_size, units, heads),
                CNeuronRelativeCrossAttention(setup, window, key_size, units, heads, context_window, context_units),
                CNeuronMHFeedForward(setup, window, 2 * window, units, 1, heads),
            ]
