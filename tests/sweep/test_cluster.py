import json
import socket
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from types import SimpleNamespace
from unittest import mock

import distributed
import psutil
import pytest

from neuronet.errors import InputError, NeuroNetError
from trajectory.sweep import cluster, run_sweep

from .helpers import BARS, SYMBOL, figures, plan, trading

PRIVATE = ["--host", "127.0.0.1", "--no-dashboard", "--dashboard-address", "127.0.0.1:0"]


def wait_for(find, seconds=120):
    deadline = time.monotonic() + seconds
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.02)
    return found


@pytest.fixture
def dask(tmp_path, monkeypatch):
    """Starts a Dask program in a folder of its own."""
    processes = []
    for name in cluster.THREAD_LIMITS:
        monkeypatch.setenv(name, "1")

    def start(folder, *arguments):
        (tmp_path / folder).mkdir()
        command = [sys.executable, "-m", "dask", *arguments, *PRIVATE]
        processes.append(subprocess.Popen(command, cwd=tmp_path / folder))
        return processes[-1]

    yield start
    for process in processes:
        process.kill()
        process.wait()


def start_scheduler(dask, tmp_path):
    found = tmp_path / "scheduler.json"
    process = dask("scheduler", "scheduler", "--port", "0", "--scheduler-file", str(found))
    wait_for(lambda: found.exists() and found.read_bytes().strip().endswith(b"}"))
    return process, json.loads(found.read_bytes())["address"]


def test_a_worker_killed_part_way_changes_nothing_in_the_table(serial, dask, tmp_path):
    address, out = start_scheduler(dask, tmp_path)[1], tmp_path / "out"
    options = ["--no-nanny", "--nthreads", "1", "--local-directory", "."]
    workers = {name: dask(name, "worker", address, *options) for name in ("first", "second")}

    def kill_one_in_its_study():
        wait_for(lambda: list(out.glob("jobs/*.zip")))
        name = wait_for(lambda: [name for name in workers if list((tmp_path / name).glob("*/*/*/run.lock"))])[0]
        workers[name].kill()
        return len(list(out.glob("jobs/*.zip")))

    with distributed.Client(address, set_as_default=False) as client:
        client.wait_for_workers(2, timeout=60)
        with ThreadPoolExecutor() as pool:
            ended_before = pool.submit(kill_one_in_its_study)
            outcome = run_sweep(plan(), BARS, SYMBOL, out, scheduler=address)
        assert 0 < ended_before.result() < len(outcome.jobs)
        assert len(client.nthreads()) == 1
    assert figures(outcome) == figures(serial)
    assert (out / "candidates.csv").read_bytes() == (serial.folder / "candidates.csv").read_bytes()


def test_the_local_cluster_listens_on_loopback_alone_and_reports_a_failure(serial, kept, monkeypatch):
    on_cluster, hosts, children = cluster.on_cluster, [], []

    def look_around(client, jobs, bars):
        children.extend(psutil.Process(pid) for pid in client.run(lambda: psutil.Process().pid).values())
        for process in (psutil.Process(), *children):
            hosts.extend(each.laddr.ip for each in process.net_connections() if each.status == psutil.CONN_LISTEN)
        assert client.run_on_scheduler(lambda dask_scheduler: dask_scheduler.http_application.applications) == []
        return on_cluster(client, jobs, bars)

    monkeypatch.setattr(cluster, "on_cluster", look_around)
    (kept / "jobs" / f"{serial.jobs[0].key}.zip").unlink()
    with mock.patch.dict("os.environ"):  # Dask sets its workers' thread limits in this process too
        outcome = run_sweep(plan({"HistoryBars": [400, 8]}), BARS, SYMBOL, kept, workers=2)
    assert set(hosts) == {"127.0.0.1"}
    assert children and not any(child.is_running() for child in children)
    assert len(outcome.failures) == 4 and all("too few bars" in cause for cause in outcome.failures.values())
    assert trading(outcome.finished[serial.jobs[0].key].test) == trading(serial.finished[serial.jobs[0].key].test)


def test_a_lost_scheduler_stops_the_sweep(dask, tmp_path):
    scheduler, address = start_scheduler(dask, tmp_path)
    with distributed.Client(address, set_as_default=False) as client, ThreadPoolExecutor() as pool:
        sweep = pool.submit(run_sweep, plan(), BARS, SYMBOL, tmp_path / "out", address)
        wait_for(lambda: client.run_on_scheduler(lambda dask_scheduler: len(dask_scheduler.tasks) > 1))
        client.close()
        scheduler.kill()
        with pytest.raises(NeuroNetError, match="the connection to the scheduler was lost"):
            sweep.result(60)
    assert not (tmp_path / "out" / "report.html").exists()


@pytest.mark.parametrize(
    ("form", "cause"),
    [("tcp://{}:{}", "Timed out"), ("tls://{}:{}", "no TLS certificates"), ("tpc://{}:{}", "tpc"), ("{}", "port")],
)
def test_a_scheduler_that_cannot_be_used_is_named_with_the_cause(tmp_path, monkeypatch, form, cause):
    monkeypatch.setattr(cluster, "CONNECT_SECONDS", 0.2)
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = form.format(*silent.getsockname())
        with pytest.raises(InputError, match=f"cannot use the Dask scheduler at {address}: .*{cause}"):
            run_sweep(plan(), BARS, SYMBOL, tmp_path, scheduler=address)


@pytest.mark.parametrize(
    ("cores", "jobs", "workers", "threads"),
    [(4, 9, None, [1, 1, 1, 1]), (8, 3, None, [3, 3, 2]), (8, 9, 2, [4, 4]), (2, 9, 5, [1, 1]), (6, 1, None, [6])],
)
def test_the_cores_are_divided_between_workers(cores, jobs, workers, threads):
    environments = cluster.worker_environments("cpu", cores, jobs, workers)
    for name in cluster.THREAD_LIMITS:
        assert [int(environment[name]) for environment in environments] == threads


def test_each_gpu_of_the_best_driver_gets_a_worker(monkeypatch):
    driver = SimpleNamespace(get_devices=lambda kind: cards)
    cards = [SimpleNamespace(name=name, platform=driver) for name in "ab"]
    monkeypatch.delenv("NEURONET_DEVICE", raising=False)
    monkeypatch.setattr(cluster, "listed_devices", lambda: [cards[0], "another driver's card", cards[1], "cpu"])
    monkeypatch.setattr(cluster, "open_device", lambda choice: SimpleNamespace(device=cards[choice == 2], is_cpu=False))

    def devices(choice, workers):
        return [each["NEURONET_DEVICE"] for each in cluster.worker_environments(choice, 16, 9, workers)]

    assert (devices(None, None), devices("GPU", 3), devices(2, None)) == (["0", "2"], ["0", "2", "0"], ["2"])
