"""Calls of the operations of `neuronet.cl`, laid out by the declarations in that file."""

import re
import struct
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

from .buffers import CBufferFloat


class Argument(NamedTuple):
    name: str
    kind: str
    repeat: int  # 0 unless it is an array


@cache
def kernel_source() -> str:
    package = Path(__file__).parents[1]
    installed = package / "kernels" / "neuronet.cl"
    return (installed if installed.exists() else package.parent / "neuronet.cl").read_text(encoding="utf-8")


@cache
def _structures() -> dict[str, list[Argument]]:
    source = kernel_source()
    bodies = dict(re.findall(r"^(?:TEAM_)?OPERATION\((\w+),([^)]*)\)", source, re.M))
    bodies |= {name: body for body, name in re.findall(r"^typedef struct \{([^}]*)\} (\w+);", source, re.M)}
    declaration = re.compile(r"(\w+) (\w+)(?:\[(\d+)\])?;")
    return {
        name: [Argument(field, kind, int(repeat or 0)) for kind, field, repeat in declaration.findall(body)]
        for name, body in bodies.items()
    }


@cache
def _codes() -> dict[str, int]:
    return {name: code for code, name in enumerate(re.findall(r"\bX\((\w+)\)", kernel_source()))}


@cache
def _team_operations() -> set[str]:
    return set(re.findall(r"^TEAM_OPERATION\((\w+)", kernel_source(), re.M))


@cache
def _words_in(kind: str) -> int:
    members = _structures().get(kind)
    return sum(_words_in(member.kind) * (member.repeat or 1) for member in members) if members else 1


class Operation:
    """One call: `items` independent work items that take one CPU core about `work` nanoseconds in all.

    A structure is given as a dict or a tuple, and whatever is left out or None is 0.
    """

    __slots__ = ("addresses", "arguments", "items", "layer", "name", "reads", "words", "work", "writes")

    def __init__(self, name: str, items: int, work: float, /, **arguments: Any) -> None:
        self.name, self.items, self.work, self.arguments = name, items, work, arguments
        self.layer = ""
        self.words = [_codes()[name]]
        self.addresses: list[tuple[int, CBufferFloat]] = []
        self.reads: list[CBufferFloat] = []
        self.writes: list[CBufferFloat] = []
        self._put(name, arguments)

    def items_at_once(self, group: int) -> int:
        """How many items a work-group of this size has in hand at a time."""
        return 1 if self.name in _team_operations() else group

    def _put(self, kind: str, value: Any) -> None:
        if value is None:
            self.words += [0] * _words_in(kind)
        elif kind == "int":
            self.words.append(int(value) & 0xFFFFFFFF)
        elif kind == "float":
            self.words += struct.unpack("I", struct.pack("f", value))
        elif kind in ("In", "Out", "InOut"):
            self.addresses.append((len(self.words), value))
            self.words.append(0)
            if kind != "Out":
                self.reads.append(value.base)
            if kind != "In":
                self.writes.append(value.base)
        else:
            self._put_structure(_structures()[kind], value)

    def _put_structure(self, members: list[Argument], values: Any) -> None:
        if isinstance(values, dict):
            named = dict(values)
            values = [named.pop(member.name, None) for member in members]
            if named:
                raise TypeError(f"{self.name} has no argument {', '.join(named)}")
        for member, value in zip(members, values, strict=True):
            if member.repeat:
                for index in range(member.repeat):
                    self._put(member.kind, value[index] if index < len(value) else None)
            else:
                self._put(member.kind, value)
