"""Recorded trajectories in HDF5: a state, an account, an action and a reward for each bar.

The file is written in HDF5's single-writer mode, which orders its writes so that a killed program leaves it
readable. That mode cannot add objects, so all trajectories share four growing datasets and an index.
"""

import os
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

import filelock
import h5py
import numpy as np
from numpy.typing import ArrayLike, NDArray

from neuronet.errors import InputError
from neuronet.files import replacing

FORMAT, VERSION = "neuronet-trajectories", 1
FIELDS = ("state", "account", "action", "reward")
INDEX = np.dtype([("start", "<i8"), ("length", "<i8"), ("discount", "<f4"), ("accumulated", "u1")])
BLOCK = 64  # bars in a chunk; a kill loses at most so many
COPY_BLOCK = 16 * BLOCK
HDF5_RELEASE = ("v110", "v110")  # the first with the single-writer mode

Floats = NDArray[np.float32]
FilePath = str | os.PathLike[str]


@dataclass(frozen=True, eq=False)
class Trajectory:
    """Arrays of [bars, width]."""

    state: Floats
    account: Floats
    action: Floats
    reward: Floats
    discount: float
    accumulated: bool  # the rewards already include the discounted later ones, as in a .bd file

    def __len__(self) -> int:
        return len(self.reward)


class TrajectoryStore:
    """A store opened for reading: a sequence of trajectories."""

    def __init__(self, path: FilePath) -> None:
        with ExitStack() as stack:
            os.stat(path)  # h5py's own message for a missing file is a long one
            try:
                self._file = stack.enter_context(h5py.File(path, "r", swmr=True))
            except OSError as error:
                raise InputError(f"{path} cannot be read as a trajectory store: {error}") from None
            attributes = self._file.attrs
            if attributes.get("format") != FORMAT:
                raise InputError(f"{path} is an HDF5 file, but not a trajectory store")
            if attributes["version"] > VERSION:
                raise InputError(f"{path} has format version {attributes['version']}: it needs a later neuronet")
            index = self._file["trajectories"][:]
            self.index: NDArray[np.void] = index[index["length"] > 0]
            self.widths: dict[str, int] = {name: self._file[name].shape[1] for name in FIELDS if name in self._file}
            self.unwritten = int(attributes["unwritten"])  # empty trajectories that a .bd file counted
            stack.pop_all()

    def __len__(self) -> int:
        return len(self.index)

    def __getitem__(self, number: int) -> Trajectory:
        state, account, action, reward = (self.read(number, name) for name in FIELDS)
        entry = self.index[number]
        return Trajectory(state, account, action, reward, float(entry["discount"]), bool(entry["accumulated"]))

    def __iter__(self) -> Iterator[Trajectory]:
        return (self[number] for number in range(len(self)))

    def read(self, number: int, field: str, start: int = 0, stop: int | None = None) -> Floats:
        """One field of some bars of a trajectory; nothing else is read from the disk."""
        entry = self.index[number]
        rows = range(entry["start"], entry["start"] + entry["length"])[start:stop]
        return self._file[field][rows.start : rows.stop]

    def returns(self, number: int) -> Floats:
        """Each bar's reward plus the discounted later ones."""
        returns, entry = self.read(number, "reward"), self.index[number]
        if not entry["accumulated"]:
            for bar in range(len(returns) - 2, -1, -1):
                returns[bar] += entry["discount"] * returns[bar + 1]
        return returns

    def close(self) -> None:
        self._file.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()


class Appender:
    """Adds trajectories to an open file. The index is written last, so it never names bars that are not there."""

    def __init__(self, file: h5py.File) -> None:
        self._file = file
        self._index = file["trajectories"]
        self._datasets = {name: file[name] for name in FIELDS if name in file}
        self._number = len(self._index) - 1
        self._entry = np.zeros(1, INDEX)
        self._entry["start"] = (self._index["start"] + self._index["length"]).max() if len(self._index) else 0

    def begin(self, discount: float, accumulated: bool) -> None:
        self._number = len(self._index)
        self._entry[0] = (self._end(), 0, discount, accumulated)

    def write(self, fields: Mapping[str, Floats]) -> None:
        for name, dataset in self._datasets.items():
            _write_from(dataset, self._end(), fields[name])
        self._file.flush()
        self._entry["length"] += len(fields["reward"])
        _write_from(self._index, self._number, self._entry)
        self._file.flush()

    def _end(self) -> int:
        return int(self._entry["start"][0] + self._entry["length"][0])


