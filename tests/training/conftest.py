import shutil

import pytest

from trajectory.market.generated import write_export

from .samples import BARS, train


@pytest.fixture(scope="session")
def trained(tmp_path_factory):
    """A finished run, not to be changed."""
    folder = tmp_path_factory.mktemp("trained")
    train(folder)
    return folder


@pytest.fixture
def run(trained, tmp_path):
    return shutil.copytree(trained, tmp_path / "run")


@pytest.fixture(scope="session")
def data(tmp_path_factory):
    path = tmp_path_factory.mktemp("data") / "EURUSD_H1.csv"
    write_export(BARS, path)
    return path
