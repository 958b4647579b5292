"""Finding an OpenCL device that works, and building `neuronet.cl` for it."""

import contextlib
import os
import platform
import sys
import warnings
from collections import Counter
from collections.abc import Iterator
from functools import cache
from importlib import metadata
from pathlib import Path
from typing import Any

import numpy as np
import platformdirs

from ..errors import DeviceError
from .operations import kernel_source
from .tiling import TILINGS

_POCL = "Portable Computing Language"
_PREFETCHING = ("Intel", _POCL)  # runtimes whose compilers are known to take __builtin_prefetch
_CPU_EXTRA = 'install the CPU runtime with `pip install ".[cpu]"` in the project\'s folder'
_INSTALL_STEPS = {
    "Windows": f"Install your graphics card's current driver, or {_CPU_EXTRA}.",
    "Linux": f"Install your graphics card's OpenCL driver, or on x86-64 {_CPU_EXTRA}, "
    "or install PoCL (`sudo apt install pocl-opencl-icd`).",
    "Darwin": "macOS comes with OpenCL. If its device fails, install PoCL and pyopencl from conda-forge.",
}


def _announce_cpu_runtime() -> None:
    """The `cpu` extra's runtime does not register itself with the OpenCL loader, which reads this variable once."""
    with contextlib.suppress(metadata.PackageNotFoundError):
        for file in metadata.files("intel-opencl-rt") or []:
            if file.name in ("libintelocl.so", "intelocl64.dll"):
                library = Path(str(file.locate())).resolve()
                known = [name for name in os.environ.get("OCL_ICD_FILENAMES", "").split(os.pathsep) if name]
                os.environ["OCL_ICD_FILENAMES"] = os.pathsep.join(dict.fromkeys([*known, str(library)]))
                if sys.platform == "win32":  # it loads TBB and its compiler by name
                    os.environ["PATH"] = f"{os.environ.get('PATH', '')}{os.pathsep}{library.parent}"


@cache
def opencl() -> Any:
    """pyopencl, imported only when a device is needed."""
    _announce_cpu_runtime()
    import pyopencl

    return pyopencl


def error_name(error: Any) -> str:
    return "CL_" + opencl().status_code.to_string(error.code, "ERROR_%d")


class COpenCLMy:
    """A device with its context, its queue and the built program. All nets on a device share one."""

    def __init__(self, device: Any, tiling: str | None = None) -> None:
        cl = opencl()
        self.device = device
        self.name = device_name(device)
        self.is_cpu = _is_cpu(device)
        self.cores: int = device.max_compute_units
        self.spent: Counter[str] | None = None
        lanes = min(max(device.native_vector_width_float, 4), 16)
        tiling = tiling or os.environ.get("NEURONET_TILING") or (f"cpu{lanes}" if self.is_cpu else "gpu")
        if tiling not in TILINGS:
            raise DeviceError(f"the tiling must be one of {', '.join(TILINGS)}, not {tiling!r}")
        self.tiling = TILINGS[tiling]
        options = ["-cl-std=CL1.2", "-cl-denorms-are-zero", "-w", *self.tiling.options]
        if device.type == cl.device_type.CPU and device.platform.name.startswith(_PREFETCHING):
            options.append("-DPREFETCH")

        if device.single_fp_config & cl.device_fp_config.CORRECTLY_ROUNDED_DIVIDE_SQRT:
            options.append("-cl-fp32-correctly-rounded-divide-sqrt")  # the time code's phases hang on the last bit
        with self.explaining("building kernel RunOperations"), warnings.catch_warnings():
            warnings.simplefilter("ignore", cl.CompilerWarning)
            self.context = cl.Context([device])
            self.queue = cl.CommandQueue(self.context)
            programs = str(platformdirs.user_cache_path("neuronet") / "programs")
            self.program = cl.Program(self.context, kernel_source()).build(options, cache_dir=programs)
        self._try_a_launch()

    @contextlib.contextmanager
    def profiling(self) -> Iterator[Counter[str]]:
        """Inside the block every operation is launched by itself, and its nanoseconds are added up by name."""
        self.spent = Counter()
        try:
            yield self.spent
        finally:
            self.spent = None

    @contextlib.contextmanager
    def explaining(self, action: str) -> Iterator[None]:
        try:
            yield
        except opencl().Error as error:
            raise self.failure(action, error) from error

    def failure(self, action: str, error: Any) -> DeviceError:
        return DeviceError(f"{action} on {self.name} failed with {error_name(error)}: {error}")

    def _try_a_launch(self) -> None:
        from .buffers import CBufferFloat, Space, constant
        from .memory import Memory
        from .operations import Operation
        from .plan import Plan

        result = CBufferFloat(1, Space.MEMORY)
        memory = Memory(self, [result], [], [])
        Plan(memory, [Operation("Sum", 1, 1, terms=[(constant([3]), 2)], y=result, size=1, activation=-1)]).run()
        if not np.array_equal(result.numpy(), [6]):
            raise DeviceError(f"kernel RunOperations computes wrong results on {self.name}")


def _is_cpu(device: Any) -> bool:
    return bool(device.type & opencl().device_type.CPU)


def device_name(device: Any) -> str:
    return f"{device.name.strip()} ({device.platform.name.strip()})"


@cache
def listed_devices() -> list[Any]:
    """What the drivers offer, best first. A listed device need not work."""
    cl = opencl()
    devices = []
    with contextlib.suppress(cl.Error):  # both calls fail when there is nothing to list
        for driver in cl.get_platforms():
            with contextlib.suppress(cl.Error):
                devices += driver.get_devices(cl.device_type.GPU | cl.device_type.CPU)

    def merit(device: Any) -> tuple[bool, bool, bool, int]:
        is_gpu = not _is_cpu(device)
        is_pocl = device.platform.name == _POCL
        return is_gpu, is_gpu and not device.host_unified_memory, not is_pocl, device.max_compute_units

    return sorted(dict.fromkeys(devices), key=merit, reverse=True)


@cache
def open_listed(number: int, tiling: str | None = None) -> COpenCLMy:
    return COpenCLMy(listed_devices()[number], tiling)


def no_device(failures: list[str]) -> DeviceError:
    steps = _INSTALL_STEPS.get(platform.system(), _INSTALL_STEPS["Linux"])
    return DeviceError("\n".join(["no working OpenCL device was found.", *failures, steps]))


def open_device(choice: "COpenCLMy | str | int | None" = None, tiling: str | None = None) -> COpenCLMy:
    """The best working device that fits `choice` or NEURONET_DEVICE: a number, `cpu`, `gpu`, or part of a name."""
    if isinstance(choice, COpenCLMy):
        return choice
    return _best_working(str(os.environ.get("NEURONET_DEVICE", "") if choice is None else choice).strip(), tiling)


@cache
def _best_working(choice: str, tiling: str | None) -> COpenCLMy:
    devices = listed_devices()

    def fits(number: int) -> bool:
        if choice.isdecimal():
            return number == int(choice)
        if choice.lower() in ("cpu", "gpu"):
            return _is_cpu(devices[number]) == (choice.lower() == "cpu")
        return choice.lower() in f"{device_name(devices[number])} {devices[number].platform.version}".lower()

    fitting = list(filter(fits, range(len(devices))))
    if devices and not fitting:
        names = "; ".join(f"{number}: {device_name(device)}" for number, device in enumerate(devices))
        raise DeviceError(f"no OpenCL device matches {choice!r}. There are: {names}")
    failures = []
    for number in fitting:
        try:
            return open_listed(number, tiling)
        except DeviceError as error:
            failures.append(str(error))
    raise no_device(failures)
