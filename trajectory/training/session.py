"""What Study and StudyOnline share: taking over a folder, resuming, saving, and stopping safely."""

import dataclasses
import shutil
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import Any

from tqdm import tqdm

import neuronet as nn
from neuronet.errors import InputError, NeuroNetError
from neuronet.files import replacing

from ..market.bars import Bars
from ..market.indicators import IndicatorSettings
from ..market.symbols import Symbol
from ..models import Model
from .finding import is_same_market
from .folder import RECORD, RunFolder, file_hash
from .lessons import Scales
from .nets import check_file, check_sizes
from .record import Job, Record, check_time_frame, read_record
from .settings import Settings
from .start import prepare

RESUME = "resume"
ORIGINALS = "from-metatrader"
CHECK = "check.csv"
FREE_SETTINGS = ("epochs", "save_every", "device", "indicators")  # a job resumes whatever these are


class Session:
    """One job in a locked folder. `bars` end where its range does."""

    def __init__(
        self, folder: RunFolder, model: Model, bars: Bars, symbol: Symbol, settings: Settings, verbose: bool
    ) -> None:
        self.folder, self.model, self.settings, self.verbose = folder, model, settings, verbose
        self.interrupted = False
        self._saved_at = time.monotonic()
        check_sizes(model)
        earlier = read_record(folder)
        if earlier:
            self._check_fit(earlier, bars, symbol)
        self._stored = {
            name: check_file(path, model.nets[name])
            for name, file in model.files.items()
            if (path := folder.locate(file)).exists()
        }
        foreign = any(stored.from_metatrader for stored in self._stored.values())
        chosen = {name: value for name, value in dataclasses.asdict(settings).items() if name not in FREE_SETTINGS}
        chosen |= {"symbol": dataclasses.asdict(symbol), "constants": model.constants}
        job = Job(type(settings).__name__.removesuffix("Settings"), bars.content_hash(), chosen)
        self.resumed = False
        indicators = settings.indicators or (earlier.indicators if earlier else IndicatorSettings())
        self.record = Record(model.to_json(), symbol, bars.period, indicators, None, job, from_metatrader=foreign)
        if earlier and self._stored:
            self.resumed = earlier.job.is_same(job) and not foreign and len(self._stored) == len(model.files)
            self.record = dataclasses.replace(
                earlier,
                model=model.to_json(),
                symbol=symbol,
                job=earlier.job if self.resumed else dataclasses.replace(job, counters=earlier.job.counters),
                from_metatrader=foreign or earlier.from_metatrader,
            )
        self.job = self.record.job

    def _check_fit(self, record: Record, bars: Bars, symbol: Symbol) -> None:
        advice = "give another folder"
        if difference := record.difference(self.model):
            raise InputError(f"{self.folder.path} holds another model: {difference}; {advice}")
        if not is_same_market(record.symbol, symbol):
            raise InputError(f"{self.folder.path} holds a model of {record.symbol.name}, not {symbol.name}; {advice}")
        if self.settings.indicators not in (None, record.indicators):
            raise InputError(f"the model in {self.folder.path} was trained with {record.indicators}; {advice}")
        check_time_frame(bars, record)

    def say(self, line: str) -> None:
        if self.verbose:
            tqdm.write(line, file=sys.stderr)

    def is_new(self, name: str) -> bool:
        return name not in self._stored

    def open_nets(self, names: list[str], streams: int, scales: Scales) -> dict[str, nn.CNet]:
        """The nets in training mode: as the job left them, else as the folder holds them, else new."""
        nets = {name: self.open_net(name, name, streams) for name in names}
        foreign = {name for name in names if name in self._stored and self._stored[name].from_metatrader}
        prepare(self.model, nets, scales, fresh=set(names) - set(self._stored), foreign=foreign)
        for name, stored in self._stored.items():
            if stored.from_metatrader:
                self.say(f"MetaTrader's file is kept as {self._keep_original(self.model.files[name])}")
        if self.resumed:
            self.say(f"Resuming at step {self.job.step:,} of {self.job.steps:,}.")
        elif self._stored:
            self.say(f"Going on from the nets in {self.folder.path}: {', '.join(self._stored)}.")
        return nets

    def open_net(self, name: str, kind: str, streams: int) -> nn.CNet:
        """The net called `name`, which is the model's net `kind` or a copy of it."""
        seed = self.settings.seed * len(self.model.nets) + sorted(self.model.nets).index(kind)
        # The noise of the actor's VAE would drown its signal, so actions are varied outside the net.
        noise, device = kind != "actor", self.settings.device
        if kind not in self._stored:
            return nn.CNet(self.model.nets[kind], seed=seed, streams=streams, noise=noise, device=device)
        path = self.folder.locate(self.job.files.get(name, self.model.files[kind]))
        net = nn.CNet.load(path, seed=seed, streams=streams, noise=noise, device=device)
        if name in self.job.counters and not self._stored[kind].from_metatrader:
            net.set_counters(self.job.counters[name])
        net.train_mode(True)
        net.clear()
        return net

    def _keep_original(self, file: str) -> Path:
        source = self.folder.locate(file)
        copy = self.folder.path / ORIGINALS / file_hash(source)[:12] / file
        if not copy.exists():
            copy.parent.mkdir(parents=True, exist_ok=True)
            with source.open("rb") as reader, replacing(copy) as writer:
                shutil.copyfileobj(reader, writer)
        return copy

    def note_trained(self, first: int, last: int) -> None:
        """Adds a span of times to those that a Test must not call new."""
        earlier = self.record.trained or (first, last)
        self.record.trained = (int(min(earlier[0], first)), int(max(earlier[1], last)))

    @property
    def save_is_due(self) -> bool:
        return self.interrupted or time.monotonic() - self._saved_at >= self.settings.save_every

    def save(self, model: Mapping[str, nn.CNet], resume: Mapping[str, nn.CNet]) -> None:
        """Saves the record, the nets that are now the run's `model`, and those needed only to `resume`, as one."""
        self.job.files = {name: f"{RESUME}/{name}.nnw" for name in resume}
        with self.folder.saving() as draft:
            for name, net in model.items():
                net.save(draft / self.model.files[name])
            for name, net in resume.items():
                (draft / RESUME).mkdir(exist_ok=True)
                net.save(draft / self.job.files[name])
            self.job.counters |= {name: net.counters() for name, net in {**model, **resume}.items()}
            self.record.write(draft)
            if model:
                self.folder.discard(CHECK)
        if not resume:
            self.folder.discard(RESUME)
        if held := sorted({str(name) for name, _ in self.folder.waiting()}):
            self.say(
                f"Another program holds {', '.join(held)} open. The new version waits in {self.folder.path}/save-*, "
                "where Test finds it; close that program and run this command again to move it into place."
            )
        self._saved_at = time.monotonic()

    @contextmanager
    def running(self, net: nn.CNet, bars_a_step: int) -> Iterator[Any]:
        """A progress bar. Ctrl-C only sets `interrupted`, so that a step is never saved half done."""
        with ExitStack() as stack:
            if threading.current_thread() is threading.main_thread():
                stack.callback(signal.signal, signal.SIGINT, signal.signal(signal.SIGINT, self._interrupt))
            bar = tqdm(
                desc=net.device.name[:24],
                total=self.job.steps * bars_a_step,
                initial=self.job.step * bars_a_step,
                unit=" bars",
                disable=not self.verbose,
                leave=False,
                dynamic_ncols=True,
                mininterval=0.5 if self.verbose and sys.stderr.isatty() else 30,
            )
            try:
                yield stack.enter_context(bar)
            except NeuroNetError as error:
                kept = "The last good save is intact" if self.folder.locate(RECORD).exists() else "Nothing was saved"
                raise type(error)(f"{self.job.program} stopped at step {self.job.step}: {error}. {kept}.") from error

    def _interrupt(self, *_: object) -> None:
        if self.interrupted:
            raise KeyboardInterrupt  # a second Ctrl-C gives up the save; the one before stays whole
        self.interrupted = True

    def stop_if_interrupted(self) -> None:
        if self.interrupted:
            self.say(f"Saved at step {self.job.step:,} of {self.job.steps:,}. The same command resumes.")
            raise KeyboardInterrupt
