"""NeuroNet for Python: Dmitriy Gizlyk's MQL5 library of neural networks, on OpenCL."""

from .description import *  # noqa: F403
from .errors import *  # noqa: F403
from .type_ids import *  # noqa: F403
