"""Walk-forward sweeps over models, constants and seeds, on one machine or a Dask cluster."""

from .folds import Fold, Folds
from .outcome import Outcome
from .plan import Plan
from .running import run_sweep

__all__ = ["Fold", "Folds", "Outcome", "Plan", "run_sweep"]
