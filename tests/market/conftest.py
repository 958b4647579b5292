from pathlib import Path

import pytest

DATA = Path(__file__).parents[3] / "shared" / "data"


@pytest.fixture
def real_file():
    def find(name):
        if not (DATA / name).exists():
            pytest.skip(f"no real bars: {name}")
        return DATA / name

    return find
