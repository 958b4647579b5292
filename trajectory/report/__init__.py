"""Test's report. `page`, `charts`, `sheets` and `result_page` hold parts for other pages."""

from .result_page import write_report

__all__ = ["write_report"]
