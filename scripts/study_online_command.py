from pathlib import Path
from typing import Any

import click

from . import options


@click.command()
@click.argument("folder", metavar="DIR", type=options.FOLDER)
@options.together(options.data, options.model, options.TRAINING, options.TERMS, options.market, options.device)
def command(folder: Path, **values: Any) -> None:
    """Go on training the run in DIR while it trades.

    By default it starts after the bars that the run has seen. The same command resumes.
    """
    from trajectory.market.reading import read_bars
    from trajectory.trading import Terms
    from trajectory.training import StudyOnlineSettings, study_online

    model = options.chosen_model(values)
    symbol, indicators = options.chosen_market(values, folder, model)
    terms = Terms(**options.TERMS.given(values))
    settings = StudyOnlineSettings(terms=terms, indicators=indicators, **options.training_settings(values))
    study_online(folder, read_bars(values["data"]), symbol, settings, model, verbose=True)
