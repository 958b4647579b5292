import struct
import subprocess
import sys
from pathlib import Path

import h5py
import numpy as np
import pytest
from click.testing import CliRunner

from neuronet.errors import InputError
from scripts.convert_command import command
from trajectory import store_bd
from trajectory.store import BLOCK, FIELDS, TrajectoryStore, TrajectoryWriter
from trajectory.store_bd import convert

WIDTHS = (18, 9, 6, 1)


def bar(number, widths=WIDTHS):
    return [np.arange(width, dtype=np.float32) + number for width in widths]


def record(path, numbers, **options):
    with TrajectoryWriter(path, **options) as writer:
        for number in numbers:
            writer.append(*bar(number))


def assert_bars(trajectory, numbers):
    for place, name in enumerate(FIELDS):
        np.testing.assert_array_equal(getattr(trajectory, name), [bar(number)[place] for number in numbers])


def bd_bytes(lengths, widths=WIDTHS, seed=0):
    """As the original writes it. The values are random bits, so NaNs of every kind are among them."""
    rng = np.random.default_rng(seed)
    parts = [struct.pack("<i", len(lengths))]
    for length in filter(None, lengths):
        parts.append(struct.pack("<if", length, rng.random()))
        parts += [struct.pack("<i", width) + rng.bytes(4 * width) for _ in range(length) for width in widths]
    return b"".join(parts)


def test_each_recording_adds_a_trajectory(tmp_path):
    path = tmp_path / "прогон.h5"
    record(path, range(150))
    with TrajectoryWriter(path, discount=0.25) as writer:
        writer.append(*bar(7))
        writer.end_trajectory()
        writer.end_trajectory()
        writer.append(*bar(8))
    with TrajectoryStore(path) as store:
        for trajectory, numbers in zip(store, (range(150), [7], [8]), strict=True):
            assert_bars(trajectory, numbers)
        assert [trajectory.discount for trajectory in store] == [0.5, 0.25, 0.25]
        assert store.read(0, "reward", 148, 999).tolist() == [[148], [149]]
    record(path, [3], replace=True)
    with TrajectoryStore(path) as store:
        assert [len(trajectory) for trajectory in store] == [1]


def test_overlapping_states_are_compressed(tmp_path):
    rows = np.random.default_rng(0).normal(size=(900, 9)).astype(np.float32)
    with TrajectoryWriter(tmp_path / "a.h5") as writer:
        for start in range(640, 0, -1):
            writer.append(rows[start : start + 240], *bar(0)[1:])
    assert (tmp_path / "a.h5").stat().st_size < 640 * 8640 / 10


def test_what_does_not_fit_is_refused_and_nothing_is_lost(tmp_path):
    path = tmp_path / "a.h5"
    with TrajectoryWriter(path) as writer:
        writer.append(*bar(1))
        with pytest.raises(InputError, match="6 values of action a bar, not 1"):
            writer.append(*bar(2, (18, 9, 1, 1)))
        with pytest.raises(InputError, match="another program"):
            TrajectoryWriter(path)
    with TrajectoryWriter(path) as writer, pytest.raises(InputError, match="widths"):
        writer.append(*bar(2, (27, 9, 6, 1)))
    with TrajectoryStore(path) as store:
        assert_bars(store[-1], [1])


def test_foreign_and_later_files_are_refused(tmp_path):
    path = tmp_path / "a.h5"
    path.write_bytes(b"notes")
    with pytest.raises(InputError, match="cannot be read as a trajectory store"):
        record(path, [1])
    assert path.read_bytes() == b"notes"
    h5py.File(path, "w").close()
    with pytest.raises(InputError, match="not a trajectory store"):
        TrajectoryStore(path)
    record(path, [1], replace=True)
    with h5py.File(path, "r+") as file:
        file.attrs["version"] = 2
    with pytest.raises(InputError, match="version 2"):
        TrajectoryStore(path)


ENDLESS_RECORDING = """
import itertools, sys
import numpy as np
from trajectory.store import TrajectoryWriter
writer = TrajectoryWriter(sys.argv[1])
for number in itertools.count():
    writer.append(*(np.arange(width) + number for width in (18, 9, 6, 1)))
    if number == int(sys.argv[2]):
        print(flush=True)
"""


def test_a_killed_recording_is_readable_and_can_be_continued(tmp_path):
    path = tmp_path / "a.h5"
    for kills, at_least in enumerate((100, 255, 1023), 1):
        arguments = [sys.executable, "-c", ENDLESS_RECORDING, path, str(at_least)]
        with subprocess.Popen(arguments, stdout=subprocess.PIPE, cwd=Path(__file__).parents[2]) as child:
            child.stdout.readline()
            child.kill()
        with TrajectoryStore(path) as store:
            assert len(store) == kills
            assert len(store[-1]) > at_least - BLOCK
            for trajectory in store:
                assert_bars(trajectory, range(len(trajectory)))


@pytest.mark.parametrize(
    ("lengths", "widths"),
    [([3, 1500, 1], WIDTHS), ([0, 2, 0], (2160, 9, 6, 1)), ([], WIDTHS), ([0], WIDTHS), ([1] * 501, (4, 12, 6, 3))],
)
def test_bd_comes_back_with_the_same_bytes(tmp_path, lengths, widths):
    (tmp_path / "a.bd").write_bytes(bd_bytes(lengths, widths))
    assert convert(tmp_path / "a.bd", tmp_path / "a.h5") == sum(lengths)
    convert(tmp_path / "a.h5", tmp_path / "b.BD")
    assert (tmp_path / "b.BD").read_bytes() == bd_bytes(lengths, widths)


def test_a_recording_is_exported_accumulated_and_in_pieces_that_the_original_reads(tmp_path, monkeypatch):
    monkeypatch.setattr(store_bd, "MAX_STATES", 2)
    record(tmp_path / "a.h5", [1, 2, 4])
    convert(tmp_path / "a.h5", tmp_path / "a.bd")
    convert(tmp_path / "a.bd", tmp_path / "b.h5")
    with TrajectoryStore(tmp_path / "b.h5") as store:
        assert [store.returns(number).ravel().tolist() for number in range(len(store))] == [[3, 4], [4]]
        assert store[1].state.tolist() == [bar(4)[0].tolist()]


def test_a_damaged_bd_is_refused_or_kept_exactly(tmp_path):
    rng = np.random.default_rng(1)
    source, store, back = tmp_path / "a.bd", tmp_path / "a.h5", tmp_path / "b.bd"
    refused = 0
    for _ in range(120):
        damaged = bytearray(bd_bytes([2, 3], (2, 1, 1, 1)))
        place = int(rng.integers(len(damaged)))
        damaged[place : place + 1 if rng.random() < 0.7 else None] = rng.bytes(1)
        source.write_bytes(damaged)
        store.unlink(missing_ok=True)
        try:
            convert(source, store)
        except InputError as error:
            assert "a.bd, byte" in str(error)
            assert not store.exists()
            refused += 1
        else:
            convert(store, back)
            assert back.read_bytes() == damaged
    assert 20 < refused < 100


def test_the_command_replaces_a_file_only_when_told(tmp_path):
    source, target = tmp_path / "a.bd", tmp_path / "a.h5"
    source.write_bytes(bd_bytes([5]))
    target.write_bytes(b"mine")
    assert "--force" in CliRunner().invoke(command, [str(source), str(target)]).stderr
    assert target.read_bytes() == b"mine"
    assert CliRunner().invoke(command, [str(source), str(target), "--force"]).stdout.startswith("5 bars")
    with pytest.raises(InputError, match="exactly one"):
        convert(source, source)
