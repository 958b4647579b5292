from pathlib import Path

import click


@click.command()
@click.argument("source", type=click.Path(exists=True, dir_okay=False, path_type=Path))
@click.argument("target", type=click.Path(dir_okay=False, path_type=Path))
@click.option("--force", is_flag=True, help="Replace TARGET if it exists.")
def command(source: Path, target: Path, force: bool) -> None:
    """Convert trajectories from a MetaTrader .bd file to an HDF5 store, or back."""
    from trajectory.store_bd import convert

    if target.exists() and not force:
        raise click.ClickException(f"{target} exists: give another name, or --force to replace it")
    click.echo(f"{convert(source, target)} bars written to {target}")
