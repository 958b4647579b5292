"""S3CENet: three stages of two spiking ResNeXt blocks and a third with attention, and a forecast net of its own."""

from dataclasses import replace

from .constants import Constants, require
from .parts import Nets, actor, critic, embedding, resnext_block, stfs

DEFAULTS = Constants(FileName="S3CENet")


def s3ce_net(c: Constants = DEFAULTS) -> Nets:
    require("HistoryBars", c.HistoryBars, c.HistoryBars >= 16, "at least 16, to leave 2 rows after three halvings")
    units, window = c.HistoryBars, c.NSkills
    encoder = embedding(c)
    for _ in range(3):
        encoder += [resnext_block(c, units, window) for _ in range(2)]
        halving = resnext_block(c, units, window, halve=True)
        encoder.append(
            replace(halving, type="defNeuronSSAMResNeXtBlock", step=c.NHeads, window_out=c.EmbeddingSize // 2)
        )
        units, window = units // 2, window * 2
    readers = {part.__name__: part(c, units, window) for part in (stfs, actor, critic)}
    return Nets({"encoder": encoder, **readers}, len(encoder) - 1)
