"""SDformerFlow and its parts."""

import torch
from torch import Tensor, nn

from .builder import Builder, Chain, twin_of
from .core import norm
from .nnw import Record


@twin_of("Stack")
class Stack(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.entries = build.state(record.variables, record.depth, record.window)

    def forward(self, x: Tensor) -> Tensor:
        entries = torch.cat([x.reshape_as(self.entries[:, :, :1]), self.entries[:, :, :-1]], 2)
        self.entries = entries.detach()
        return entries.flatten(1)


@twin_of("PatchStack")
def patch_stack(record: Record, build: Builder) -> nn.Module:
    return Chain([build(record.block), Stack(record, build)])


@twin_of("ConvBlock")
def conv_block(record: Record, build: Builder) -> nn.Module:
    return Chain([build(record.neuron), build(record.conv), norm(record, build)])


@twin_of("MSRes")
class MSRes(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.branch = build.chain(record.chain)

    def forward(self, x: Tensor) -> Tensor:
        return x + self.branch(x)


@twin_of("QKAttention")
class QKAttention(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.qk = build.chain([record.qk, record.qk_neuron])
        self.score = build.chain([record.score, record.score_neuron])
        self.projection = build(record.projection[1])
        self.heads, self.key_size = len(record.score.widths), record.score.widths[0]

    def forward(self, x: Tensor) -> Tensor:
        query, key = self.qk(x).view(len(x), -1, 2, self.heads, self.key_size).unbind(2)
        gated = self.score(query.flatten(1)).view(len(x), -1, self.heads, 1) * key
        return x + self.projection(gated.flatten(1))


@twin_of("SDSA")
def sdsa(record: Record, build: Builder) -> nn.Module:
    return Chain([build(record.attention), MSRes(record, build)])


@twin_of("UBlock")
class UBlock(nn.Module):
    def __init__(self, record: Record, build: Builder) -> None:
        super().__init__()
        self.encoder, self.neck, self.decoder = (
            build.chain(record.encoder),
            build(record.neck),
            conv_block(record, build),
        )
        self.width = record.conv.window // 2

    def forward(self, x: Tensor) -> Tensor:
        encoded = self.encoder(x)
        rows = [part.view(len(x), -1, self.width) for part in (encoded, self.neck(encoded))]
        return self.decoder(torch.cat(rows, 2).flatten(1))


@twin_of("SDformerFlow")
def sdformer_flow(record: Record, build: Builder) -> nn.Module:
    return build.chain(record.stem).append(UBlock(record, build))
