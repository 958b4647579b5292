"""PyTorch twins of every layer class, built from a .nnw file.

They share no code with `neuronet`, the reader included. In float64 with `reference=True` their autograd checks our
backward passes; in float32 they are the peer that `benchmarks.compare` times.

To add a class, give its record a row in `nnw.LAYOUTS` and mark a module with `@twin_of(name)`.
"""

from . import attention, brain, classic, core, embedding, resnext, sdformer
from .net import TwinNet

__all__ = ["TwinNet", "attention", "brain", "classic", "core", "embedding", "resnext", "sdformer"]
