"""The four models' descriptions, and `resolve_model`, which also takes a user's own."""

from .constants import SMALL, Constants, parse_defines
from .model import Model
from .resolve import MODEL_NAMES, resolve_model

__all__ = ["MODEL_NAMES", "SMALL", "Constants", "Model", "parse_defines", "resolve_model"]
