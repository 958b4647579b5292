"""Ways to damage a `.nnw` file. Some keep its framing whole, so that only a check of the sizes can find them."""

import re
import struct
from functools import cache

from .dump import records

BUFFER, LIST = (struct.pack("<qi", -1, kind) for kind in (0x7882, 0x7787))
EXTREMES = (0, 1, 2, 3, -1, 7, 1000, 2**24, 2**31 - 1, -(2**31))


def integer(data, offset):
    return struct.unpack_from("<i", data, offset)[0]


def with_integer(data, offset, value):
    return data[:offset] + struct.pack("<I", value % 2**32) + data[offset + 4 :]


class Damage:
    """Each method gives the bytes of one damaged copy."""

    def __init__(self, path):
        self.data = data = path.read_bytes()
        self.buffers = [(found.end() + 4, integer(data, found.end())) for found in re.finditer(BUFFER, data)]
        self.lists = [found.end() for found in re.finditer(LIST, data)]
        self.records = records(path)
        starts = {record.start for record in self.records.values()}
        ends = [64, *(start + 4 * size for start, size in self.buffers)]
        gaps = zip(ends, [*(start - 16 for start, _ in self.buffers), len(data)], strict=True)
        words = [offset for start, end in gaps for offset in range(start, end, 4)]
        framing = {offset - back for offset in self.lists for back in (4, 8, 12)}
        heads = {start + 4 * word for start in starts for word in range(6)}
        self.heads, self.fields = sorted(heads), sorted(set(words) - heads - framing)

    def cut(self, random):
        return self.data[: random.randrange(len(self.data))]

    def noise(self, random):
        start = random.randrange(len(self.data))
        junk = random.randbytes(random.choice((1, 4, 40)))
        return self.data[:start] + junk + self.data[start + random.choice((0, len(junk), len(junk), 8)) :]

    def _number(self, random, offset):
        old = integer(self.data, offset)
        return with_integer(self.data, offset, random.choice((*EXTREMES, old + 1, old - 1, 2 * old, old // 2)))

    def head(self, random):
        return self._number(random, random.choice(self.heads))

    def field(self, random):
        return self._number(random, random.choice(self.fields))

    def length(self, random):
        return self._number(random, random.choice(self.buffers)[0] - 4)

    def resized(self, random):
        start, size = random.choice(self.buffers)
        new = random.choice((0, 1, size + 1, max(size - 1, 0), 2 * size, size // 2))
        return with_integer(self.data, start - 4, new)[:start] + bytes(4 * new) + self.data[start + 4 * size :]

    def _bytes(self, record):
        return self.data[record.start : record.end]

    def swapped(self, random):
        """One record stands in place of another."""
        old, new = random.choices(list(self.records.values()), k=2)
        return self.data[: old.start] + self._bytes(new) + self.data[old.end :]

    def relisted(self, random):
        """A list loses its first elements, or has its first one twice."""
        offset, by_start = random.choice(self.lists), {record.start: record for record in self.records.values()}
        count, end = integer(self.data, offset), offset + 4
        if random.random() < 0.25:
            return with_integer(self.data, offset, count + 1)[:end] + self._bytes(by_start[end]) + self.data[end:]
        for _ in range(lost := random.randint(1, count)):
            end = by_start[end].end
        return with_integer(self.data, offset, count - lost)[: offset + 4] + self.data[end:]


KINDS = ("cut", "noise", "head", "field", "length", "resized", "swapped", "relisted")
damage_of = cache(Damage)
