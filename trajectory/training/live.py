"""A trained run as an object that turns closed bars and an account into orders. Test runs on it too."""

import os
from typing import Any

import numpy as np

import neuronet as nn
from neuronet.errors import InputError

from ..market.features import LiveWindow
from ..market.indicators import IndicatorSettings
from ..market.reading import BarSource, read_bars
from ..market.symbols import Symbol, spreads
from ..models import Model
from ..trading import Account, Decision, Quote, Rules, account_vector, decide
from .finding import find_model, no_model
from .folder import RunFolder, file_hash
from .lessons import Floats
from .nets import Nets, check_file, check_sizes
from .record import check_time_frame

NEEDED = ("encoder", "actor")


class Trader:
    """Call `decide` once when each bar has closed. The encoder's neurons remember the bars before.

    A folder that Study wrote needs nothing else. Bare `.nnw` files need their `model` and `symbol`, and the
    `indicators` if those were not the original's.
    """

    state: Floats  # these five are of the last decision
    times: Floats
    account_vector: Floats
    action: Floats
    forecast: Floats | None  # [NForecast, 9], the next bar first; None if the STFS file is missing

    def __init__(
        self,
        folder: str | os.PathLike[str],
        model: Model | None = None,
        symbol: Symbol | None = None,
        indicators: IndicatorSettings | None = None,
        device: str | int | None = None,
    ) -> None:
        self.folder = RunFolder(folder)
        self.folder.read(lambda: self._load(model, device))
        record = self.record
        if not (symbol := symbol or (record.symbol if record else None)):
            raise InputError(f"{folder} has no record of a run, so the symbol must be given")
        if record and indicators not in (None, record.indicators):
            raise InputError(f"the model in {folder} was trained with other indicators: {record.indicators}")
        self.symbol: Symbol = symbol
        self.indicators = record.indicators if record else indicators or IndicatorSettings()
        self.rules = Rules.from_constants(self.model.constants)
        self._window = LiveWindow(self.rules.history, self.indicators)
        self._newest: int | None = None
        self._account: Account | None = None
        self._previous: Account | None = None

    def _load(self, model: Model | None, device: str | int | None) -> None:
        self.model, self.record = find_model(self.folder, model)
        check_sizes(self.model)
        paths = {name: self.folder.locate(file) for name, file in self.model.files.items() if name != "critic"}
        if missing := [str(paths[name]) for name in NEEDED if not paths[name].exists()]:
            raise no_model(self.folder, missing, self.model.name)
        self.notes = [f"{path} is missing, so there is no forecast." for path in paths.values() if not path.exists()]
        self.hashes, self.from_metatrader, nets = {}, False, {}
        for name, path in paths.items():
            if path.exists():
                stored = check_file(path, self.model.nets[name])
                if stored.from_metatrader:
                    self.from_metatrader = True
                    self.notes += [note for note in stored.notes if note not in self.notes]
                nets[name] = nn.CNet.load(path, noise=False, device=device)
                nets[name].train_mode(False)
                nets[name].clear()
                self.hashes[path.name] = file_hash(path)
        self.nets, self._forecasts = Nets(self.model, nets), len(nets) == len(paths)

    @property
    def has_decided(self) -> bool:
        return self._newest is not None

    def decide(self, bars: BarSource, account: Account, quote: Quote | None = None) -> Decision:
        """The orders for the bar that opens now. `bars` are the closed ones, without the one that is forming.

        The first call needs HistoryBars bars and some 250 before them for the indicators; later ones may pass
        just as many. `quote` defaults to the last close and its spread. A repeated call on one bar does no harm.
        """
        closed = read_bars(bars)
        check_time_frame(closed, self.record)
        if self._newest is not None and len(closed) and closed.time[-1] < self._newest:
            raise InputError(f"the bars end before those of the last decision: {closed}")
        state, times = self._window.update(closed)
        if quote is None:
            bid = float(closed.close[-1])
            quote = Quote(bid, bid + float(spreads(closed[-1:], self.symbol)[0]) * self.symbol.point)
        return self.respond(state, times, int(closed.time[-1]), closed.period, account, quote)

    def respond(
        self, state: Floats, times: Floats, newest: int, period: int, account: Account, quote: Quote
    ) -> Decision:
        """`decide`, for a state that is already made. `newest` is the opening time of its newest bar."""
        self.state, self.times = state, times
        if newest != self._newest:
            output = self.nets.forecast(self.state, self.times)
            self.forecast = output.reshape(self.rules.horizon, -1)[::-1] if self._forecasts else None
            self._newest, self._previous = newest, self._account
        self._account = account
        self.account_vector = account_vector(account, self._previous, newest, self.rules)
        self.action = self.nets.act(self.account_vector)[0]
        return decide(self.action, account, quote, self.symbol, period, self.rules)


def account_row(account: Account, bar_time: int) -> Any:
    """The account as a trajectory stores it."""
    return np.array([*account.totals(bar_time), 0], np.float32)
