from pathlib import Path
from typing import Any

import click

from . import options


@click.command()
@click.argument("model")
@options.data
@click.option("--out", required=True, type=options.FOLDER, help="The run's folder.")
@options.defines
@options.together(options.STUDY, options.TRAINING, options.COSTS, options.market, options.device)
def command(out: Path, **values: Any) -> None:
    """Train MODEL on history. The same command resumes.

    MODEL is SpikingBrain, SEWResNet, S3CENet, SDformerFlow, a Trajectory.mqh, or the JSON of `neuronet import`.
    """
    from trajectory.market.reading import read_bars
    from trajectory.trading import Terms
    from trajectory.training import StudySettings, study

    model, bars = options.chosen_model(values), read_bars(values["data"])
    symbol, indicators = options.chosen_market(values, out, model)
    chosen = options.training_settings(values) | options.STUDY.given(values)
    settings = StudySettings(terms=Terms(**options.COSTS.given(values)), indicators=indicators, **chosen)
    study(model, bars, symbol, out, settings, verbose=True)
