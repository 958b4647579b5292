"""A run's folder, whose files change all together or not at all.

A save is written to a draft folder, and one rename to `save-N` makes it count. Its files then move up to their
places. Until one has (after a kill, or while the terminal holds the old one open), readers take it from `save-N`.
"""

import hashlib
import os
import shutil
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeVar

import filelock

from neuronet.errors import InputError, NeuroNetError

RECORD = "run.json"
LOCK = "run.lock"
DRAFT = "save.tmp"
READ_ATTEMPTS = 5

Result = TypeVar("Result")


class RunFolder:
    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path)

    def locate(self, name: str | Path) -> Path:
        """Where the newest saved version of a file is."""
        return next((save / name for save in reversed(self._saves()) if (save / name).exists()), self.path / name)

    def read(self, load: Callable[[], Result]) -> Result:
        """`load()`, repeated if a running Study saved meanwhile, so that all it read belongs to one save."""
        for _ in range(READ_ATTEMPTS):
            before = self._stamp()
            try:
                result = load()
            except (NeuroNetError, OSError):
                if self._stamp() == before:
                    raise
            else:
                if self._stamp() == before:
                    return result
        raise NeuroNetError(f"{self.path} keeps changing while it is read; try again when its Study has ended")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """The right to save here. The system frees it when the process ends, however it ends."""
        self.path.mkdir(parents=True, exist_ok=True)
        try:
            lock = filelock.FileLock(self.path / LOCK).acquire(blocking=False)
        except filelock.Timeout:
            raise InputError(f"{self.path} is in use by another Study; wait for it, or give another folder") from None
        with lock:
            shutil.rmtree(self.path / DRAFT, ignore_errors=True)
            self.settle()
            yield

    @contextmanager
    def saving(self) -> Iterator[Path]:
        """An empty folder to write in. What it holds when the block ends replaces the files of the same names."""
        draft = self.path / DRAFT
        try:
            draft.mkdir(exist_ok=True)
            yield draft
            number = 1 + max((_number(save) for save in self._saves()), default=0)
            draft.rename(self.path / f"save-{number}")
        except OSError as error:
            raise NeuroNetError(f"cannot save in {self.path}: {error.strerror or error}") from error
        finally:
            shutil.rmtree(draft, ignore_errors=True)
        self.settle()

    def settle(self) -> None:
        """Moves saved files to their places, as far as other programs allow."""
        with suppress(OSError):  # whatever stays is found by `locate`, and moved next time
            # Superseded files go first: one left behind would hide its successor once that has moved.
            for name, file in self.waiting():
                if self.locate(name) != file:
                    file.unlink()
            for name, file in self.waiting():
                with suppress(OSError):
                    (self.path / name).parent.mkdir(exist_ok=True)
                    file.replace(self.path / name)
            for save in self._saves():
                if not _files(save):
                    shutil.rmtree(save)

    def discard(self, name: str) -> None:
        """Deletes a file, or a folder of files, that no longer belongs to the run."""
        for path in (place / name for place in (self.path, *self._saves())):
            shutil.rmtree(path, ignore_errors=True)
            with suppress(OSError):
                path.unlink()

    def waiting(self) -> list[tuple[Path, Path]]:
        """(name, path) of the saved files that are not yet in their places."""
        return [(file.relative_to(save), file) for save in self._saves() for file in _files(save)]

    def _saves(self) -> list[Path]:
        return sorted((save for save in self.path.glob("save-*") if save.name[5:].isdecimal()), key=_number)

    def _stamp(self) -> object:
        try:
            return self.waiting(), self.locate(RECORD).read_bytes()
        except FileNotFoundError:
            return self._saves()


def file_hash(path: Path) -> str:
    with path.open("rb") as file:
        return hashlib.file_digest(file, "sha256").hexdigest()


def _number(save: Path) -> int:
    return int(save.name.removeprefix("save-"))


def _files(folder: Path) -> list[Path]:
    return sorted(path for path in folder.rglob("*") if path.is_file())
