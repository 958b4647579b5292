"""The classic Transformer blocks. Sequences are [count][window], and `step` heads have keys of `window_out`."""

import numpy as np

from .. import type_ids
from ..description import ADAM_MINI, GELU, LS, NONE, LReLU
from ..engine import nodes
from ..engine.graph import Tensor
from ..engine.stored import RoomyWeights
from ..errors import InputError
from .attention import check_blocks
from .base import CNeuronBaseOCL, Setup, chain, initial_weights
from .collection import scratch, weight_sets
from .convolution import CNeuronConvOCL, row_map
from .fields import integer, number, part
from .simple import CNeuronTransposeOCL

FEWEST_KEPT = 3  # scores in a row of sparse attention


def _halved_residual(x: Tensor, branch: Tensor, window: int) -> Tensor:
    return nodes.normalize(nodes.add(x, branch, weights=(0.5, 0.5)), window)


class CNeuronMLMHAttentionOCL(CNeuronBaseOCL):
    """`layers` blocks of self-attention and a feed-forward layer, whose second map has the activation.

    As in the original, a row of attention weights is divided by its sum only if that is above 1.
    """

    type_id = type_ids.defNeuronMLMHAttentionOCL
    described_by = "window window_out step count layers activation"

    blocks: int = integer()
    heads: int = integer()
    window: int = integer()
    units: int = integer()
    key_size: int = integer()
    qkv_lengths: list[int] = scratch()
    qkv: list[RoomyWeights] = weight_sets(RoomyWeights)
    score_lengths: list[int] = scratch()
    attended_lengths: list[int] = scratch()
    map_lengths: list[int] = scratch()
    maps: list[RoomyWeights] = weight_sets(RoomyWeights, together=3)  # each block's: heads to window, widen, narrow

    def __init__(
        self, setup: Setup, window: int, key_size: int, heads: int, units: int, blocks: int, activation: int
    ) -> None:
        check_blocks(blocks)
        super().__init__(setup, units * window, activation)
        self.blocks, self.heads, self.window, self.units, self.key_size = blocks, heads, window, units, key_size
        width = heads * key_size
        self.qkv_lengths, self.score_lengths = [3 * units * width] * 2 * blocks, [units * units * heads] * 2 * blocks
        self.attended_lengths = [units * width] * 2 * blocks
        self.map_lengths = [self.size, 4 * self.size, self.size] * 2 * blocks
        self.qkv, self.maps = [], []
        for _ in range(blocks):
            self.qkv.append(self._fresh(window, 3 * width))
            # The original reserves a bias for each head, and a second moment of ADAM_MINI for each unit.
            self.maps.append(self._fresh(width, window, (width + heads) * window, self.size))
            self.maps += [self._fresh(window, 4 * window), self._fresh(4 * window, window)]

    def _fresh(self, inputs: int, outputs: int, size: int = 0, mini_moments: int = 0) -> RoomyWeights:
        moments = (mini_moments or outputs) if self.optimization == ADAM_MINI else None
        return RoomyWeights.fresh(initial_weights(size or (inputs + 1) * outputs, inputs), self.optimization, moments)

    def link(self) -> None:
        if self.optimization == LS:
            raise InputError("its record has no room for the optimizer LS")
        if (len(self.qkv), len(self.maps)) != (self.blocks, 3 * self.blocks):
            raise InputError(f"it does not hold the weights of {self.blocks} blocks")

    def _mapped(self, x: Tensor, weights: RoomyWeights, outputs: int, activation: int = NONE) -> Tensor:
        inputs = x.size // self.units
        weights.reshape(1, outputs, inputs)
        return nodes.linear(x, nodes.learned(x.graph, self, weights), inputs, outputs, activation)

    def attention_weights(self, q: Tensor, k: Tensor, sizes: dict[str, int]) -> Tensor:
        scores = nodes.einsum("uhk,nhk->hun", q, k, self.key_size**-0.5, **sizes)
        return nodes.softmax(scores, self.units, floored=True)

    def forward(self, x: Tensor) -> Tensor:
        x, window, width = x.expect(self.units * self.window), self.window, self.heads * self.key_size
        sizes = {"u": self.units, "n": self.units, "h": self.heads, "k": self.key_size}
        for block, qkv in enumerate(self.qkv):
            join, widen, narrow = self.maps[3 * block : 3 * block + 3]
            q, k, v = nodes.split(self._mapped(x, qkv, 3 * width), width, width, width)
            attended = nodes.einsum("hun,nhk->uhk", self.attention_weights(q, k, sizes), v, **sizes)
            x = _halved_residual(x, self._mapped(attended, join, window), window)
            wide = self._mapped(x, widen, 4 * window, GELU)
            x = _halved_residual(x, self._mapped(wide, narrow, window, self.activation), window)
        return x


