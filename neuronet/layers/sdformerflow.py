"""SDformerFlow. Here the neuron comes before the convolution, so layers pass real numbers to each other."""

from collections.abc import Sequence
from itertools import pairwise

from .. import type_ids
from ..engine import nodes
from ..engine.graph import Tensor
from ..errors import InputError
from .base import CNeuronBaseOCL, Setup, chain
from .convolution import CNeuronConvOCL, CNeuronMultiWindowsConvOCL
from .fields import integer, part, parts
from .normalization import SILENT_SCALE, CNeuronBatchNormOCL
from .spiking import CNeuronSpikeActivation

DIVERSITY_DEPTH = 50
MOST_LAYERS, MOST_LEVELS = 1000, 16


class CNeuronAddToStack(CNeuronBaseOCL):
    """[variables][window] to [variables][count][window]: the last `count` inputs, newest first."""

    type_id = type_ids.defNeuronAddToStack
    described_by = "count window variables"

    depth: int = integer()
    window: int = integer()
    variables: int = integer()

    def __init__(self, setup: Setup, depth: int, window: int, variables: int) -> None:
        super().__init__(setup, variables * depth * window)
        self.depth, self.window, self.variables = depth, window, variables

    def forward(self, x: Tensor) -> Tensor:
        return nodes.push(
            x.expect(self.variables * self.window), x.graph.state(self, self.size), self.depth, self.window
        )


class CNeuronSpikeConvBlock(CNeuronBatchNormOCL):
    """norm(convolution(spiking neuron(x)))."""

    type_id = type_ids.defNeuronSpikeConvBlock
    described_by = "window step window_out count variables"

    neuron: CNeuronSpikeActivation = part(CNeuronSpikeActivation)
    conv: CNeuronConvOCL = part(CNeuronConvOCL)
    stack: CNeuronAddToStack = part(CNeuronAddToStack)  # fed a loss that is always 0 in the original: only in the file

    def __init__(
        self, setup: Setup, window: int, step: int, window_out: int, count: int, variables: int = 1, scale: float = 1.0
    ) -> None:
        super().__init__(setup, variables * count * window_out, scale=scale)
        self.neuron = CNeuronSpikeActivation(setup, (window - step + step * count) * variables)
        self.conv = CNeuronConvOCL(setup, window, step, window_out, count, variables)
        self.stack = CNeuronAddToStack(setup, DIVERSITY_DEPTH, self.neuron.size, 1)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.conv(self.neuron(x)))


def _block(
    setup: Setup, rows: int, inputs: int, outputs: int, variables: int = 1, scale: float = 1.0
) -> CNeuronSpikeConvBlock:
    return CNeuronSpikeConvBlock(setup, inputs, inputs, outputs, rows, variables, scale)


class CNeuronSpikePatchStak(CNeuronAddToStack):
    """A stack of the inputs, each first mapped from `window` to `window_out` by a SpikeConvBlock."""

    type_id = type_ids.defNeuronSpikePatchStak
    described_by = "count window window_out variables"

    block: CNeuronSpikeConvBlock = part(CNeuronSpikeConvBlock)

    def __init__(self, setup: Setup, depth: int, window: int, window_out: int, variables: int) -> None:
        super().__init__(setup, depth, window_out, variables)
        self.block = _block(setup, variables, window, window_out)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.block(x))


class CNeuronMSRes(CNeuronBaseOCL):
    """x plus two SpikeConvBlocks that double the width and bring it back."""

    type_id = type_ids.defNeuronMSRes
    described_by = "count window variables"
    inner_mode_is_fixed = True  # the original never sets the flag again, so a saved 0 would freeze it for good

    flow: list[CNeuronBaseOCL] = parts()

    def __init__(self, setup: Setup, count: int, window: int, variables: int = 1) -> None:
        super().__init__(setup, variables * count * window)
        self.flow = [
            _block(setup, count, window, 2 * window, variables),
            _block(setup, count, 2 * window, window, variables, SILENT_SCALE),
        ]

    def forward(self, x: Tensor) -> Tensor:
        return nodes.add(x, chain(self.flow, x.expect(self.size)))


