"""`neuronet benchmark`."""

import click

from . import options

SHOWN_OPERATIONS = 8


@click.command()
@click.argument("models", nargs=-1, metavar="[MODEL]...")
@click.option("--streams", type=click.IntRange(1), default=1, help="Episodes that run side by side.")
@click.option("--seconds", type=click.FloatRange(0, 600), default=0.5, help="How long to time each kind of step.")
@options.defines
@options.device
def command(
    models: tuple[str, ...], streams: int, seconds: float, defines: tuple[str, ...], device: str | None
) -> None:
    """Time each net of these models (by default all four) on your device, and show the time by kernel."""
    from neuronet import open_device
    from neuronet.timing import time_net
    from trajectory.models import MODEL_NAMES, parse_defines, resolve_model

    resolved = [resolve_model(name, parse_defines(defines)) for name in models or MODEL_NAMES]
    click.echo(f"{open_device(device).name}, {streams} stream(s). Median milliseconds a step; below each, by kernel.")
    for model in resolved:
        for net, descriptions in model.nets.items():
            for work, (milliseconds, operations) in time_net(descriptions, streams, device, seconds).items():
                rate = 1e3 * streams / milliseconds
                click.echo(f"{f'{model.name} {net} {work}':32}{milliseconds:9.2f} ms {rate:10,.0f} samples/s")
                longest = list(operations.items())[:SHOWN_OPERATIONS]
                click.echo("    " + ", ".join(f"{name} {spent:.2f}" for name, spent in longest))
