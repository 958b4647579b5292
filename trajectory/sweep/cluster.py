"""Where jobs run: on a Dask cluster, ours or the user's, or in this process."""

import logging
import os
import signal
import tempfile
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from functools import partial
from itertools import cycle
from typing import Any

from tqdm import tqdm

from neuronet.engine.device import listed_devices, open_device, opencl
from neuronet.errors import InputError, NeuroNetError

from ..market.bars import Bars
from .job import run_job
from .plan import Job

LOOPBACK = "127.0.0.1"
CONNECT_SECONDS = 10
# Intel's runtime, PoCL from version 4, and PoCL before it.
THREAD_LIMITS = ("CL_CONFIG_CPU_TBB_NUM_WORKERS", "POCL_CPU_MAX_CU_COUNT", "POCL_MAX_PTHREAD_COUNT")

Ended = Iterator[tuple[Job, Callable[[], bytes]]]  # the call returns the job's file, or raises what stopped the job


def in_this_process(jobs: Sequence[Job], bars: Bars) -> Ended:
    open_device(jobs[0].settings.device)  # one error for a wrong --device, and not one for each job
    return ((job, partial(run_job, job, bars)) for job in jobs)


def on_cluster(client: Any, jobs: Sequence[Job], bars: Bars) -> Ended:
    """The jobs in the order in which they end."""
    dask, distributed = _dask()
    # Scattered data would die with its workers. The scheduler keeps a task, and can run it again.
    with dask.config.set({"distributed.admin.large-graph-warning-threshold": "1 TB"}):
        shared = client.submit(_as_is, bars, pure=False)
    keys = [f"job-{job.key}" for job in jobs]
    waiting = dict(zip(client.map(_on_worker, jobs, key=keys, bars=shared), jobs, strict=True))
    for future in distributed.as_completed(waiting, loop=client.loop):
        if future.cancelled():
            raise NeuroNetError(
                "the connection to the scheduler was lost, or it cancelled the jobs. "
                "Those that ended are kept, and the same command resumes"
            )
        yield waiting.pop(future), future.result
        future.release()  # the worker frees the model


def _as_is(bars: Bars) -> Bars:
    return bars


def _on_worker(job: Job, bars: Bars) -> bytes:
    return run_job(job, bars, _dask()[1].get_worker().local_directory)  # Dask clears it after a killed worker


@contextmanager
def connected(address: str) -> Iterator[Any]:
    """A client of the user's scheduler. Dask's own configuration supplies the TLS certificates."""
    distributed = _dask()[1]
    with distributed.utils.silence_logging_cmgr(logging.CRITICAL):
        try:
            _check_address(address)
            client = distributed.Client(address, timeout=CONNECT_SECONDS, set_as_default=False)
        except (OSError, ValueError) as error:
            raise InputError(f"cannot use the Dask scheduler at {address}: {error}") from error
        with client:
            yield client


def _check_address(address: str) -> None:
    """A Client that trips over one of these hangs when it is closed."""
    distributed = _dask()[1]
    scheme = distributed.comm.parse_address(address)[0]
    distributed.comm.get_address_host_port(address)
    security = distributed.Security().get_connection_args("client")
    if scheme == "tls" and not security["ssl_context"]:
        raise ValueError("Dask's configuration names no TLS certificates (see docs/sweeps.md)")
    if scheme == "tcp" and security["require_encryption"]:
        raise ValueError("Dask's configuration requires encryption, so the address must start with tls://")


@contextmanager
def local_cluster(jobs: int, workers: int | None = None, device: str | int | None = None) -> Iterator[Any]:
    """A client of new worker processes. Nothing listens beyond loopback, and no page is served."""
    dask, distributed = _dask()
    environments = worker_environments(device, dask.system.CPU_COUNT, jobs, workers)
    protocol = "tls" if distributed.Security().require_encryption else "tcp"
    private = {"host": LOOPBACK, "protocol": protocol, "dashboard": False, "dashboard_address": f"{LOOPBACK}:0"}
    config = {
        "distributed.scheduler.http.routes": [],
        "distributed.worker.http.routes": [],
        "distributed.worker.multiprocessing-method": "spawn",  # OpenCL does not survive a fork
        "distributed.worker.profile.enabled": False,
    }
    with ExitStack() as stack:
        scratch = stack.enter_context(tempfile.TemporaryDirectory(prefix="neuronet-", ignore_cleanup_errors=True))
        stack.enter_context(dask.config.set(config))
        options = private | {"nthreads": 1, "memory_limit": 0, "local_directory": scratch, "preload": __name__}
        options["silence_logs"] = logging.CRITICAL  # a job's failure is reported once, by the sweep
        specs = {n: {"cls": distributed.Nanny, "options": options | {"env": env}} for n, env in enumerate(environments)}
        scheduler = {"cls": distributed.Scheduler, "options": private | {"port": 0}}
        cluster = stack.enter_context(distributed.SpecCluster(specs, scheduler, silence_logs=logging.CRITICAL))
        yield stack.enter_context(distributed.Client(cluster, set_as_default=False))


def dask_setup(worker: Any) -> None:
    """Dask calls this in each local worker, so that a stopped sweep ends quietly."""
    signal.signal(signal.SIGINT, signal.SIG_IGN)  # Ctrl-C reaches the workers too, but the sweep closes them
    tqdm.set_lock(threading.RLock())  # its own is a system semaphore, which a worker ended in a job would leak


def worker_environments(device: str | int | None, cores: int, jobs: int, workers: int | None) -> list[dict[str, str]]:
    """A worker for each GPU, or the cores divided between workers."""
    best, listed = open_device(device), listed_devices()
    numbers = [listed.index(best.device)]
    if best.is_cpu:
        count = min(workers or cores, cores, jobs)
        limits = [dict.fromkeys(THREAD_LIMITS, str(len(range(worker, cores, count)))) for worker in range(count)]
    else:
        if str(os.environ.get("NEURONET_DEVICE", "") if device is None else device).lower() in ("", "gpu"):
            # Of one driver only: a second driver may list the same card again.
            gpus = best.device.platform.get_devices(opencl().device_type.GPU)
            numbers = [number for number, each in enumerate(listed) if each in gpus]
        limits = [{}] * min(workers or len(numbers), jobs)
    return [{"NEURONET_DEVICE": str(number), **limit} for number, limit in zip(cycle(numbers), limits)]


def _dask() -> tuple[Any, Any]:
    try:
        import dask.system
        import distributed
    except ImportError as error:
        raise NeuroNetError(
            'a sweep runs on Dask, which is not installed. Run `pip install ".[cluster]"` in the project\'s folder, '
            "or give --workers 0 to run the jobs one by one without it"
        ) from error
    return dask, distributed
