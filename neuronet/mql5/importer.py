"""Runs a file's Create...Descriptions functions, and collects the nets and constants that they leave."""

import difflib
import os
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from pathlib import Path
from types import MappingProxyType
from typing import Any

from ..description import CLayerDescription
from ..errors import InputError
from ..type_ids import TYPE_IDS
from . import library, values
from .program import Program, parameters
from .source import LimitError, SourceError, Word
from .statements import Declared
from .values import Cell, Value

FORMAT_VERSION = 1
SCALARS = (*values.NUMBERS, "string")


@dataclass(frozen=True)
class Imported:
    """What a Trajectory.mqh describes.

    `entries` has each net's layers as plain data, with only the fields that the file sets; `nets` has them ready
    for `CNet`. `unevaluated` gives the reason for each macro or global that has no value here.
    """

    constants: dict[str, Any]
    entries: dict[str, list[dict[str, Any]]]
    unread: list[str]
    unevaluated: dict[str, str]
    missing_includes: list[str]

    @property
    def nets(self) -> dict[str, list[CLayerDescription]]:
        return descriptions(self.entries)

    @property
    def notes(self) -> list[str]:
        """Lines to show to the user."""
        lists = {
            "Functions left unread, so a change to them has no effect here": self.unread,
            "Includes not read, and not needed": self.missing_includes,
            "Layer types that are not in the ported release of the library": unknown_types(self.entries),
        }
        return [f"{title}: {', '.join(names)}" for title, names in lists.items() if names]

    def to_json(self) -> dict[str, Any]:
        return {
            "version": FORMAT_VERSION,
            "constants": self.constants,
            "nets": self.entries,
            "unread": self.unread,
            "unevaluated": self.unevaluated,
        }


def import_descriptions(
    path: str | os.PathLike[str], defines: Mapping[str, Any] = MappingProxyType({}), *, optional: Collection[str] = ()
) -> Imported:
    """Evaluates the descriptions in an MQL5 file. `defines` replace its macros and its globals' first values.

    A name in `defines` that the file has no use for is an error, unless it is in `optional`.
    """
    program = Program(Path(path), {name: _as_mql5(value) for name, value in defines.items()})
    nets = _run_entries(program, Word("", str(path), 0))
    entries = {name: [_entry(program, layer, at, name) for layer in net.layers] for name, (net, at) in nets.items()}
    unread = [name for name in program.defined() if name not in program.called]
    known = {*program.source.macros, *program.globals, *optional}
    for name in defines:
        if name not in known:
            raise unknown_constant(name, str(path), {*program.source.constant_names(), *program.globals})
    constants, unevaluated = _constants(program)
    for layers in entries.values():
        for entry in layers:
            _name_own_type(entry, constants)
    return Imported(constants, entries, unread, unevaluated, program.source.missing_includes)


def evaluate_constant(name: str, text: Any) -> Any:
    """The value of `-D name=text`, where the text is an MQL5 expression such as `1e4`, `0.9f` or `60*24`."""
    value = Program(None, {name: _as_mql5(text)}).override(name)
    if value.kind not in SCALARS:
        raise InputError(f"-D {name}={text} is not a number")
    return values.plain(value)


def unknown_constant(name: str, owner: str, known: Collection[str]) -> InputError:
    lowered = {item.lower(): item for item in known}
    close = difflib.get_close_matches(name.lower(), lowered, n=1)
    hint = f"Did you mean {lowered[close[0]]}?" if close else f"It has {', '.join(sorted(known)) or 'none'}"
    return InputError(f"-D {name}: {owner} has no such constant. {hint}")


def unknown_types(entries: Mapping[str, list[dict[str, Any]]]) -> list[str]:
    types = (entry["type"] for layers in entries.values() for entry in layers if isinstance(entry.get("type"), str))
    return sorted(set(types) - TYPE_IDS.keys())


def descriptions(entries: Mapping[str, Any]) -> dict[str, list[CLayerDescription]]:
    """From the "nets" of an import's JSON."""
    for net, layers in entries.items():
        if not isinstance(layers, list) or not all(isinstance(entry, dict) for entry in layers):
            raise InputError(f"{net} must be a list of layers, each an object")
    if unknown := unknown_types(entries):
        raise InputError(f"these layer types are not in the ported release of the library: {', '.join(unknown)}")
    nets: dict[str, list[CLayerDescription]] = {net: [] for net in entries}
    for net, layers in entries.items():
        for index, entry in enumerate(layers):
            try:
                if extra := entry.keys() - CLayerDescription.__dataclass_fields__.keys():
                    raise InputError(f"a description has no field {', '.join(sorted(extra))}")
                nets[net].append(CLayerDescription(**entry))
            except InputError as error:
                raise InputError(f"layer {index} of {net}: {error}") from None
    return nets


