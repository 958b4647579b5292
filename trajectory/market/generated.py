"""Generated markets whose best possible forecast is known."""

from itertools import accumulate

import numpy as np
from numpy.typing import NDArray

from neuronet.errors import InputError

from .bars import Bars, to_seconds
from .writing import write_export

__all__ = ["planted_market", "volume_market", "write_export"]

START = "2020-01-01"
HOUR = 3600
FIRST_PRICE = 1.1
DIGITS = 5
DEVIATION = 0.0008  # of close minus open
SPREAD = 8
LOW_VOLUME, HIGH_VOLUME = (500, 1500), (2500, 3500)


def planted_market(count: int, rho: float = 0.6, seed: int = 0) -> Bars:
    """Hourly bars whose close minus open is AR(1). The best forecast skill is rho²; 0 gives a random walk."""
    volumes = _generator(seed, "volume").integers(LOW_VOLUME[0], HIGH_VOLUME[1], count)
    return _market(np.full(count, rho), volumes, seed)


def volume_market(count: int, rho: float = 0.6, seed: int = 0) -> Bars:
    """As `planted_market`, but a move follows the last after a high tick volume and opposes it after a low one.

    High and low are a fair coin, so no linear forecast has skill; the best is still rho².
    """
    is_high = _generator(seed, "coin").random(count) < 0.5
    volumes = _generator(seed, "volume").integers(*LOW_VOLUME, count) + is_high * (HIGH_VOLUME[0] - LOW_VOLUME[0])
    return _market(np.where(is_high, rho, -rho), volumes, seed)


def _generator(seed: int, purpose: str) -> np.random.Generator:
    """One stream a purpose, so that a longer market begins with the shorter one."""
    return np.random.default_rng([seed, *purpose.encode("ascii")])


def _market(carry: NDArray[np.float64], volumes: NDArray[np.int64], seed: int) -> Bars:
    """`carry[i]` is the share of bar i's move that bar i + 1 repeats."""
    if not (np.abs(carry) < 1).all():
        raise InputError(f"rho is {abs(carry[0])}; it must be between -1 and 1")
    if not (count := len(carry)):
        raise InputError("a market needs at least one bar")
    noise = _generator(seed, "move").normal(0, DEVIATION, count)
    steps = zip(carry[:-1].tolist(), (noise[1:] * np.sqrt(1 - carry[:-1] ** 2)).tolist(), strict=True)
    moves = np.fromiter(accumulate(steps, lambda last, step: step[0] * last + step[1], initial=noise[0]), np.float64)
    prices = np.round(FIRST_PRICE + np.concatenate([[0], np.cumsum(moves)]), DIGITS)
    opens, closes = prices[:-1], prices[1:]
    # The extremes of a Brownian path from open to close. With shorter wicks, tight stops would profit from nothing.
    bodies, variances = np.abs(closes - opens)[:, None], DEVIATION**2 * (1 - carry[:, None] ** 2)
    wicks = (np.sqrt(bodies**2 + 2 * variances * _generator(seed, "wick").exponential(1, (count, 2))) - bodies) / 2
    highs = np.round(np.maximum(opens, closes) + wicks[:, 0], DIGITS)
    lows = np.round(np.minimum(opens, closes) - wicks[:, 1], DIGITS)
    if lows.min() <= 0:
        raise InputError(
            f"this market's price falls to 0 on bar {np.argmax(lows <= 0)}: take fewer bars or another seed"
        )
    times = to_seconds(START) + HOUR * np.arange(count)
    return Bars(times, opens.copy(), highs, lows, closes.copy(), volumes, np.full(count, SPREAD), HOUR)
