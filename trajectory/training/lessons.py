"""What the nets are shown and asked for on each bar, and the scales that make their errors comparable."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from ..market.features import Windows
from ..trading import Outcome, Teacher, intent
from ..trading.teacher import ORACLE_EQUITY_A_LOT, ORACLE_MIN_LOTS

LOTS_A_DEVIATION = 6  # in the oracle's volumes, for an expected gain of one standard deviation
SCALE_SAMPLES = 4096
BLOCK = 64  # steps whose accounts and targets are made at once
LONG_LOTS, SHORT_LOTS = 0, 3
LEVELS = [1, 2, 4, 5]
WIDE_LEVELS = (1.0, 0.9)  # a take-profit and stop-loss that leave a position to the market

Floats = NDArray[np.float32]
Indexes = NDArray[np.intp]


@dataclass(frozen=True)
class Scales:
    """Measured on the training bars alone."""

    feature_mean: Floats  # [9]
    feature_deviation: Floats
    lots: float  # the net volume asked for where the advantage is one deviation
    advantage: float  # its deviation, in dollars for the minimum lot
    reward: float  # the deviation of a typical position's reward, in the critic's units
    action: Floats  # [6], the typical action: equal volumes, which cancel, and the oracle's mean levels

    @classmethod
    def measure(cls, windows: Windows, teacher: Teacher, rows: range) -> "Scales":
        features = windows.features[rows.start : rows.stop].astype(np.float64)
        deviation = features.std(axis=0)
        newest = np.linspace(rows[0], rows[-1], min(len(rows), SCALE_SAMPLES)).astype(np.intp)
        rng, symbol = np.random.default_rng(0), teacher.symbol
        oracle = teacher.oracle(newest, teacher.accounts(newest, rng), rng).reshape(-1, 3)
        trades = oracle[oracle[:, 0] > 0]
        take, stop = np.minimum(trades[:, 1:].mean(axis=0), 0.9) if len(trades) else (0.2, 0.1)
        balance = (teacher.min_balance + teacher.max_balance) / 2
        lots = min(LOTS_A_DEVIATION * max(balance / ORACLE_EQUITY_A_LOT, ORACLE_MIN_LOTS * symbol.min_lot), 1.0)
        advantage = float(np.sqrt(np.square(advantages(teacher, newest)).mean())) or 1.0
        return cls(
            feature_mean=features.mean(axis=0).astype(np.float32),
            feature_deviation=np.where(deviation > 0, deviation, 1).astype(np.float32),
            lots=lots,
            advantage=advantage,
            reward=advantage * lots / symbol.min_lot / 2 / teacher.rules.etalon_balance,
            action=np.tile(np.array([min(1.5 * lots, 0.5), take, min(stop, 0.7 * take)], np.float32), 2),
        )

    @property
    def action_deviation(self) -> Floats:
        """[6]: the size of an ordinary error in each of the actor's outputs."""
        return np.where(np.arange(6) % 3, self.action, self.lots / 2).astype(np.float32)


def advantages(teacher: Teacher, newest: Indexes) -> NDArray[np.float64]:
    """Half the dollars by which a long of the minimum lot beats a short."""
    long = np.array([teacher.symbol.min_lot, *WIDE_LEVELS, 0, *WIDE_LEVELS])
    actions = np.broadcast_to(np.stack([long, np.roll(long, 3)])[:, None], (2, len(newest), 6))
    rewards = teacher.reward(newest, actions, np.inf)
    return (rewards[0] - rewards[1]) / 2


class Lesson(NamedTuple):
    """One bar for each stream."""

    newest: Indexes
    state: Floats
    times: Floats
    forecast: Floats  # the bars that follow, furthest first
    account: Floats
    equity: NDArray[np.float64]
    action: Floats  # what the actor should have done
    known: Floats  # 1 where `action` has a value: the oracle sets the levels of its own side only
    noise: Floats  # standard normal, for the actions that the critic tries


class Lessons:
    """The bars of `rows`, each as the newest one seen. The teacher's bars end where the lessons must stop reading."""

    def __init__(self, windows: Windows, teacher: Teacher, rows: range, streams: int, scales: Scales) -> None:
        self.windows, self.teacher, self.rows, self.streams, self.scales = windows, teacher, rows, streams, scales
        self.steps = len(rows) // streams

    def epoch(self, seed: int, number: int | None, first_step: int = 0) -> Iterator[Lesson]:
        """Each stream walks forward through its own stretch. They begin elsewhere in each numbered epoch."""
        key = [seed, 0 if number is None else number + 1]
        offset = 0 if number is None else np.random.default_rng(key).integers(len(self.rows))
        lanes = offset + self.steps * np.arange(self.streams)
        for block in range(first_step // BLOCK, -(-self.steps // BLOCK)):
            steps = np.arange(block * BLOCK, min((block + 1) * BLOCK, self.steps))
            newest = self.rows.start + (steps[:, None] + lanes) % len(self.rows)
            taught = self._teach(newest.ravel(), np.random.default_rng([*key, block + 1]))
            columns = [column.reshape(*newest.shape, *column.shape[1:]) for column in taught]
            for step, bars, *rest in zip(steps, newest, *columns, strict=True):
                if step >= first_step:
                    windows = self.windows
                    yield Lesson(bars, windows.state(bars), windows.times(bars), windows.target(bars), *rest)

    def _teach(self, newest: Indexes, rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        scales, accounts = self.scales, self.teacher.accounts(newest, rng)
        action = self.teacher.oracle(newest, accounts, rng)
        known = np.repeat(action[:, ::3] > 0, 3, axis=1).astype(np.float32)
        known[:, ::3] = 1
        # The mean of the oracle's own volumes is under the minimum lot. The mean of these is the expected gain.
        lots = scales.lots * advantages(self.teacher, newest) / scales.advantage
        action[:, ::3] = scales.action[::3] + lots[:, None] * [0.5, -0.5]
        return accounts.vector, accounts.equity, action, known, rng.standard_normal(action.shape, np.float32)

    def reward(self, lesson: Lesson, action: Floats) -> NDArray[np.float64]:
        """Dollars. Staying out earns 0: a penalty would teach the actor to pay the spread for nothing."""
        teacher = self.teacher
        outcome = intent(action, teacher.quote(lesson.newest), teacher.symbol, teacher.rules).outcome
        return teacher.reward(lesson.newest, action, lesson.equity) * (outcome != Outcome.SMALL_VOLUME)
