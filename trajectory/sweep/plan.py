"""What a sweep tries: its candidates, and a job for each of them with each seed on each fold."""

import dataclasses
import hashlib
import json
import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from importlib import metadata
from itertools import product
from pathlib import Path
from typing import Any

from neuronet.errors import InputError

from ..market.bars import Bars
from ..market.indicators import IndicatorSettings
from ..market.symbols import Symbol
from ..models import Model, resolve_model
from ..training import StudySettings
from ..training.settings import bar_range
from .folds import Fold, Folds

MEASURES = ("net_profit", "sharpe_ratio", "forecast_skill")
MAX_JOBS = 10_000
JOB_FORMAT, JOB_VERSION = "neuronet-sweep-job", 1


@dataclass(frozen=True)
class Plan:
    """`models` are as for `resolve_model`. `defines` gives each constant one value, or a list of them to try."""

    models: Sequence[str | Path]
    defines: Mapping[str, Any] = field(default_factory=dict)
    seeds: int = 3  # counted from the seed of `settings`
    folds: Folds = field(default_factory=Folds)
    pick: str = "net_profit"  # the figure of the validation windows that picks the winner
    settings: StudySettings = field(default_factory=StudySettings)  # its start and end hold all the folds

    def __post_init__(self) -> None:
        if isinstance(self.models, str | Path):
            object.__setattr__(self, "models", [self.models])
        if not self.models:
            raise InputError("a sweep needs at least one model")
        if self.seeds < 1:
            raise InputError(f"seeds is {self.seeds}; it must be 1 or more")
        if self.pick not in MEASURES:
            raise InputError(f"pick is {self.pick!r}; it must be one of {', '.join(MEASURES)}")
        for name, values in self.choices().items():
            if not values or not all(values):
                raise InputError(f"{name} lacks a value; give them as in -D {name}=16,32")

    def choices(self) -> dict[str, list[str]]:
        return {
            name: [str(value).strip() for value in (given if _is_many(given) else [given])]
            for name, given in self.defines.items()
        }


def _is_many(given: Any) -> bool:
    return hasattr(given, "__len__") and not isinstance(given, str)


@dataclass(frozen=True)
class Job:
    """One Study and two Tests. With the bars, it is all that a worker needs."""

    key: str
    candidate: str
    model: Model
    symbol: Symbol
    settings: StudySettings
    fold: Fold
    release: str

    def __str__(self) -> str:
        return f"{self.candidate}, seed {self.settings.seed}, fold {self.fold.number}"


def release() -> str:
    return metadata.version("neuronet")


def make_jobs(plan: Plan, bars: Bars, symbol: Symbol) -> tuple[list[Job], dict[str, str]]:
    """The jobs, fold by fold, and why each candidate that has none cannot be built."""
    base, version = plan.settings, release()
    folds = plan.folds.cut(bar_range(bars, base.start, base.end))
    count = len(plan.models) * math.prod(map(len, plan.choices().values())) * plan.seeds * len(folds)
    if count > MAX_JOBS:
        raise InputError(f"this sweep has {count:,} jobs, and the limit is {MAX_JOBS:,}")
    models, unbuilt = _candidates(plan)
    base = dataclasses.replace(base, start=None, end=None, indicators=base.indicators or IndicatorSettings())
    jobs = []
    for fold in folds:
        data = bars[: fold.test.stop].content_hash()  # bars that are added later leave this fold's jobs valid
        windows = [(rows.start, rows.stop) for rows in (fold.train, fold.validation, fold.test)]
        shared = [JOB_FORMAT, JOB_VERSION, version, data, bars.period, windows, dataclasses.asdict(symbol)]
        for (digest, (label, model)), offset in product(models.items(), range(plan.seeds)):
            settings = dataclasses.replace(base, seed=base.seed + offset)
            key = _digest([*shared, digest, dataclasses.asdict(settings) | {"device": None, "save_every": None}])
            jobs.append(Job(key, label, model, symbol, settings, fold, version))
    return jobs, unbuilt


def _candidates(plan: Plan) -> tuple[dict[str, tuple[str, Model]], dict[str, str]]:
    """Labels and models by digest, so two ways to write one candidate count once; and the errors by label."""
    choices = plan.choices()
    models: dict[str, tuple[str, Model]] = {}
    unbuilt: dict[str, str] = {}
    for source in plan.models:
        errors, combinations = [], list(product(*choices.values()))
        for values in combinations:
            defines = dict(zip(choices, values, strict=True))
            varied = [f"{name}={value}" for name, value in defines.items() if len(choices[name]) > 1]
            try:
                model = resolve_model(source, defines)
            except InputError as error:
                errors.append(str(error))
                unbuilt[" ".join([str(source), *varied])] = str(error)
                continue
            # Users' files often share a FileName, so they go by their paths.
            name = model.name if model.name.lower() == str(source).lower() else str(source)
            models.setdefault(_digest(model.to_json()), (" ".join([name, *varied]), model))
        if len(errors) == len(combinations):  # a misspelt model or constant, rather than one bad size among others
            raise InputError(errors[0] if str(source) in errors[0] else f"{source}: {errors[0]}")
    return models, unbuilt


def _digest(value: Any) -> str:
    plain = json.loads(json.dumps(value, default=float), parse_int=float)  # 100 and 100.0 are one setting
    return hashlib.sha256(json.dumps(plain, sort_keys=True).encode("ascii")).hexdigest()[:32]