class CNeuronSpikeQKAttention(CNeuronBaseOCL):
    """In each row and head, the queries fire one spike that passes, blocks or negates the keys. Rows do not meet."""

    type_id = type_ids.defNeuronSpikeQKAttention
    described_by = "count window step window_out"

    qk: CNeuronSpikeConvBlock = part(CNeuronSpikeConvBlock)
    qk_neuron: CNeuronSpikeActivation = part(CNeuronSpikeActivation)
    score: CNeuronMultiWindowsConvOCL = part(CNeuronMultiWindowsConvOCL)
    score_neuron: CNeuronSpikeActivation = part(CNeuronSpikeActivation)
    projection: list[CNeuronBaseOCL] = parts()  # a holder for the gated keys, and a block

    def __init__(self, setup: Setup, count: int, window: int, heads: int, key_size: int) -> None:
        super().__init__(setup, count * window)
        width = heads * key_size
        self.qk = _block(setup, count, window, 2 * width)
        self.qk_neuron = CNeuronSpikeActivation(setup, self.qk.size)
        self.score = CNeuronMultiWindowsConvOCL(setup, [key_size] * heads, 1, count, 1)
        self.score_neuron = CNeuronSpikeActivation(setup, count * heads)
        self.projection = [
            CNeuronBaseOCL(setup, count * width),
            _block(setup, count, width, window, scale=SILENT_SCALE),
        ]

    def forward(self, x: Tensor) -> Tensor:
        q, k = nodes.split(self.qk_neuron(self.qk(x.expect(self.size))), *[sum(self.score.windows)] * 2)
        gated = nodes.scale_rows(self.score_neuron(self.score(q).expect(q.size // self.score.windows[0])), k)
        return nodes.add(x, chain(self.projection[1:], gated))


class CNeuronSDSA(CNeuronMSRes):
    """Spike-driven self-attention: a SpikeQKAttention, then an MSRes."""

    type_id = type_ids.defNeuronSDSA
    described_by = CNeuronSpikeQKAttention.described_by

    attention: CNeuronSpikeQKAttention = part(CNeuronSpikeQKAttention)

    def __init__(self, setup: Setup, count: int, window: int, heads: int, key_size: int) -> None:
        super().__init__(setup, count, window)
        self.attention = CNeuronSpikeQKAttention(setup, count, window, heads, key_size)

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(self.attention(x))


class CNeuronSDformerUBlock(CNeuronSpikeConvBlock):
    """One level of the U: SDSAs and a merge of row pairs, the next level, and a block that joins the two."""

    type_id = type_ids.defNeuronSDformerUBlock
    described_by = "count windows heads units? window_out"

    encoder: list[CNeuronBaseOCL] = parts()
    neck: CNeuronBaseOCL = part()

    def __init__(
        self,
        setup: Setup,
        count: int,
        widths: Sequence[int],
        heads: Sequence[int],
        depths: Sequence[int],
        key_size: int,
    ) -> None:
        if not 0 < len(depths) <= min(len(heads), len(widths) - 1, MOST_LEVELS) or sum(depths) > MOST_LAYERS:
            raise InputError(
                f"each of its 1 to {MOST_LEVELS} levels needs a depth in units ({MOST_LAYERS} in all at most), "
                "a number in heads, and a width in windows after the input's"
            )
        width, inner = widths[:2]
        super().__init__(setup, 2 * inner, 2 * inner, width, count)
        self.encoder = [CNeuronSDSA(setup, count, width, heads[0], key_size) for _ in range(depths[0])]
        self.encoder.append(_block(setup, (count + 1) // 2, 2 * width, 2 * inner))
        if len(depths) == 1:
            self.neck = CNeuronMSRes(setup, count, inner)
        else:
            self.neck = CNeuronSDformerUBlock(setup, count, widths[1:], heads[1:], depths[1:], key_size)

    def forward(self, x: Tensor) -> Tensor:
        if self.conv.count % 2:
            raise InputError(f"it merges pairs of rows, so its count must be even, and is {self.conv.count}")
        encoded = chain(self.encoder, x)
        return super().forward(nodes.concatenate(encoded, self.neck(encoded), rows=self.conv.count))


class CNeuronSDformerFlow(CNeuronSDformerUBlock):
    """A stem of units[0] SpikeConvBlocks and units[1] MSRes, then the U, whose depths are the rest of `units`."""

    type_id = type_ids.defNeuronSDformerFlow
    stray = CNeuronSpikePatchStak

    stem: list[CNeuronBaseOCL] = parts()

    def __init__(
        self, setup: Setup, count: int, widths: Sequence[int], heads: Sequence[int], units: Sequence[int], key_size: int
    ) -> None:
        if len(units) != len(heads) + 2 or not 0 < sum(units[:2]) <= MOST_LAYERS:
            raise InputError(
                "its units must be the stem's blocks and MSRes, not both 0, then a depth for each of heads"
            )
        blocks, residuals, *depths = units
        super().__init__(setup, count, widths[blocks:], heads, depths, key_size)
        self.stem = [_block(setup, count, inputs, outputs) for inputs, outputs in pairwise(widths[: blocks + 1])]
        self.stem += [CNeuronMSRes(setup, count, widths[blocks]) for _ in range(residuals)]

    def forward(self, x: Tensor) -> Tensor:
        return super().forward(chain(self.stem, x))
