"""The `neuronet` command. Each subcommand is a module beside this one, with a `command` in it."""

import importlib
import pkgutil
import sys
from pathlib import Path

import click

from neuronet.errors import NeuroNetError

SUFFIX = "_command"


class Commands(click.Group):
    """Imports only the subcommand that is asked for."""

    def list_commands(self, ctx: click.Context) -> list[str]:
        modules = (module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)]))
        return sorted(name.removesuffix(SUFFIX).replace("_", "-") for name in modules if name.endswith(SUFFIX))

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in self.list_commands(ctx):
            return None
        return importlib.import_module(f".{cmd_name.replace('-', '_')}{SUFFIX}", __package__).command

    def invoke(self, ctx: click.Context) -> object:
        try:
            return super().invoke(ctx)
        except BrokenPipeError:
            raise  # click ends quietly when a pipe's reader has had enough
        except (NeuroNetError, OSError) as error:
            raise click.ClickException(str(error)) from error


@click.group(cls=Commands, context_settings={"help_option_names": ["-h", "--help"], "show_default": True})
@click.version_option(package_name="neuronet")
def main() -> None:
    """Train and test NeuroNet's spiking models on MetaTrader bars."""


if __name__ == "__main__":
    sys.exit(main())
