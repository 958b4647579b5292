from pathlib import Path

import click

from . import options


@click.command()
@click.option("--out", type=options.FOLDER, default="neuronet-demo", help="The run's folder.")
@options.device
def command(out: Path, device: str | None) -> None:
    """Study, test and report on a generated market."""
    from trajectory.training.demo import MODEL, TEST_BARS, TRAINING_BARS, demo

    click.echo(f"A small {MODEL} studies {TRAINING_BARS:,} generated bars, then trades the next {TEST_BARS:,}.")
    click.echo(demo(out, device, verbose=True).text())
    click.echo(f"Report: {out / 'test' / 'report.html'}")
