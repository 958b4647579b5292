"""`neuronet inspect`."""

import json
from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.option(
    "--depth",
    type=click.IntRange(min=0),
    help="How many levels of inner objects to list.  [default: 1, or all with --json]",
)
@click.option("--json", "as_json", is_flag=True, help="Print one JSON object.")
def command(file: Path, depth: int | None, as_json: bool) -> None:
    """Show the layers of a .nnw FILE, who saved it, and how MetaTrader's results differ. It needs no device.

    A layer's parameters and bytes include its inner objects. A dense layer's weights are stored, and counted, in the
    layer before it.
    """
    from neuronet import inspection, read_model

    found = inspection.summary(read_model(file), 1 if depth is None and not as_json else depth)
    click.echo(json.dumps(found, indent=1) if as_json else inspection.as_text(found))
