"""`run.json`: what a run's nets are, what they were trained on, and how far their training has come."""

import json
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter, ValidationError

from neuronet.errors import InputError
from neuronet.files import replacing

from ..market.bars import Bars
from ..market.indicators import IndicatorSettings
from ..market.symbols import Symbol
from ..models import Model
from .folder import RECORD, RunFolder

FORMAT, VERSION = "neuronet-run", 1
MEANING = ("LatentLayer", "MaxTP", "MaxSL", "EtalonBalance")  # the same nets mean something else with other values


@dataclass
class Epoch:
    """Losses are means over the epoch, in units where a constant guess scores 1. The rest is from validation."""

    number: int
    forecast_loss: float
    actor_loss: float
    critic_loss: float
    forecast_skill: float
    actor_skill: float
    reward: float  # dollars a bar

    @property
    def score(self) -> float:
        return self.forecast_skill + self.actor_skill

    def __str__(self) -> str:
        return (
            f"validation: forecast skill {self.forecast_skill:.3f}, actor skill {self.actor_skill:.3f}, "
            f"reward {self.reward:.3f} USD a bar"
        )


@dataclass
class Job:
    """One Study or StudyOnline. A command with the same program, data and settings resumes it."""

    program: str
    data_hash: str
    settings: dict[str, Any]
    step: int = 0
    steps: int = 0
    files: dict[str, str] = field(default_factory=dict)  # by net: the file with its latest state
    counters: dict[str, Any] = field(default_factory=dict)  # by net: what a .nnw file lacks
    state: dict[str, Any] = field(default_factory=dict)  # the program's own

    def is_same(self, other: "Job") -> bool:
        return (self.program, self.data_hash, self.settings) == (other.program, other.data_hash, other.settings)


@dataclass
class Record:
    model: dict[str, Any]
    symbol: Symbol
    period: int
    indicators: IndicatorSettings
    trained: tuple[int, int] | None  # the times of the first and last bar of all jobs so far
    job: Job
    epochs: list[Epoch] = field(default_factory=list)  # of the latest Study
    best_epoch: int | None = None
    from_metatrader: bool = False  # the nets started from the terminal's files, trained on bars unknown

    def described(self) -> Model:
        return Model.from_json(self.model)

    def difference(self, model: Model) -> str | None:
        """What makes the run's model another one than `model`, if anything does."""
        held = self.described()
        if held.name != model.name:
            return held.name
        changed = [name for name, value in held.constants.items() if model.constants.get(name) != value]
        if held.nets == model.nets and not set(changed) & set(MEANING):
            return None
        return f"a {held.name} with " + (", ".join(f"{n}={held.constants[n]}" for n in changed) or "other layers")

    def write(self, folder: Path) -> None:
        data = {"format": FORMAT, "version": VERSION, **_ADAPTER.dump_python(self, mode="json")}
        with replacing(folder / RECORD) as file:
            file.write(json.dumps(data, indent=1).encode("utf-8"))


_ADAPTER = TypeAdapter(Record)


def read_record(folder: RunFolder) -> Record | None:
    """None if the folder has no record."""
    path = folder.locate(RECORD)
    if not path.exists():
        return None
    try:
        data = json.loads(path.read_bytes())
        if not isinstance(data, dict) or data.get("format") != FORMAT:
            raise InputError("it is another program's file")
        if data.get("version") != VERSION:
            raise InputError(f"it has version {data.get('version')}, and this release reads {VERSION}")
        return _ADAPTER.validate_python(data)
    except ValidationError as error:
        first = error.errors()[0]
        cause = f"{'.'.join(map(str, first['loc']))}: {first['msg']}"
    except ValueError as error:
        cause = str(error)
    raise InputError(f"cannot read {path} as the record of a run: {cause}. Without it, --model still loads the nets")


def check_time_frame(bars: Bars, record: Record | None) -> None:
    if record and (period := record.period) != bars.period:
        raise InputError(f"the model was trained on bars of {_length(period)}, and these are of {_length(bars.period)}")


def _length(seconds: int) -> str:
    size, unit = next(pair for pair in ((86400, "d"), (3600, "h"), (60, "min"), (1, "s")) if seconds % pair[0] == 0)
    return f"{seconds // size} {unit}"
