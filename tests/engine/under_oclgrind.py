"""Run by test_oclgrind.py inside the simulator."""

import sys

import neuronet as nn
from neuronet.engine import schedule

from .samples import NETS, build, train

if __name__ == "__main__":
    device = nn.open_device("oclgrind", tiling=sys.argv[1])
    # Small nets would run in one work-group, where nothing can race.
    device.cores, schedule.WORTH_A_LAUNCH, schedule.WORTH_A_TASK = 3, 0, 1e-3
    for name in NETS:
        train(build(name, streams=2, device=device), steps=1)
    print("done")
