"""Picking the winner, and the figures of a sweep."""

import dataclasses
from collections import defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from statistics import fmean, stdev
from typing import Any

from ..market.bars import format_time
from ..trading import Result, stitch
from .folds import Fold
from .job import Finished
from .plan import Job, Plan

MODELS = "models"
TEST_FIGURES = ("net_profit", "max_drawdown", "trades", "forecast_skill")

Row = dict[str, Any]


@dataclass(frozen=True, eq=False, repr=False)
class Outcome:
    plan: Plan
    folder: Path
    jobs: Sequence[Job]
    finished: Mapping[str, Finished]  # by the job's key
    causes: Mapping[str, str]  # why a job failed, by its key
    unbuilt: Mapping[str, str]  # why a candidate has no jobs, by its label
    jobs_kept: int

    @cached_property
    def folds(self) -> list[Fold]:
        return list(dict.fromkeys(job.fold for job in self.jobs))

    @cached_property
    def candidates(self) -> dict[str, list[Job]]:
        grouped = defaultdict(list)
        for job in self.jobs:
            grouped[job.candidate].append(job)
        return dict(grouped)

    @cached_property
    def scores(self) -> dict[str, float]:
        """By job: all that picking knows of it. A ratio that is undefined, as without trades, counts as 0."""
        return {key: done.validation.summary()[self.plan.pick] or 0.0 for key, done in self.finished.items()}

    @cached_property
    def picks(self) -> list[Finished]:
        """The job that trades each fold's test window.

        Later folds train and validate on this fold's test bars, so only the folds up to this one have a say.
        """
        so_far: dict[str, list[float]] = defaultdict(list)
        by_fold: dict[Fold, dict[str, list[str]]] = defaultdict(lambda: defaultdict(list))
        for job in self.jobs:
            if job.key in self.finished:
                by_fold[job.fold][job.candidate].append(job.key)
        picks = []
        for entrants in by_fold.values():
            for label, keys in entrants.items():
                so_far[label] += [self.scores[key] for key in keys]
            # Fewest failures first: the mean of a candidate's surviving jobs would flatter it.
            leader = max(entrants, key=lambda label: (len(so_far[label]), fmean(so_far[label])))
            picks.append(self.finished[max(entrants[leader], key=self.scores.__getitem__)])
        return picks

    @cached_property
    def winner(self) -> Result | None:
        """The picks' test windows, stitched. None if every job failed."""
        if not self.picks:
            return None
        tests = [pick.test for pick in self.picks]
        horizons = min(test.forecast_errors.shape[1] for test in tests)  # NForecast may be one of the things tried
        whole = stitch([dataclasses.replace(t, forecast_errors=t.forecast_errors[:, :horizons]) for t in tests])
        note = (
            f"Candidates tried: {len(self.candidates):,}; seeds of each: {self.plan.seeds:,}. Each test window is "
            f"traded by the one that led in {self.plan.pick.replace('_', ' ')} on the validation windows before it."
        )
        names = ", ".join(dict.fromkeys(test.model for test in tests))
        return dataclasses.replace(whole, model=names, notes=[note, *whole.notes])

    def run_folder(self, pick: Finished) -> Path:
        """Where a pick's run is, for `Trader`, Test and StudyOnline."""
        return self.folder / MODELS / f"fold-{pick.job.fold.number}-{pick.job.key[:8]}"

    @cached_property
    def table(self) -> list[Row]:
        """A row for each candidate, the best on validation first. Means and deviations are over its seeds."""
        rows = [self._candidate_row(label, jobs) for label, jobs in self.candidates.items()]
        return sorted(rows, key=lambda row: (row["jobs_failed"], -(row["validation_mean"] or 0)))

    def _candidate_row(self, label: str, jobs: Sequence[Job]) -> Row:
        by_seed = defaultdict(list)
        for job in jobs:
            by_seed[job.settings.seed].append(job.key)
        whole = [keys for keys in by_seed.values() if all(key in self.finished for key in keys)]
        tests = [stitch([self.finished[key].test for key in keys]).summary() for keys in whole]
        series = {"validation": [fmean(self.scores[key] for key in keys) for keys in whole]}
        series |= {f"test_{name}": [test[name] for test in tests if test[name] is not None] for name in TEST_FIGURES}
        row: Row = {"candidate": label, "seeds": len(whole)}
        for name, values in series.items():
            row[f"{name}_mean"] = fmean(values) if values else None
            row[f"{name}_sd"] = stdev(values) if len(values) > 1 else None
        return row | {
            "seeds_with_edge": sum(test["edge"] for test in tests),
            "folds_picked": sum(pick.job.candidate == label for pick in self.picks),
            "jobs_failed": sum(job.key not in self.finished for job in jobs),
        }

    def job_row(self, job: Job) -> Row:
        row: Row = {"candidate": job.candidate, "seed": job.settings.seed, "fold": job.fold.number}
        if done := self.finished.get(job.key):
            test = done.test.summary()
            row |= {"validation": self.scores[job.key], **{f"test_{name}": test[name] for name in TEST_FIGURES}}
        return row

    def pick_row(self, pick: Finished) -> Row:
        validation, test = pick.validation, pick.test
        spans: dict[str, Any] = {"train": test.trained, "validation": validation.bars.time, "test": test.bars.time}
        windows = {name: [format_time(times[0]), format_time(times[-1])] for name, times in spans.items()}
        return self.job_row(pick.job) | {
            "windows": windows,
            "run": self.run_folder(pick).relative_to(self.folder).as_posix(),
        }

    @property
    def failures(self) -> dict[str, str]:
        """The causes, by the name of the candidate that cannot be built or of the job that failed."""
        return {**self.unbuilt, **{str(job): self.causes[job.key] for job in self.jobs if job.key in self.causes}}

    def summary(self) -> dict[str, Any]:
        """The object that `neuronet sweep --json` prints."""
        return {
            "jobs_run": len(self.jobs) - self.jobs_kept,
            "jobs_kept": self.jobs_kept,
            "jobs_failed": len(self.causes),
            "candidates_tried": len(self.candidates),
            "picked_by": self.plan.pick,
            "winner": self.winner.summary() | {"candidate": self.picks[-1].job.candidate} if self.winner else None,
            "picks": [self.pick_row(pick) for pick in self.picks],
            "table": self.table,
            "failures": self.failures,
        }
