"""Choosing a device, and what a user is told when there is none or it fails."""

import os
import subprocess
import sys

import pytest
from click.testing import CliRunner
from neuronet.scripts.cli import main

import neuronet as nn
from neuronet.engine import device as devices
from trajectory.models import SMALL

from .samples import build, train

WITHOUT_DRIVERS = """
import sys
import neuronet.engine.device as device
device.listed_devices = lambda: []
from neuronet.scripts.cli import main
main(sys.argv[1:])
"""


def run_without_drivers(*arguments):
    environment = {name: value for name, value in os.environ.items() if name != "NEURONET_DEVICE"}
    return subprocess.run(
        [sys.executable, "-c", WITHOUT_DRIVERS, *arguments], capture_output=True, text=True, env=environment
    )


@pytest.mark.parametrize("command", ["devices", "benchmark"])
def test_without_a_device_the_user_gets_install_steps(command):
    run = run_without_drivers(command)
    assert run.returncode == 1 and "no working OpenCL device" in run.stderr and "nstall" in run.stderr
    assert "Traceback" not in run.stderr


def test_help_loads_neither_opencl_nor_pandas():
    code = "from neuronet.scripts.cli import *; main(['--help'], standalone_mode=False); print(*sys.modules)"
    words = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True, check=True).stdout.split()
    assert "study" in words and not {"pyopencl", "pandas"} & set(words)


def test_devices_lists_one_that_works():
    output = CliRunner().invoke(main, ["devices"]).output
    assert ": works" in output and f"In use: {nn.open_device().name}" in output


def test_a_device_that_is_listed_but_broken_is_passed_over(monkeypatch):
    working = nn.open_device()

    def opening(number, tiling):
        if number == 0:
            raise nn.DeviceError("unknown target CPU")
        return working

    monkeypatch.setattr(devices, "listed_devices", lambda: [working.device] * 2)
    monkeypatch.setattr(devices, "open_listed", opening)
    assert devices._best_working.__wrapped__("", None) is working
    with pytest.raises(nn.DeviceError, match="unknown target CPU"):
        devices._best_working.__wrapped__("0", None)


def test_an_unknown_device_lists_the_known_ones():
    with pytest.raises(nn.DeviceError, match="no OpenCL device matches 'abacus'. There are: 0: "):
        nn.open_device("abacus")


def test_a_failed_build_names_kernel_device_and_error(monkeypatch):
    working = nn.open_device()
    monkeypatch.setattr(devices, "kernel_source", lambda: "this is no OpenCL C")
    with pytest.raises(nn.DeviceError, match="(?s)RunOperations on .* CL_BUILD_PROGRAM_FAILURE.*error"):
        nn.COpenCLMy(working.device)


def test_a_failed_launch_names_kernel_layer_device_and_error(monkeypatch):
    net, cl = build("resnext"), devices.opencl()
    enqueue = cl.enqueue_nd_range_kernel
    monkeypatch.setattr(cl, "enqueue_nd_range_kernel", lambda queue, kernel, *_: enqueue(queue, kernel, (7,), (7,)))
    with pytest.raises(
        nn.DeviceError, match=r"RunOperations for \w+ of layer 1.* CL_INVALID_WORK_GROUP_SIZE"
    ) as caught:
        train(net)
    assert net.device.name in str(caught.value)


def test_benchmark_prints_time_by_kernel():
    small = [f"-D{name}={value}" for name, value in SMALL.items()]
    output = CliRunner().invoke(main, ["benchmark", "sewresnet", "--seconds", "0", *small]).output
    assert "SEWResNet encoder train" in output and "SEWResNet critic infer" in output and "NeuronsGrad" in output
