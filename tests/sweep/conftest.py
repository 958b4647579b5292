import shutil

import pytest

from trajectory.sweep import run_sweep

from .helpers import BARS, SYMBOL, plan


@pytest.fixture(scope="session")
def serial(tmp_path_factory):
    outcome = run_sweep(plan(), BARS, SYMBOL, tmp_path_factory.mktemp("serial"), workers=0)
    assert not outcome.failures
    return outcome


@pytest.fixture
def kept(serial, tmp_path):
    """A copy of the finished sweep's folder."""
    return shutil.copytree(serial.folder, tmp_path / "kept")
