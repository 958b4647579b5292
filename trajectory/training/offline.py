"""Study: training on history, with the end of the range held out to pick the best epoch."""

import math
import os
from functools import partial

import numpy as np

from neuronet.errors import InputError

from ..market.bars import Bars
from ..market.features import Windows, first_newest
from ..market.symbols import Symbol
from ..models import Model
from ..trading import Rules, Teacher
from .folder import RunFolder
from .handover import hand_over
from .lessons import LONG_LOTS, SHORT_LOTS, Lessons, Scales
from .nets import Nets
from .record import Epoch, Record
from .session import Session
from .settings import StudySettings, bar_range
from .start import set_rates
from .step import LARGEST_ERROR, Losses, StudyStep

RAMP = 0.05  # the share of all steps over which the rates rise from 0


def study(
    model: Model,
    bars: Bars,
    symbol: Symbol,
    out: str | os.PathLike[str],
    settings: StudySettings | None = None,
    verbose: bool = False,
) -> Record:
    """Trains `model` in the folder `out`, or resumes there. `verbose` shows the progress on standard error."""
    settings = settings or StudySettings()
    rows = bar_range(bars, settings.start, settings.end)
    bars, folder = bars[: rows.stop], RunFolder(out)  # nothing below can read a later bar
    with folder.locked():
        session = Session(folder, model, bars, symbol, settings, verbose)
        training, validation = _split(session, bars, rows.start, settings)
        session.job.steps = settings.epochs * training.steps
        if session.job.step < session.job.steps:
            session.note_trained(bars.time[rows.start], bars.time[-1])
            _Course(session, training, validation, settings).run()
        else:
            session.say(f"This Study has done its {len(session.record.epochs)} epochs; a larger --epochs goes on.")
        session.say(f"The model in {folder.path} is that of epoch {session.record.best_epoch}.")
        hand_over(session, bars)
    return session.record


def _split(session: Session, bars: Bars, start: int, settings: StudySettings) -> tuple[Lessons, Lessons]:
    """Training lessons, which read no bar that validation forecasts, and validation lessons."""
    rules, record = Rules.from_constants(session.model.constants), session.record
    first, stop = max(start - 1, first_newest(rules.history, record.indicators)), len(bars) - rules.horizon
    held_out = max(round(settings.validation * (stop - first)), settings.streams)
    taught, checked = range(first, stop - held_out - rules.horizon), range(stop - held_out, stop)
    if len(taught) < settings.streams:
        usable = max(
            settings.streams + rules.horizon + settings.streams,
            math.ceil((settings.streams + rules.horizon + 1) / (1 - settings.validation)),
        )
        raise InputError(
            f"too few bars to study: {len(bars) - start}, and {first - start + usable + rules.horizon} are needed for "
            f"HistoryBars={rules.history}, NForecast={rules.horizon}, {settings.streams} streams and the validation"
        )
    windows = Windows(bars, rules.history, rules.horizon, record.indicators)
    teacher, examiner = (
        Teacher(known, record.symbol, rules, settings.terms, settings.min_balance, settings.max_balance)
        for known in (bars[: checked.start + 1], bars)
    )
    scales = Scales.measure(windows, teacher, taught)
    return (
        Lessons(windows, teacher, taught, settings.streams, scales),
        Lessons(windows, examiner, checked, settings.streams, scales),
    )


class _Course:
    def __init__(self, session: Session, training: Lessons, validation: Lessons, settings: StudySettings) -> None:
        self.session, self.training, self.validation, self.settings = session, training, validation, settings
        self.job, self.record, model = session.job, session.record, session.model
        self.nets = session.open_nets(list(model.nets), settings.streams, training.scales)
        set_rates(model, self.nets, training.scales, settings.freeze_body)
        self.step = StudyStep(Nets(model, self.nets), training.scales)
        if not session.resumed:
            self.record.epochs, self.record.best_epoch = [], None

    def run(self) -> None:
        session, job, training = self.session, self.job, self.training
        with session.running(self.nets["encoder"], training.streams) as bar:
            while job.step < job.steps:
                number, done = divmod(job.step, training.steps)
                if not done:
                    job.state["losses"] = [0.0, 0.0, 0.0]
                    self._clear()
                for lesson in training.epoch(self.settings.seed, number, done):
                    self._set_rate_scale()
                    losses = self.step(lesson, partial(training.reward, lesson))
                    job.step, done = job.step + 1, done + 1
                    means = [mean + (new - mean) / done for mean, new in zip(job.state["losses"], losses, strict=True)]
                    job.state["losses"] = means
                    bar.set_postfix_str("losses: forecast {:.3f} actor {:.3f} critic {:.3f}".format(*means), False)
                    bar.update(training.streams)
                    is_best = self._end_epoch(number + 1) if done == training.steps else None
                    self._save(is_best)

    def _set_rate_scale(self) -> None:
        """A short rise, then half a cosine down to 0."""
        share = (self.job.step + 0.5) / self.job.steps
        scale = min(share / RAMP, 1) * (1 + math.cos(math.pi * share)) / 2
        for net in self.nets.values():
            net.rate_scale = scale * self.settings.rate_scale

    def _clear(self) -> None:
        for net in self.nets.values():
            net.clear()

    def _end_epoch(self, number: int) -> bool:
        """Validates, and says whether this is the best epoch so far."""
        for net in self.nets.values():
            net.check_finite()  # a saturating activation can hide such weights from the loss
        epoch = Epoch(number, *Losses(*self.job.state["losses"]), *self._validate())
        is_best = all(epoch.score > earlier.score for earlier in self.record.epochs)
        self.record.epochs.append(epoch)
        if is_best:
            self.record.best_epoch = number
        self.session.say(f"Epoch {number}/{self.settings.epochs}, {epoch}{' (best)' if is_best else ''}")
        return is_best

    def _save(self, is_best: bool | None) -> None:
        session = self.session
        if is_best or (session.save_is_due and self.record.best_epoch is None):
            session.save(self.nets, {})
        elif self.job.step == self.job.steps:
            session.save({}, {})
        elif session.save_is_due:
            session.save({}, self.nets)
        else:
            return
        session.stop_if_interrupted()

    def _validate(self) -> tuple[float, float, float]:
        """Forecast skill, actor skill and mean reward on the held-out bars. The nets keep no trace of them."""
        lessons, move = self.validation, self.step.nets.next_move
        used = [net for name, net in self.nets.items() if name != "critic"]
        states = [net.snapshot() for net in used]
        for net in used:
            net.train_mode(False)
            net.clear()
        rows = []
        for lesson in lessons.epoch(self.settings.seed, None):
            forecast, action = self.step.predict(lesson)
            lots, wanted = (values[:, LONG_LOTS] - values[:, SHORT_LOTS] for values in (action, lesson.action))
            wanted = np.clip(wanted, *(LARGEST_ERROR * lessons.scales.lots * np.array([-1, 1])))
            rows.append((forecast[:, move], lesson.forecast[:, move], lots, wanted, lessons.reward(lesson, action)))
        for net, state in zip(used, states, strict=True):
            net.train_mode(True)
            net.restore(state)
        forecasts, moves, lots, wanted, rewards = np.concatenate(rows, axis=1, dtype=np.float64)
        return _skill(forecasts, moves), _skill(lots, wanted), float(rewards.mean())


def _skill(guesses: np.ndarray, truths: np.ndarray) -> float:
    baseline = np.square(truths).sum()
    return float(1 - np.square(guesses - truths).sum() / baseline) if baseline else 0.0
