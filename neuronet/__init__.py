"""NeuroNet for Python: Dmitriy Gizlyk's MQL5 library of neural networks, on OpenCL."""

from .description import *  # noqa: F403
from .engine.buffers import CBufferFloat as CBufferFloat
from .engine.device import COpenCLMy as COpenCLMy
from .engine.device import open_device as open_device
from .errors import *  # noqa: F403
from .layers import *  # noqa: F403
from .mends import MENDS as MENDS
from .mends import mends_for as mends_for
from .model_file import ModelFile as ModelFile
from .model_file import read_model as read_model
from .net import CNet as CNet
from .structure import check as check
from .type_ids import *  # noqa: F403
