"""The account, the trading rules, a broker, Study's teacher, and the figures of a Test."""

from .account import ACCOUNT_SIZE, LONG, SHORT, Account, Position, Totals, account_vector
from .broker import TRADE, Broker, Exit
from .figures import forecast_errors, forecast_skill
from .orders import ACTION_NAMES, Close, Decision, Intent, Modify, Open, Order, Outcome, Quote, decide, intent
from .result import Result, stitch
from .settings import Rules, Terms
from .teacher import Accounts, Teacher

__all__ = [
    "ACCOUNT_SIZE", "ACTION_NAMES", "LONG", "SHORT", "TRADE", "Account", "Accounts", "Broker", "Close", "Decision",
    "Exit", "Intent", "Modify", "Open", "Order", "Outcome", "Position", "Quote", "Result", "Rules", "Teacher", "Terms",
    "Totals", "account_vector", "decide", "forecast_errors", "forecast_skill", "intent", "stitch",
]  # fmt: skip
