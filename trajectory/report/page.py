"""The parts that pages are made of. Each escapes plain strings, and takes the others' results as they are."""

import os
from collections.abc import Iterable
from typing import Any, NamedTuple

import jinja2
from markupsafe import Markup
from plotly.offline import get_plotlyjs

from neuronet.files import replacing

_templates = jinja2.Environment(
    loader=jinja2.PackageLoader("trajectory.report", "."), autoescape=True, undefined=jinja2.StrictUndefined
)
_macros: Any = _templates.get_template("parts.html").module

banner = _macros.banner  # (text, tone="plain"); the other tones are good, bad and warning
tiles = _macros.tiles  # (Tiles)
section = _macros.section  # (title, note, *parts)
columns = _macros.columns  # (*parts), side by side
table = _macros.table  # (rows, header=(), kind="figures"); the kind "text" aligns left


class Tile(NamedTuple):
    label: str
    value: str
    note: str = ""
    tone: str = ""  # good or bad


def write_page(path: str | os.PathLike[str], title: str, subtitle: str, parts: Iterable[str]) -> None:
    """One HTML file that holds the plotting library too, and may fetch nothing."""
    html = _macros.page(title, subtitle, parts, Markup(get_plotlyjs()))
    with replacing(path) as file:
        file.write(html.encode("utf-8", "replace"))