def _write_from(dataset: h5py.Dataset, start: int, rows: NDArray[Any]) -> None:
    dataset.resize(max(len(dataset), start + len(rows)), axis=0)
    dataset[start : start + len(rows)] = rows


@contextmanager
def new_store(path: FilePath, widths: Mapping[str, int], unwritten: int = 0) -> Iterator[Appender]:
    """A store that takes the place of `path` when the block ends without an error."""
    with replacing(path) as draft, h5py.File(draft.name, "w", libver=HDF5_RELEASE) as file:
        file.attrs.update(format=FORMAT, version=VERSION, unwritten=unwritten)
        file.create_dataset("trajectories", (0,), INDEX, maxshape=(None,), chunks=(BLOCK,))
        for name, width in widths.items():
            # No byte shuffle: a state repeats the last one shifted by a bar, which gzip (level 4) finds as it is.
            file.create_dataset(name, (0, width), "<f4", maxshape=(None, width), chunks=(BLOCK, width), compression=4)
        yield Appender(file)


def _open_for_appending(path: Path) -> h5py.File:
    # Entering the single-writer mode after opening would leave a moment at which a kill locks the file for good.
    access = h5py.h5p.create(h5py.h5p.FILE_ACCESS)
    access.set_libver_bounds(h5py.h5f.LIBVER_V110, h5py.h5f.LIBVER_V110)
    return h5py.File(h5py.h5f.open(os.fsencode(path), h5py.h5f.ACC_RDWR | h5py.h5f.ACC_SWMR_WRITE, access))


def _rewrite(path: Path) -> None:
    """HDF5 will not write to a file whose writer was killed, so a copy takes its place."""
    with TrajectoryStore(path) as old, new_store(path, old.widths, old.unwritten) as new:
        for number, entry in enumerate(old.index):
            new.begin(entry["discount"], entry["accumulated"])
            for start in range(0, entry["length"], COPY_BLOCK):
                new.write({name: old.read(number, name, start, start + COPY_BLOCK) for name in FIELDS})
        old.close()  # Windows cannot replace an open file


class TrajectoryWriter:
    """Records bars as a new trajectory at the end of a store. The first bar sets the widths of a new store.

    With `replace`, an existing store gives way to a new one at the first bar.
    """

    def __init__(self, path: FilePath, discount: float = 0.5, replace: bool = False) -> None:
        self.path, self.discount, self._replace = Path(path), discount, replace
        self._appender: Appender | None = None
        self._block: dict[str, Floats] = {}
        self._pending = 0
        self._resources = ExitStack()
        try:
            self._resources.enter_context(filelock.FileLock(f"{path}.lock", blocking=False, thread_local=False))
        except filelock.Timeout:
            raise InputError(f"another program is recording to {path}") from None

    def append(self, state: ArrayLike, account: ArrayLike, action: ArrayLike, reward: ArrayLike) -> None:
        bar = dict(zip(FIELDS, map(np.ravel, (state, account, action, reward)), strict=True))
        if self._appender is None:
            self._open({name: len(values) for name, values in bar.items()})
        for name, values in bar.items():
            if len(values) != (width := self._block[name].shape[1]):
                raise InputError(f"{self.path} holds {width} values of {name} a bar, not {len(values)}")
            self._block[name][self._pending] = values
        self._pending += 1
        if self._pending == BLOCK:
            self.flush()

    def flush(self) -> None:
        """Puts the bars so far in the file."""
        if self._appender and self._pending:
            count, self._pending = self._pending, 0
            self._appender.write({name: block[:count] for name, block in self._block.items()})

    def end_trajectory(self) -> None:
        """The next bar starts another trajectory."""
        self.flush()
        if self._appender:
            self._appender.begin(self.discount, accumulated=False)

    def close(self) -> None:
        with self._resources:
            self.flush()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _open(self, widths: dict[str, int]) -> None:
        if empty := [name for name, width in widths.items() if not width]:
            raise InputError(f"a bar's {empty[0]} has no values")
        if self._replace or not self.path.exists():
            with new_store(self.path, widths):
                pass
        with TrajectoryStore(self.path) as store:
            if store.widths != widths:
                raise InputError(f"{self.path} holds bars of the widths {store.widths}, not {widths}")
        try:
            file = _open_for_appending(self.path)
        except OSError:
            _rewrite(self.path)
            file = _open_for_appending(self.path)
        self._appender = Appender(self._resources.enter_context(file))
        self._appender.begin(self.discount, accumulated=False)
        self._block = {name: np.empty((BLOCK, width), np.float32) for name, width in widths.items()}
