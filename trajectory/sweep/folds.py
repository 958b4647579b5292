"""Cutting a range of bars into walk-forward folds."""

from dataclasses import dataclass

from neuronet.errors import InputError

DEFAULT_COUNT = 3
TRAIN_WINDOWS = 4  # the default training window is as long as this many test windows
LEAST_BARS = 2


@dataclass(frozen=True)
class Fold:
    """Indexes of bars. A job leaves out the last NForecast bars of `train`, so all candidates trade the same bars."""

    number: int
    train: range
    validation: range
    test: range


@dataclass(frozen=True, kw_only=True)
class Folds:
    """Each fold lies one test window after the one before. What is left as None is chosen to fill the range."""

    count: int | None = None
    train_bars: int | None = None
    validation_bars: int | None = None
    test_bars: int | None = None
    anchored: bool = False  # every training window starts at the first bar

    def __post_init__(self) -> None:
        if self.count is not None and self.count < 1:
            raise InputError(f"the number of folds is {self.count}; it must be 1 or more")
        for name in ("train_bars", "validation_bars", "test_bars"):
            if (size := getattr(self, name)) is not None and size < LEAST_BARS:
                raise InputError(f"{name} is {size}; it must be {LEAST_BARS} or more")

    def cut(self, rows: range) -> list[Fold]:
        count = self.count or DEFAULT_COUNT
        free = len(rows) - (self.train_bars or 0) - (self.validation_bars or 0)
        shares = count + (not self.validation_bars) + TRAIN_WINDOWS * (not self.train_bars)
        test = self.test_bars or max(free // shares, LEAST_BARS)
        validation = self.validation_bars or test
        if self.train_bars and self.test_bars and not self.count:
            count = max((len(rows) - self.train_bars - validation) // test, 1)
        train = self.train_bars or max(len(rows) - validation - count * test, LEAST_BARS)
        if (needed := train + validation + count * test) > len(rows):
            raise InputError(
                f"too few bars: {len(rows):,}, and {needed:,} are needed to train on {train:,}, "
                f"validate on {validation:,} and test on {count:,} x {test:,}"
            )
        folds = []
        for number, start in enumerate(rows[::test][:count], 1):
            validated, tested = start + train, start + train + validation
            taught = range(rows.start if self.anchored else start, validated)
            folds.append(Fold(number, taught, range(validated, tested), range(tested, tested + test)))
        return folds
