from trajectory.market.generated import planted_market
from trajectory.market.symbols import Symbol
from trajectory.models import SMALL
from trajectory.sweep import Folds, Plan
from trajectory.training import StudySettings

SYMBOL = Symbol()
BARS = planted_market(460)
TINY = SMALL | {"HistoryBars": "8", "NSkills": "8", "LatentCount": "16"}
FOLDS = Folds(train_bars=340, validation_bars=40, test_bars=40)
SETTINGS = StudySettings(epochs=1)


def plan(defines=None, **changes):
    """Four jobs: two candidates on two folds."""
    chosen = {"models": ["SEWResNet"], "seeds": 1, "folds": FOLDS, "settings": SETTINGS} | changes
    return Plan(defines=TINY | {"NForecast": [2, 3]} | (defines or {}), **chosen)


def figures(outcome):
    """All of the outcome that does not tell how its jobs came to be there."""
    return outcome.summary() | {"jobs_run": None, "jobs_kept": None, "winner": trading(outcome.winner)}


def trading(result):
    """Down to each action, but without the hashes: a .nnw file holds the time at which it was saved."""
    return result.summary() | {"hashes": None, "actions": result.actions.tolist()}
