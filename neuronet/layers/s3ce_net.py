"""S3CE-Net: spiking self-attention, the block that uses it, and the sampling head."""

from .. import type_ids
from ..description import SoftPlus
from ..engine import nodes
from ..engine.graph import Tensor
from .base import CNeuronBaseOCL, Setup
from .convolution import CNeuronConvOCL
from .fields import integer, part
from .normalization import SILENT_SCALE, CNeuronBatchNormOCL
from .params import CParams
from .sew_resnet import CNeuronSpikeResNeXtBlock
from .spiking import CNeuronSpikeActivation, CNeuronSpikeConv

VIEWS = 5


class CNeuronSSAM(CNeuronSpikeActivation):
    """Self-attention between spiking queries, keys and values, with a learned bias on the diagonal.

    Masked, row i sees the rows from i on: row 0 is the newest bar, so that is itself and its past.
    """

    type_id = type_ids.defNeuronSSAM
    described_by = "count window step? window_out? probability"

    qkv: CNeuronSpikeConv = part(CNeuronSpikeConv)
    diagonal_bias: CParams = part(CParams)
    projection: CNeuronSpikeConv = part(CNeuronSpikeConv)
    norm: CNeuronBatchNormOCL = part(CNeuronBatchNormOCL)
    units: int = integer()
    heads: int = integer()
    key_size: int = integer()
    masked: int = integer(least=0)

    def __init__(
        self, setup: Setup, units: int, window: int, heads: int, key_size: int, masked: float, scale: float = 1.0
    ) -> None:
        super().__init__(setup, units * window)
        self.units, self.heads, self.key_size, self.masked = units, max(heads, 1), max(key_size, 1), int(masked != 0)
        width = self.heads * self.key_size
        self.qkv = CNeuronSpikeConv(setup, window, window, 3 * width, units)
        self.diagonal_bias = CParams(setup, units)
        self.projection = CNeuronSpikeConv(setup, width, width, window, units)
        self.norm = CNeuronBatchNormOCL(setup, self.size, scale=scale)

    def forward(self, x: Tensor) -> Tensor:
        sizes = {"i": self.units, "j": self.units, "h": self.heads, "d": self.key_size}
        q, k, v = nodes.split(self.qkv(x.expect(self.size)), *[self.heads * self.key_size] * 3)
        scores = nodes.einsum("ihd,jhd->hij", q, k, **sizes)
        weights = nodes.softmax(scores, self.units, self.diagonal_bias.tensor(x.graph), bool(self.masked))
        attended = self.projection(nodes.einsum("hij,jhd->ihd", weights, v, **sizes))
        return super().forward(self.norm(nodes.normalize(nodes.add(x, attended), self.size // self.units)))


class CNeuronSSAMResNeXtBlock(CNeuronSpikeResNeXtBlock):
    """The ResNeXt block with attention after each bottleneck: masked between bars, and unmasked between channels."""

    type_id = type_ids.defNeuronSSAMResNeXtBlock
    described_by = CNeuronSpikeResNeXtBlock.described_by + " step? window_out?"

    between_units: CNeuronSSAM = part(CNeuronSSAM)
    between_channels: CNeuronSSAM = part(CNeuronSSAM)

    bottleneck_scale = 1.0  # the attention ends each branch, and has nothing to learn from a silent input

    def __init__(
        self,
        setup: Setup,
        channels: int,
        channels_out: int,
        units: int,
        units_out: int,
        group: int,
        groups: int,
        heads: int,
        key_size: int,
    ) -> None:
        super().__init__(setup, channels, channels_out, units, units_out, group, groups)
        self.between_units = CNeuronSSAM(setup, units_out, channels_out, heads, key_size, True, SILENT_SCALE)
        self.between_channels = CNeuronSSAM(setup, channels_out, units_out, heads, key_size, False, SILENT_SCALE)

    def branches(self, x: Tensor, turned: Tensor) -> tuple[Tensor, Tensor]:
        straight, turned = super().branches(x, turned)
        return self.between_units(straight), self.between_channels(turned)


class CNeuronSTFS(CNeuronBaseOCL):
    """Maps the channels and then the units. In training, four masked views learn beside the output.

    A view gets the output's gradient plus `consistency` times its distance from the output. At 1, all five have one
    target; a loss that is scaled down should scale this too, before the net's first step.
    """

    type_id = type_ids.defNeuronSTFS
    described_by = "windows[0] windows[1] units[0] units[1] activation"

    along_channels: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)
    along_units: CNeuronConvOCL = part(CNeuronConvOCL, follows_mode=False)

    consistency = 1.0

    def __init__(
        self, setup: Setup, channels: int, channels_out: int, units: int, units_out: int, activation: int
    ) -> None:
        super().__init__(setup, units_out * channels_out)
        self.along_channels = CNeuronConvOCL(setup, channels, channels, channels_out, units, VIEWS, SoftPlus)
        self.along_units = CNeuronConvOCL(setup, units, units, units_out, channels_out, VIEWS, activation)

    def forward(self, x: Tensor) -> Tensor:
        graph, first, second = x.graph, self.along_channels, self.along_units
        units, channels, views = second.window, first.window, VIEWS if graph.training else 1
        x.expect(units * channels)
        if graph.training:
            x = nodes.views(x, *(nodes.random_mask(graph, length, length // 2) for length in (units, channels)))
        x = nodes.rearrange("vuc->vcu", first.convolve(x, views), v=views, u=units, c=first.window_out)
        x = nodes.rearrange("vcu->vuc", second.convolve(x, views), v=views, u=second.window_out, c=first.window_out)
        return nodes.first_view(x, self.consistency) if graph.training else x
