"""SpikingBrain: blocks of sparse attention over bars, linear attention over channels and a mixture of experts."""

from .constants import Constants, require
from .parts import Nets, actor, critic, embedding, forecast_layers, normed

DEFAULTS = Constants(FileName="SpikingBrain", NScenarios=20)


def spiking_brain(c: Constants = DEFAULTS) -> Nets:
    require("TopK", c.TopK, c.TopK <= c.NExperts, f"at most NExperts={c.NExperts}")
    require("TopK", c.TopK, c.TopK <= c.HistoryBars, f"at most HistoryBars={c.HistoryBars}")
    require("AttentionLayers", c.AttentionLayers, c.AttentionLayers <= 1000, "at most 1000")
    units, window = c.HistoryBars, c.NSkills
    encoder = embedding(c)
    for _ in range(c.AttentionLayers):
        encoder.append(
            normed(
                c,
                "defNeuronSpikingBrain",
                count=units,
                window=window,
                variables=c.NExperts,
                window_out=c.EmbeddingSize,
                step=c.TopK,
                probability=0.3,
            )
        )
    latent_layer = len(encoder) - 1
    encoder += forecast_layers(c, units, window)
    return Nets(
        {"encoder": encoder, "actor": actor(c, units, window), "critic": critic(c, units, window)}, latent_layer
    )
