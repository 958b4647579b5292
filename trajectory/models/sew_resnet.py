"""SEWResNet: eleven spiking ResNeXt blocks, three of which halve the rows and double the channels."""

from .constants import Constants, require
from .parts import Nets, actor, critic, embedding, forecast_layers, resnext_block

DEFAULTS = Constants(FileName="SEWResNet")


def sew_resnet(c: Constants = DEFAULTS) -> Nets:
    require("HistoryBars", c.HistoryBars, c.HistoryBars >= 8, "at least 8, since it is halved three times")
    units, window = c.HistoryBars, c.NSkills
    encoder = embedding(c)
    for stage in range(4):
        if stage:
            encoder.append(resnext_block(c, units, window, halve=True))
            units, window = units // 2, window * 2
        encoder += [resnext_block(c, units, window) for _ in range(2)]
    latent_layer = len(encoder) - 1
    encoder += forecast_layers(c, units, window)
    return Nets(
        {"encoder": encoder, "actor": actor(c, units, window), "critic": critic(c, units, window)}, latent_layer
    )
