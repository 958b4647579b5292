"""Study, StudyOnline and Test, and the trained run as an object for live use."""

from .live import Trader
from .offline import study
from .online import study_online
from .record import Record
from .settings import StudyOnlineSettings, StudySettings
from .testing import run_test

__all__ = ["Record", "StudyOnlineSettings", "StudySettings", "Trader", "run_test", "study", "study_online"]
