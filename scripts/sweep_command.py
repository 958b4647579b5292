import json
from pathlib import Path
from typing import Any

import click

from . import options

WINDOWS = options.Group(
    train_bars=(int, "Bars that a fold trains on. By default all that the other windows leave."),
    validation_bars=(int, "Bars in a validation window. By default as in a test window."),
    test_bars=(int, "Bars in a test window. By default a quarter of a training window."),
)
PLAN = options.Group(
    seeds=(int, "Seeds for each candidate, counted from --seed (3)."),
    pick=(str, "What picks the winner: net_profit, sharpe_ratio or forecast_skill (net_profit)."),
)
# A job is kept whole or not at all, so it has no saves on the way.
TRAINING = options.Group(**{name: spec for name, spec in options.TRAINING.fields.items() if name != "save_every"})


def read_config(context: click.Context, _: click.Parameter, path: Path | None) -> None:
    """Makes the file's values the defaults of the options of the same names."""
    import tomllib

    import webencodings

    if path is None:
        return
    try:
        given = tomllib.loads(webencodings.decode(path.read_bytes(), "utf-8", "strict")[0])
    except ValueError as error:
        raise click.BadParameter(f"{path} is not TOML in UTF-8: {error}") from None
    names = {each.opts[0].lstrip("-"): each.name for each in context.command.params if each.expose_value}
    defaults: dict[str, Any] = {}
    for key, value in given.items():
        if not (name := names.get(key.replace("_", "-"))):
            raise click.BadParameter(f"{path} has the key {key!r}; the keys are {', '.join(names)}")
        if isinstance(value, dict) != (name == "defines") or (isinstance(value, list) and name != "models"):
            raise click.BadParameter(f"in {path}, {key} has the wrong form: D is a table, and only models is a list")
        # As text, so that each value is checked like the option's: 2.5 is no number of epochs.
        if name == "defines":
            defaults[name] = [f"{constant}={','.join(_texts(values))}" for constant, values in value.items()]
        elif name == "models":
            defaults[name] = [str(file) if (file := path.parent / text).is_file() else text for text in _texts(value)]
        else:
            defaults[name] = str(path.parent / str(value) if name in ("data", "out") else value)
    context.default_map = defaults


def _texts(value: Any) -> list[str]:
    return [str(each) for each in (value if isinstance(value, list) else [value])]


@click.command()
@click.argument("models", metavar="MODEL...", nargs=-1, required=True)
@click.option(
    "--config",
    type=click.Path(exists=True, dir_okay=False, path_type=Path),
    callback=read_config,
    is_eager=True,
    expose_value=False,
    help="A TOML file with the models and any of these options.",
)
@options.data
@click.option("--out", required=True, type=options.FOLDER, help="The sweep's folder.")
@click.option("-D", "defines", multiple=True, metavar="NAME=V1,V2", help="The values to try for a constant.")
@PLAN
@click.option("--folds", type=int, help="Walk-forward folds (3, or as many as the windows' sizes allow).")
@WINDOWS
@click.option("--anchored", is_flag=True, help="Start every training window at the first bar.")
@click.option("--scheduler", metavar="ADDRESS", help="A running Dask scheduler. By default a local cluster starts.")
@click.option("--workers", type=int, help="Local workers: by default one a GPU or core. 0 needs no Dask.")
@click.option("--json", "as_json", is_flag=True, help="Print the outcome as one JSON object.")
@options.together(options.STUDY, TRAINING, options.TERMS, options.market, options.device)
def command(models: tuple[str, ...], out: Path, as_json: bool, **values: Any) -> None:
    """Compare models, constants and seeds over walk-forward folds. The same command resumes.

    The winner is picked on validation windows, and reported on the test windows after them.
    """
    from trajectory.market.indicators import IndicatorSettings
    from trajectory.market.reading import read_bars
    from trajectory.market.symbols import resolve_symbol
    from trajectory.models import parse_defines
    from trajectory.sweep import Folds, Plan, run_sweep
    from trajectory.sweep.report import PAGE, as_text
    from trajectory.trading import Terms
    from trajectory.training import StudySettings

    settings = StudySettings(
        terms=Terms(**options.TERMS.given(values)),
        indicators=IndicatorSettings(**options.INDICATORS.given(values)),
        **options.training_settings(values | {"save_every": None}),
        **options.STUDY.given(values),
    )
    defines = {name: text.split(",") for name, text in parse_defines(values["defines"]).items()}
    folds = Folds(count=values["folds"], anchored=values["anchored"], **WINDOWS.given(values))
    plan = Plan(models, defines, folds=folds, settings=settings, **PLAN.given(values))
    symbol = resolve_symbol(values["symbol"], values["data"], **options.SYMBOL.given(values))
    bars = read_bars(values["data"])
    outcome = run_sweep(plan, bars, symbol, out, values["scheduler"], values["workers"], verbose=True)
    click.echo(json.dumps(outcome.summary()) if as_json else as_text(outcome))
    click.echo(f"Report: {out / PAGE}", err=as_json)
    if outcome.failures:
        raise click.ClickException(f"not all of the sweep ran (failures: {len(outcome.failures):,}, named above)")
