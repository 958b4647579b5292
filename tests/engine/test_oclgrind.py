"""No race and no access outside an OpenCL buffer, in the CPU's tiling and in the GPU's."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest


@pytest.mark.skipif(not shutil.which("oclgrind"), reason="needs oclgrind")
@pytest.mark.parametrize("tiling", ["cpu16", "gpu"])
def test_oclgrind_finds_nothing(tiling, tmp_path):
    checks = ["--data-races", "--uniform-writes", "--max-wgsize", "64"]
    command = ["oclgrind", *checks, sys.executable, "-m", "tests.engine.under_oclgrind", tiling]
    environment = os.environ | {"XDG_CACHE_HOME": str(tmp_path)}
    run = subprocess.run(command, cwd=Path(__file__).parents[2], env=environment, capture_output=True, text=True)
    assert (run.stderr[:3000], run.stdout.strip()) == ("", "done")
