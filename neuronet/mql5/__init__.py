"""Reads the nets that an MQL5 `Trajectory.mqh` describes. See docs/importing.md."""

from .importer import Imported, import_descriptions
from .source import SourceError

__all__ = ["Imported", "SourceError", "import_descriptions"]