class CNeuronMLMHSparseAttention(CNeuronMLMHAttentionOCL):
    """Each query attends to the share `probability` of the keys that score best, with scores divided by the best."""

    type_id = type_ids.defNeuronMLMHSparseAttentionOCL
    described_by = "window window_out step count layers activation probability"

    share: float = number("<f")

    def __init__(
        self,
        setup: Setup,
        window: int,
        key_size: int,
        heads: int,
        units: int,
        blocks: int,
        activation: int,
        share: float,
    ) -> None:
        if not 0 <= share <= 1:
            raise InputError(f"its probability must be from 0 to 1, and is {share:g}")
        super().__init__(setup, window, key_size, heads, units, blocks, activation)
        self.share = float(np.float32(share))

    def attention_weights(self, q: Tensor, k: Tensor, sizes: dict[str, int]) -> Tensor:
        kept = max(int(np.float32(self.units) * np.float32(min(self.share, 1))), FEWEST_KEPT)
        scores = nodes.einsum("uhk,nhk->hun", q, k, **sizes)
        return nodes.softmax(nodes.sparse_scores(scores, self.units, kept, self.key_size**-0.5), self.units)


class CNeuronMH2AttentionOCL(CNeuronBaseOCL):
    """One block in which the input's rows attend to its columns."""

    type_id = type_ids.defNeuronMH2AttentionOCL
    described_by = "window window_out step count"

    query: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    key_value: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    transpose: CNeuronTransposeOCL = part(CNeuronTransposeOCL, follows_mode=False)
    join: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    widen: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    narrow: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    units: int = integer()
    window: int = integer()
    heads: int = integer()
    key_size: int = integer()

    def __init__(self, setup: Setup, window: int, key_size: int, heads: int, units: int) -> None:
        super().__init__(setup, units * window)
        self.units, self.window, self.heads, self.key_size = units, window, heads, key_size
        width = heads * key_size
        self.query, self.key_value = row_map(setup, units, window, width), row_map(setup, window, units, 2 * width)
        self.transpose, self.join = CNeuronTransposeOCL(setup, units, window), row_map(setup, units, width, window)
        self.widen, self.narrow = row_map(setup, units, window, 4 * window), row_map(setup, units, 4 * window, window)

    def context(self, x: Tensor) -> Tensor:
        """The rows that keys and values come from."""
        return self.transpose(x)

    def forward(self, x: Tensor) -> Tensor:
        width = self.heads * self.key_size
        k, v = nodes.split(self.key_value(self.context(x.expect(self.size))), width, width)
        sizes = {"u": self.units, "n": k.size // width, "h": self.heads, "k": self.key_size}
        scores = nodes.einsum("uhk,nhk->hun", self.query(x), k, self.key_size**-0.5, **sizes)
        attended = nodes.einsum("hun,nhk->uhk", nodes.softmax(scores, sizes["n"]), v, **sizes)
        x = _halved_residual(x, self.join(attended), self.window)
        return _halved_residual(x, chain([self.widen, self.narrow], x), self.window)


class CNeuronCrossAttention(CNeuronMH2AttentionOCL):
    """The same block, attending to the net's second input, [units[1]][windows[1]]."""

    type_id = type_ids.defNeuronCrossAttenOCL
    described_by = "windows[0] window_out step units[0] windows[1] units[1]"

    context_window: int = integer()
    context_units: int = integer()

    def __init__(
        self, setup: Setup, window: int, key_size: int, heads: int, units: int, context_window: int, context_units: int
    ) -> None:
        super().__init__(setup, window, key_size, heads, units)
        self.context_window, self.context_units = context_window, context_units
        self.key_value = row_map(setup, context_units, context_window, 2 * heads * key_size)
        self.widen.activation = LReLU

    def context(self, x: Tensor) -> Tensor:
        return nodes.second_input(x.graph, self.context_units * self.context_window)
