import sys
from pathlib import Path

import click


@click.command()
@click.argument("file", type=click.Path(exists=True, dir_okay=False, path_type=Path))
def command(file: Path) -> None:
    """Print the bars of FILE as they are understood: plain CSV, oldest first."""
    from trajectory.market.reading import read_bars
    from trajectory.market.writing import write_plain

    write_plain(read_bars(file), sys.stdout.buffer)
