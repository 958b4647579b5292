"""A whole file: its globals, its functions and the names that it takes from elsewhere."""

import re
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from lark import Tree

from ..type_ids import TYPE_NAMES
from . import library, values
from .source import LimitError, Source, SourceError, Word, quoted
from .statements import Declared, Statements
from .syntax import ENTRY, Part, Syntax, parts
from .values import Cell, Fault, Value

FIRST_UNKNOWN_TYPE = 0x7F000000


class Program(Statements):
    """Reads the file, if any, and gives its globals their first values."""

    def __init__(self, path: Path | None, overrides: Mapping[str, str]) -> None:
        super().__init__(Syntax())
        self.source = Source(dict(overrides), lambda words: values.truth(self.evaluate(words)))
        self.type_names = dict(TYPE_NAMES)
        self.failed_globals: dict[str, SourceError] = {}
        self.overrides_used: set[str] = set()
        self.called: set[str] = set()
        self.functions: dict[str, list[Part]] = {}
        self._trees: dict[str, list[Any]] = {}
        self._unknown_types: dict[str, int] = {}
        top_level = list(parts(self.source.read(path))) if path else []
        for part in top_level:
            if part.function:
                self.functions.setdefault(part.function, []).append(part)
        for part in top_level:
            if not part.function and not part.has_body and part.words[0].text not in (";", "struct", "class"):
                self._read_global(part.words)

    def evaluate(self, words: list[Word]) -> Value:
        return self.run_globally(self.syntax.parse(words, "expression"))

    def override(self, name: str) -> Value:
        """The `-D` value of a name that is not a macro."""
        self.overrides_used.add(name)
        words = self.source.expansion(name)
        if not words:
            raise SourceError(Word(name, f"-D {name}", 0), "it needs a value")
        return self.evaluate(words)

    def _read_global(self, words: list[Word]) -> None:
        """A global that cannot be evaluated, such as a CTrade, is an error only where it is used."""
        try:
            tree = self.syntax.parse(words, "global")
        except SourceError as error:
            pairs = zip(words, words[1:], strict=False)
            self.failed_globals |= {word.text: error for word, after in pairs if after.text in "=;,["}
            return
        if tree.data == "enum":
            self._try([member.children[0] for member in tree.children[1:]], tree, self.run, tree)
            return
        type_node, *declarators = tree.children
        for declarator in declarators:
            pointer, name, _, _ = declarator.children
            if name in self.source.overrides:
                self._override_global(name, Declared.of(type_node, pointer).kind, declarator)
            else:
                self._try([name], declarator, self.declare, type_node, declarator)

    def _try(self, names: list[str], node: Tree, *call: Any) -> None:
        try:
            self.located(node, *call)
        except LimitError:
            raise
        except SourceError as error:
            self.failed_globals |= dict.fromkeys(map(str, names), error)

    def _override_global(self, name: str, kind: str, node: Tree) -> None:
        if kind == "string":
            self.source.overrides[name] = quoted(self.source.overrides[name])
        self.globals[str(name)] = cell = Cell(kind)
        self.located(node, cell.write, self.override(name), node)

    def undeclared(self, name: str) -> Cell:
        if name in library.CONSTANTS:
            value = library.CONSTANTS[name]
        elif name in self.failed_globals:
            raise self.failed_globals[name].with_traceback(None)
        elif name in self.source.overrides and name not in self.source.macros and name not in self.overrides_used:
            value = self.override(name)
            self.globals[str(name)] = Cell(value.kind, value, constant=True)
        elif re.fullmatch(r"defNeuron\w+", name):  # from a later release of the library, or the user's own class
            value = values.integer(self._unknown_types.setdefault(name, FIRST_UNKNOWN_TYPE + len(self._unknown_types)))
            self.type_names[value.data] = str(name)
        else:
            missing = ", ".join(self.source.missing_includes)
            hint = f". It may be in an include that was not found: {missing}" if missing else ""
            raise Fault(f"{name} is not defined, or is a part of MetaTrader that the importer lacks{hint}")
        return Cell(value.kind, value, constant=True)

    def entries(self) -> list[str]:
        """The Create...Descriptions functions, less those that are another one's helpers."""
        names = [name for name in self.defined() if ENTRY.fullmatch(name)]
        helpers: set[str] = set()
        pending = list(names)
        while pending:
            caller = pending.pop()
            used = {word.text for part in self.functions[caller] for word in part.words} & self.functions.keys()
            pending += used - helpers - {caller}
            helpers |= used - {caller}
        return [name for name in names if name not in helpers]

    def defined(self) -> list[str]:
        return [name for name, found in self.functions.items() if any(part.has_body for part in found)]

    def overloads(self, name: str) -> list[Any]:
        if name not in self._trees:
            found = self.functions.get(name, [])
            trees = [self.syntax.parse(part.words, "function" if part.has_body else "prototype") for part in found]
            self._trees[name] = [tree for tree in trees if tree.data == "function"]
            for prototype in (tree for tree in trees if tree.data == "prototype"):
                for function in self._trees[name]:
                    _take_defaults(function, prototype)
        return self._trees[name]

    def _fitting(self, name: str, count: int) -> list[Any]:
        return [
            function
            for function in self.overloads(name)
            if count <= len(found := parameters(function)) and all(item.children[-1] for item in found[count:])
        ]

    def own_kind(self, name: str, count: int) -> str | None:
        fitting = self._fitting(name, count)
        return Declared.of(*fitting[0].children[:2]).kind if fitting else None

    def call_own(self, name: str, arguments: list[Tree]) -> Value | None:
        if not self.overloads(name):
            return None
        self.spend(self.overloads(name)[0], len(self.overloads(name)))
        fitting = self._fitting(name, len(arguments))
        if len(fitting) > 1:
            kinds = [self._kind(argument) for argument in arguments]
            fitting = [function for function in fitting if _kinds(function)[: len(kinds)] == kinds]
        if len(fitting) != 1:
            raise Fault(f"no single form of {name} takes exactly these arguments")
        self.called.add(str(name))
        given = [*arguments, *[None] * len(parameters(fitting[0]))]
        cells = {
            str(item.children[3]): self.argument(item, node)
            for item, node in zip(parameters(fitting[0]), given, strict=False)
        }
        return self.invoke(fitting[0], cells).value

    def argument(self, parameter: Any, node: Tree | None) -> Cell:
        """The cell that a parameter names during a call: the caller's own if it is a reference."""
        _, _, reference, name, _, default = parameter.children
        kind = _kind(parameter)
        if reference and node and node.data in ("name", "index", "member"):
            cell = self.place(node)
            if cell.kind != kind:
                raise Fault(f"{name} is a reference to {kind}, and is given {cell.kind}")
            return cell
        return Cell(kind, values.convert(self.run(node) if node else self.run_globally(default), kind), written=node)


def parameters(function: Any) -> list[Any]:
    return [item for item in function.children[3].children if _kind(item) != "void"]


def _kind(parameter: Any) -> str:
    return "array" if parameter.children[4].children else Declared.of(*parameter.children[:2]).kind


def _kinds(function: Any) -> list[str]:
    return [_kind(item) for item in parameters(function)]


def _take_defaults(function: Any, prototype: Any) -> None:
    if _kinds(function) == _kinds(prototype):
        for own, declared in zip(parameters(function), parameters(prototype), strict=True):
            own.children[-1] = own.children[-1] or declared.children[-1]
