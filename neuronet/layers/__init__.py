"""The layer classes, a module for each family. Importing a class registers its type id."""

# ruff: noqa: F401
import typing

from .attention import (
    CNeuronCrossDMHAttention,
    CNeuronDMHAttention,
    CNeuronMHAttentionPooling,
    CNeuronMHFeedForward,
    CNeuronRelativeCrossAttention,
    CNeuronRelativeSelfAttention,
    CNeuronRMAT,
)
from .base import CLASSES, CNeuronBaseOCL
from .classic import CNeuronConcatenate, CNeuronEmbeddingOCL, CNeuronLSTMOCL, CNeuronMultiModel, CNeuronPositionEncoder
from .conformer import CNeuronConformer, CNeuronNODEOCL
from .convolution import CNeuronConvOCL, CNeuronMHConvOCL, CNeuronMultiWindowsConvOCL, CNeuronProofOCL
from .embedding import CMamba4CastEmbeding, CNeuronConcatDiff, CNeuronTSPositionEncoder
from .normalization import CNeuronBatchNormOCL, CNeuronBatchNormWithNoise, CNeuronRevINDenormOCL
from .params import CParams
from .quantiles import CNeuronFQF, CNeuronSoftActorCritic
from .s3ce_net import CNeuronSSAM, CNeuronSSAMResNeXtBlock, CNeuronSTFS
from .sdformerflow import (
    CNeuronAddToStack,
    CNeuronMSRes,
    CNeuronSDformerFlow,
    CNeuronSDformerUBlock,
    CNeuronSDSA,
    CNeuronSpikeConvBlock,
    CNeuronSpikePatchStak,
    CNeuronSpikeQKAttention,
)
from .sew_resnet import CNeuronSpikeResNeXtBlock, CNeuronSpikeResNeXtBottleneck, CNeuronSpikeResNeXtResidual
from .simple import (
    CVAE,
    CNeuronDropoutOCL,
    CNeuronSoftMaxOCL,
    CNeuronTransposeOCL,
    CNeuronTransposeRCDOCL,
    CNeuronTransposeVRCOCL,
)
from .spiking import CNeuronSpikeActivation, CNeuronSpikeConv
from .spiking_brain import (
    CNeuronGateLineAttention,
    CNeuronGraphons,
    CNeuronMoEConv,
    CNeuronSparseSoftMax,
    CNeuronSpikeSparseAttention,
    CNeuronSpikingBrain,
)
from .transformer import (
    CNeuronCrossAttention,
    CNeuronMH2AttentionOCL,
    CNeuronMLMHAttentionOCL,
    CNeuronMLMHSparseAttention,
)

if not typing.TYPE_CHECKING:  # a type checker cannot evaluate this list, and finds the imports without it
    __all__ = [cls.__name__ for cls in CLASSES.values()]
