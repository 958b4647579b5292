"""SDformerFlow: a spiking U-shaped transformer in one layer, and a forecast net of its own."""

from .constants import Constants, require
from .parts import Nets, actor, critic, embedding, layer, stfs

DEFAULTS = Constants(FileName="SDformerFlow", HistoryBars=120, NHeads=4)


def sdformer_flow(c: Constants = DEFAULTS) -> Nets:
    require("HistoryBars", c.HistoryBars, c.HistoryBars % 2 == 0, "even, since rows are merged in pairs")
    stem_widths, residual_blocks = [128, 64], 3
    level_widths, level_depths, level_heads = [64, 32, 16, 16], [2, 2, 6, 2], [3, 6, 12, 24]
    body = layer(
        "defNeuronSDformerFlow",
        count=c.HistoryBars,
        windows=[c.NSkills, *stem_widths, *level_widths],
        units=[len(stem_widths), residual_blocks, *level_depths],
        heads=level_heads,
        window_out=32,
        batch=c.BatchSize,
    )
    encoder = [*embedding(c), body]
    readers = {part.__name__: part(c, c.HistoryBars, stem_widths[-1]) for part in (stfs, actor, critic)}
    return Nets({"encoder": encoder, **readers}, len(encoder) - 1)
