"""Where inference here departs from an unmended MQL5 library. `docs/metatrader.md` says how to mend a copy of it."""

from collections.abc import Callable, Sequence
from typing import Any, NamedTuple

from . import type_ids as ids
from .layers.base import CNeuronBaseOCL
from .layers.convolution import CNeuronMHConvOCL

RANKED_IN_ONE_BLOCK = 64


class Mend(NamedTuple):
    name: str
    sentence: str
    type_ids: tuple[int, ...]
    applies: Callable[[Any], bool] = lambda layer: True

    def __str__(self) -> str:
        return f"{self.name}: {self.sentence}"


_SUMMING_IN_LOCAL_MEMORY = (
    ids.defNeuronConcatDiff,
    ids.defNeuronSoftMaxOCL,
    ids.defNeuronSparseSoftMax,
    ids.defNeuronMHFeedForward,
    ids.defNeuronRelativeSelfAttention,
    ids.defNeuronRelativeCrossAttention,
    ids.defNeuronSSAM,
    ids.defNeuronEmbeddingOCL,
    ids.defNeuronMH2AttentionOCL,
    ids.defNeuronCrossAttenOCL,
)

MENDS = {
    mend.name: mend
    for mend in (
        Mend(
            "E1",
            "ConcatDiff uses its own shape; the original takes it from the device's work-group.",
            (ids.defNeuronConcatDiff,),
        ),
        Mend("E8", "The VAE gives its mean in inference; the original draws a sample.", (ids.defNeuronVAEOCL,)),
        Mend(
            "reduction-race",
            "Sums and maxima are the same on every device; the original's have a race on some.",
            _SUMMING_IN_LOCAL_MEMORY,
        ),
        Mend(
            "A13",
            "Relative attention is the same on every device; the original's has a race on some.",
            (ids.defNeuronRelativeSelfAttention, ids.defNeuronRelativeCrossAttention),
        ),
        Mend(
            "A7",
            "MHConv reads 0 for a bias that lies past its weights; the original reads beyond the buffer.",
            (ids.defNeuronMHConvOCL,),
            CNeuronMHConvOCL.reads_past_its_weights,
        ),
        Mend(
            "B1",
            "GateLineAttention scales its state by its gates; the original uses uninitialised memory.",
            (ids.defNeuronGateLineAttention,),
        ),
        Mend(
            "B2",
            "MoEConv mixes a whole matrix for each row; the original leaves most of it at 1.",
            (ids.defNeuronMoEConv,),
        ),
        Mend(
            "B3",
            f"SparseSoftMax keeps each row's largest values; the original misranks rows of over {RANKED_IN_ONE_BLOCK}.",
            (ids.defNeuronSparseSoftMax,),
            lambda layer: layer.columns > RANKED_IN_ONE_BLOCK,
        ),
        Mend(
            "S2",
            "SSAM's attention buffer has its full size; the original leaves it too small after Load.",
            (ids.defNeuronSSAM,),
        ),
        Mend(
            "S3",
            "SSAM's attention buffer is on the net's device; the original leaves it on the one it was loaded on.",
            (ids.defNeuronSSAM,),
        ),
        Mend("S7", "STFS reads its input; the original reads one tensor past it.", (ids.defNeuronSTFS,)),
        Mend(
            "D1",
            "MSRes and SDSA obey inference mode; the original keeps their norms adapting.",
            (ids.defNeuronMSRes, ids.defNeuronSDSA),
        ),
        Mend(
            "norm-bypass",
            "A BatchNorm that averages over at most 1 sample passes its input on; the original writes no output.",
            (ids.defNeuronBatchNormOCL, ids.defNeuronBatchNormWithNoise, ids.defNeuronSpikeConvBlock),
            lambda layer: layer.averaging <= 1,
        ),
        Mend(
            "fqf-product",
            "FQF multiplies its whole input by its embedding; the original leaves half of the product stale.",
            (ids.defNeuronFQF, ids.defNeuronSoftActorCritic),
        ),
        Mend(
            "sac-mean",
            "SoftActorCritic uses the mean of its quantiles in inference; the original draws one.",
            (ids.defNeuronSoftActorCritic,),
        ),
        Mend(
            "lstm-indexing",
            "Each LSTM gate has its own weights and sees every input; the original's share rows and miscount inputs.",
            (ids.defNeuronLSTMOCL,),
        ),
        Mend(
            "conformer-sum",
            "The Conformer divides attention by each row's sum; the original adds wrong terms in rows of over 64.",
            (ids.defNeuronConformerOCL,),
            lambda layer: layer.units > RANKED_IN_ONE_BLOCK,
        ),
    )
}


def mends_for(layers: Sequence[CNeuronBaseOCL]) -> list[Mend]:
    """The mends that MetaTrader needs to compute what these layers do here: a net's `layers`, or those from `check`."""
    parts = [part for layer in layers[1:] for _, part in layer.walk("")]
    return [
        mend for mend in MENDS.values() if any(part.type_id in mend.type_ids and mend.applies(part) for part in parts)
    ]
