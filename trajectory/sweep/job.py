"""Running one job, and the zip file that it yields: the trained run and the results of its two Tests."""

import dataclasses
import io
import json
import math
import tempfile
import threading
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from neuronet.errors import NeuroNetError

from ..market.bars import Bars
from ..trading import Result
from ..training import Trader, run_test, study
from .plan import JOB_FORMAT, JOB_VERSION, Job, release

INDEX, RUN = "job.json", "run"
WINDOWS = ("validation", "test")
KNOWN_TO_THE_CLIENT = ("bars", "symbol", "terms")

_device_in_use = threading.Lock()  # a worker may have several threads, but all nets of a process share one queue


@dataclass(frozen=True)
class Finished:
    job: Job
    path: Path
    validation: Result
    test: Result


def run_job(job: Job, bars: Bars, scratch: str | None = None) -> bytes:
    """The job's file. Each stage is given no bar after its own window."""
    if release() != job.release:
        raise NeuroNetError(f"the worker has neuronet {release()}, but the sweep was started with {job.release}")
    fold, packed = job.fold, io.BytesIO()
    taught = bars[: max(fold.train.stop - job.model.constants["NForecast"], 0)]
    settings = dataclasses.replace(job.settings, start=bars.time[fold.train.start], save_every=math.inf)
    with (
        _device_in_use,
        tempfile.TemporaryDirectory(dir=scratch) as run,
        zipfile.ZipFile(packed, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
    ):
        study(job.model, taught, job.symbol, run, settings)
        index = {"format": JOB_FORMAT, "version": JOB_VERSION, "key": job.key, "job": str(job)}
        for window in WINDOWS:
            rows = getattr(fold, window)
            trader = Trader(run, device=settings.device)
            result = run_test(trader, bars[: rows.stop], bars.time[rows.start], terms=settings.terms)
            index[window] = _pack(result, archive)
        archive.writestr(INDEX, json.dumps(index))
        for file in sorted(Path(run).iterdir()):
            archive.write(file, f"{RUN}/{file.name}")
    return packed.getvalue()


def _pack(result: Result, archive: zipfile.ZipFile) -> Any:
    """The result's fields as JSON, with each array in a `.npy` file. Nothing is pickled, so reading runs no code."""

    def stored(array: Any) -> dict[str, str]:
        name = f"arrays/{len(archive.filelist)}.npy"
        with archive.open(name, "w") as file:
            np.save(file, array, allow_pickle=False)
        return {".npy": name}

    fields = {name: value for name, value in vars(result).items() if name not in KNOWN_TO_THE_CLIENT}
    return json.loads(json.dumps(fields, default=stored))


def read_job(job: Job, bars: Bars, path: Path) -> Finished | None:
    """None if the file is missing or damaged, so that the job is run again."""

    def restored(entry: dict[str, Any]) -> Any:
        return np.load(io.BytesIO(archive.read(entry[".npy"]))) if ".npy" in entry else entry

    try:
        with zipfile.ZipFile(path) as archive:
            index = json.loads(archive.read(INDEX), object_hook=restored)
        if index["key"] != job.key:
            return None
    except (FileNotFoundError, zipfile.BadZipFile, zlib.error, KeyError, ValueError, EOFError):
        return None
    results = []
    for window in WINDOWS:
        rows, fields = getattr(job.fold, window), index[window]
        fields["trained"] = tuple(fields["trained"])
        results.append(Result(bars[rows.start : rows.stop], job.symbol, job.settings.terms, **fields))
    return Finished(job, path, *results)


def unpack_run(finished: Finished, folder: Path) -> None:
    """Makes `folder` the job's run, as Study left it. One that exists may have been trained on since, and stays."""
    if folder.exists():
        return
    folder.parent.mkdir(exist_ok=True)
    try:
        with tempfile.TemporaryDirectory(dir=folder.parent) as draft, zipfile.ZipFile(finished.path) as archive:
            archive.extractall(draft, [name for name in archive.namelist() if name.startswith(f"{RUN}/")])
            Path(draft, RUN).rename(folder)
    except (zipfile.BadZipFile, zlib.error) as error:
        raise NeuroNetError(f"{finished.path} is damaged ({error}); delete it and start the sweep again") from error