def _as_mql5(value: Any) -> str:
    return str(value).lower() if isinstance(value, bool) else str(value)


def _run_entries(program: Program, start: Word) -> dict[str, tuple[library.Net, Any]]:
    """Each net, with the parameter that names it."""
    nets = {}
    for name in program.entries():
        function, *others = program.overloads(name)
        if others:
            raise program.syntax.error(others[0], f"{name} is defined twice, so which one counts is not clear")
        program.called.add(name)
        cells, lists = {}, {}
        for parameter in parameters(function):
            label = str(parameter.children[3])
            if Declared.of(*parameter.children[:2]).name == "CArrayObj":
                cells[label] = Cell("pointer", library.new("CArrayObj"))
                # A list that the function makes for a parameter that is not a reference never reaches the caller.
                lists[label] = (
                    cells[label] if parameter.children[2] else Cell("pointer", cells[label].value),
                    parameter,
                )
            elif parameter.children[-1]:
                cells[label] = program.located(parameter, program.argument, parameter, None)
            else:
                raise program.syntax.error(parameter, "a parameter that is not a net needs a default value")
        end = program.invoke(function, cells)
        if end.value == values.boolean(False):
            raise program.syntax.error(end.node, f"{name} gives up here")
        for label, (cell, parameter) in lists.items():
            net = program.located(parameter, library.instance, cell.read(), library.Net)
            nets[f"{name}.{label}" if label in nets else label] = (net, parameter)
    if not nets:
        raise SourceError(start, "found no function like `bool CreateDescriptions(CArrayObj *encoder, ...)`")
    return nets


def _entry(program: Program, layer: library.Description, parameter: Any, net: str) -> dict[str, Any]:
    if layer.deleted:
        raise program.syntax.error(parameter, "it holds a description that was deleted after it was added")

    probe = CLayerDescription()

    def checked(name: str, cell: Cell) -> Any:
        if cell.value is None:
            raise program.syntax.error(parameter, f"a layer of {net} has an element of {name} that was never set")
        value = values.plain(cell.value)
        if name == "type":
            return program.type_names.get(value, hex(value))
        try:
            setattr(probe, name, [value] if name in library.ARRAY_FIELDS else value)
        except InputError as error:
            negative = f", that is, {value - 2**32}" if cell.kind == "uint" else ""
            raise program.syntax.error(cell.written or parameter, f"{error}{negative}") from None
        return getattr(getattr(probe, name), "name", value)

    entry = {}
    for name, cell in layer.fields.items():
        if name in library.ARRAY_FIELDS and (items := cell.read().data.cells):
            program.spend(parameter, 10 * len(items))
            entry[name] = [checked(name, item) for item in items]
        elif cell.written:
            entry[name] = checked(name, cell)
    return entry


def _name_own_type(entry: dict[str, Any], constants: Mapping[str, Any]) -> None:
    """A class that the user numbered with a macro of their own goes by that macro's name."""
    if entry.get("type", "").startswith(("0x", "-0x")):
        number = int(entry["type"], 16)
        names = (name for name, value in constants.items() if name.startswith("def") and value == number)
        entry["type"] = next((name for name in names if name not in TYPE_IDS), entry["type"])


def _constants(program: Program) -> tuple[dict[str, Any], dict[str, str]]:
    found: dict[str, Value] = {name: cell.value for name, cell in program.globals.items() if cell.value}
    unevaluated = {name: str(error) for name, error in program.failed_globals.items() if name.isidentifier()}
    for cell in program.globals.values():
        cell.constant = True  # a macro such as `iLatentLayer++` must not change what the next one reads
    source = program.source
    for name in dict.fromkeys([*source.constant_names(), *(source.overrides.keys() - found.keys())]):
        try:
            if name in source.overrides:
                found[name] = program.override(name)
            elif words := source.expansion(name):
                found[name] = program.evaluate(words)
        except SourceError as error:
            if isinstance(error, LimitError) or name in source.overrides:
                raise
            unevaluated[name] = str(error)
    if "iLatentLayer" in found:
        latent = found.pop("iLatentLayer")
        if "LatentLayer" not in unevaluated:
            found.setdefault("LatentLayer", latent)
    return {name: values.plain(value) for name, value in found.items() if value.kind in SCALARS}, unevaluated
