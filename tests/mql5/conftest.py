import pytest

from neuronet.mql5 import import_descriptions


@pytest.fixture
def run(tmp_path):
    """Imports `head` on line 1 and `body` on line 3, where `d` is a description already added to `net`."""

    def run(body, head="", defines=None):
        path = tmp_path / "Trajectory.mqh"
        start = "bool CreateDescriptions(CArrayObj *net) { CLayerDescription *d = new CLayerDescription; net.Add(d);"
        path.write_text(f"{head}\n{start}\n{body}\nreturn true; }}\n", encoding="utf-8")
        return import_descriptions(path, defines or {})

    return run
