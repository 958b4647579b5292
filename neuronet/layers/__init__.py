"""The layer classes, a module for each family. Importing a class registers its type id."""

from . import (  # noqa: F401  # noqa: F401
    attention,
    classic,
    conformer,
    convolution,
    embedding,
    normalization,
    params,
    quantiles,
    s3ce_net,
    sdformerflow,
    sew_resnet,
    simple,
    spiking,
    spiking_brain,
    transformer,
)
from .base import CLASSES

globals().update({cls.__name__: cls for cls in CLASSES.values()})
__all__ = [cls.__name__ for cls in CLASSES.values()]
