"""What a user needs to take trained nets to MetaTrader: the mends they rely on, and outputs to check against."""

import csv

import neuronet as nn

from ..market.bars import Bars
from ..trading import Account
from .live import Trader
from .session import CHECK, Session

FORMAT, VERSION = "neuronet-check", 1
CHECK_BARS = 3


def hand_over(session: Session, bars: Bars) -> None:
    folder = session.folder
    if not folder.locate(CHECK).exists():
        _write_check(session, bars)
    files = (session.model.files[name] for name in ("encoder", "actor"))
    mends = dict.fromkeys(mend for file in files for mend in nn.read_model(folder.locate(file)).mends)
    session.say(
        f"To compute the same in MetaTrader, its library needs these mends (docs/metatrader.md): {', '.join(mends)}. "
        f"{folder.path / CHECK} has inputs and outputs to check a copy with."
    )


def _write_check(session: Session, bars: Bars) -> None:
    """The last bars through the saved nets, loaded and cleared as Test does."""
    trader, deposit = Trader(session.folder.path, device=session.settings.device), session.settings.terms.deposit
    rows: list[list[object]] = [[FORMAT, VERSION]]
    for step, stop in enumerate(range(len(bars) - CHECK_BARS + 1, len(bars) + 1)):
        trader.decide(bars[:stop], Account(int(bars.time[stop - 1]) + bars.period, deposit, deposit))
        tensors = {
            "state": trader.state,
            "times": trader.times,
            "latent": trader.nets.encoder.layers[trader.model.latent_layer].output.numpy().ravel(),
            "account": trader.account_vector,
            "action": trader.action,
        }
        rows += [[step, name, len(values), *(f"{value:.10g}" for value in values)] for name, values in tensors.items()]
    with session.folder.saving() as draft, open(draft / CHECK, "w", encoding="ascii", newline="") as file:
        csv.writer(file).writerows(rows)
