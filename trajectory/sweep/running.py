"""A sweep from start to end: what is kept, what must run, and what is written."""

import os
import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path

from tqdm import tqdm

from neuronet.errors import InputError, NeuroNetError
from neuronet.files import replacing

from ..market.bars import Bars
from ..market.symbols import Symbol
from . import cluster
from .job import Finished, read_job, unpack_run
from .outcome import Outcome
from .plan import Job, Plan, make_jobs
from .report import write_outcome

JOBS = "jobs"


def run_sweep(
    plan: Plan,
    bars: Bars,
    symbol: Symbol,
    out: str | os.PathLike[str],
    scheduler: str | None = None,
    workers: int | None = None,
    verbose: bool = False,
) -> Outcome:
    """Runs the jobs that the folder `out` lacks, and writes the tables, the page and the chosen models there.

    Jobs go to the Dask `scheduler` at that address, or else to `workers` local processes; 0 runs them in this one.
    """
    if workers is not None and (workers < 0 or scheduler):
        raise InputError(f"workers is {workers}; it must be 0 or more, and left out where a scheduler has its own")

    def say(line: str) -> None:
        if verbose:
            tqdm.write(line, file=sys.stderr)

    jobs, unbuilt = make_jobs(plan, bars, symbol)
    for label, cause in unbuilt.items():
        say(f"Left out: {label}: {cause}")
    Path(out, JOBS).mkdir(parents=True, exist_ok=True)
    paths = {job.key: Path(out, JOBS, f"{job.key}.zip") for job in jobs}
    finished: dict[str, Finished | None] = {job.key: read_job(job, bars, paths[job.key]) for job in jobs}
    missing, causes = [job for job in jobs if not finished[job.key]], {}
    say(f"Jobs: {len(jobs) - len(missing):,} kept, {len(missing):,} to run.")
    if missing:
        quiet = not (verbose and sys.stderr.isatty())
        with _started(missing, bars, scheduler, workers, say) as ended:
            for job, fetch in tqdm(ended, total=len(missing), unit=" jobs", leave=False, disable=quiet, smoothing=0):
                try:
                    packed = fetch()
                except Exception as error:
                    causes[job.key] = _cause(error)
                    say(f"Failed: {job}: {causes[job.key]}")
                    continue
                with replacing(paths[job.key]) as file:
                    file.write(packed)
                finished[job.key] = read_job(job, bars, paths[job.key])
                say(f"Done: {job}")
    done = {key: each for key, each in finished.items() if each}
    outcome = Outcome(plan, Path(out), jobs, done, causes, unbuilt, jobs_kept=len(jobs) - len(missing))
    for pick in outcome.picks:
        unpack_run(pick, outcome.run_folder(pick))
    write_outcome(outcome)
    return outcome


@contextmanager
def _started(
    jobs: Sequence[Job], bars: Bars, scheduler: str | None, workers: int | None, say: Callable[[str], None]
) -> Iterator[cluster.Ended]:
    if workers == 0:
        yield cluster.in_this_process(jobs, bars)
        return
    with ExitStack() as stack:
        if scheduler:
            client = stack.enter_context(cluster.connected(scheduler))
        else:
            client = stack.enter_context(cluster.local_cluster(len(jobs), workers, jobs[0].settings.device))
            # Each worker has its device in its environment.
            jobs = [replace(job, settings=replace(job.settings, device=None)) for job in jobs]
        count = len(client.nthreads())
        say(f"Workers: {count}." if count else "The scheduler has no worker yet; the jobs wait for one.")
        yield cluster.on_cluster(client, jobs, bars)


def _cause(error: Exception) -> str:
    return str(error) if isinstance(error, NeuroNetError) else f"{type(error).__name__}: {error}"
