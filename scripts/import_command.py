import json
from pathlib import Path
from typing import Any

import click


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option("-D", "defines", multiple=True, metavar="NAME=VALUE", help="Replace a macro or a global of the file.")
def command(file: Path, defines: tuple[str, ...]) -> None:
    """Print the constants and nets of a Trajectory.mqh as JSON.

    `study` and `test --model` take the JSON, or the file itself. Notes go to standard error.
    """
    from neuronet.mql5 import import_descriptions
    from trajectory.models import parse_defines

    imported = import_descriptions(file, parse_defines(defines))
    click.echo(_one_layer_a_line(imported.to_json()))
    for note in imported.notes:
        click.echo(note, err=True)


def _one_layer_a_line(data: Any, indent: str = "") -> str:
    inner = indent + "  "
    if isinstance(data, dict) and data:
        lines = [f"{inner}{json.dumps(key)}: {_one_layer_a_line(value, inner)}" for key, value in data.items()]
        return "{\n" + ",\n".join(lines) + f"\n{indent}}}"
    if isinstance(data, list) and data:
        return "[\n" + ",\n".join(inner + json.dumps(item) for item in data) + f"\n{indent}]"
    return json.dumps(data)
