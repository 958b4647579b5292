"""Every number and buffer of a `.nnw` file, by a parser that shares nothing with the product."""

import json
from pathlib import Path

import numpy as np

from benchmarks.twins import nnw

GOLDEN = Path(__file__).parents[1] / "golden"
OLDER = GOLDEN.with_name("golden_older")
CASES = {path.parent.name: json.loads(path.read_text("utf-8")) for path in sorted(GOLDEN.glob("*/case.json"))}


class _Dumping(nnw._Reader):
    """Keeps what the twins' reader drops: stray elements, counters, flags and the spare buffers' lengths."""

    def read_record(self, path, *_):
        start = self.file.tell()
        *_, step, training = self.unpack("6i")
        spare = [self.read_buffer().size for _ in range(3)][1:]
        self.file.seek(start)
        record = super().read_record(path)
        record.step, record.training, record.spare = step, training, spare
        record.start, record.end = start, self.file.tell()
        return record


def records(path):
    """All records by path. A stray element of layer 4 is "4.1"."""
    with open(path, "rb") as file:
        file.seek(32)
        reader = _Dumping(Path(path), file)
        elements = [record for number in range(reader.count(0x7788)) for record in reader.read_list(str(number))]
        assert file.tell() == Path(path).stat().st_size
    return {record.path: record for element in elements for record in element.walk()}


def shape(record):
    """All of a record but its counters and its buffers' content, and but what golden/README.md leaves free."""
    facts = {name: getattr(record, name) for name in ("kind", "optimization", "batch", "size", "spare", "activation")}
    for name, value in record.fields.items():
        if isinstance(value, nnw.Trained):
            facts[name] = [buffer.size for buffer in (value.values, value.first, value.second) if buffer]
        elif isinstance(value, nnw.Buffer):
            facts[name] = value.read().tolist() if name == "periods" else value.size
        elif not isinstance(value, nnw.Record | list):
            facts[name] = value
    if record.kind == "MultiWindowsConv":
        del facts["window"]
    if record.kind.startswith(("Transpose", "Dropout")):
        del facts["activation"]
    if record.kind == "CrossDMHAttention":
        facts["spare"] = record.spare[1]
    return facts


def shapes(path):
    return {name: shape(record) for name, record in records(path).items()}


def counters(path):
    return {name: (record.step, record.training) for name, record in records(path).items()}


def buffers(path):
    """The content that is not free, by (record, field, "values", "first" or "second")."""
    found = {}
    for name, record in records(path).items():
        if name.split(".")[1] != "0":
            continue
        if record.kind == "Params" or name.endswith((".one", "content_bias.0", "position_bias.0")):
            found[name, "output", "values"] = record.output.read()
        for field, value in record.fields.items():
            if field == "statistics":
                found[name, field, "values"] = value.read()
            elif isinstance(value, nnw.Trained) and not (field == "weights" and _feeds_nothing(name, record)):
                parts = {"values": value.values, "first": value.first, "second": value.second}
                found |= {(name, field, part): buffer.read() for part, buffer in parts.items() if buffer}
    return found


def _feeds_nothing(name, record):
    return ".router." in name and record.kind == "Conv"


def steps(folder):
    """The trace's arrays, and each step's inputs."""
    with np.load(folder / "trace.npz") as archive:
        trace = dict(archive)
    return trace, list(zip(trace["x"], trace.get("x2", [None] * len(trace["x"])), strict=True))
