"""`neuronet devices`."""

import click


@click.command()
def command() -> None:
    """List the OpenCL devices, best first, and try each.

    --device or NEURONET_DEVICE picks one by number, by `cpu` or `gpu`, or by part of its name.
    """
    from neuronet.engine.device import device_name, listed_devices, no_device, open_device, open_listed
    from neuronet.errors import DeviceError

    if not listed_devices():
        raise no_device([])
    for number, device in enumerate(listed_devices()):
        try:
            open_listed(number, None)
            verdict = "works"
        except DeviceError as error:
            verdict = f"does not work: {error}"
        size = f"{device.max_compute_units} compute units, {device.global_mem_size / 2**30:.0f} GiB"
        click.echo(f"{number}: {device_name(device)}, {size}: {verdict}")
    click.echo(f"In use: {open_device().name}")
