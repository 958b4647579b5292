"""Evaluates expression trees. Each `_rule` method is named after its rule in grammar.lark."""

import re
from abc import ABC, abstractmethod
from collections import ChainMap
from collections.abc import Callable
from typing import Any

from lark import Token, Tree

from . import library, values
from .source import LimitError
from .syntax import Syntax
from .values import Cell, Fault, Value, boolean, convert, truth

MAX_STEPS = 200_000
PLACES = ("name", "index", "member")
ESCAPES = {"n": "\n", "t": "\t", "r": "\r", "\n": ""}


class Expressions(ABC):
    def __init__(self, syntax: Syntax) -> None:
        self.syntax = syntax
        self.scope: ChainMap[str, Cell] = ChainMap()
        self._steps = 0

    @abstractmethod
    def undeclared(self, name: str) -> Cell:
        """What a name that no scope has stands for."""

    @abstractmethod
    def call_own(self, name: str, arguments: list[Tree]) -> Value | None:
        """Runs the file's own function of that name, if it has one."""

    @abstractmethod
    def own_kind(self, name: str, count: int) -> str | None:
        """The type that the file's own function returns for `count` arguments, if it has one."""

    def run(self, node: Tree) -> Any:
        return self.located(node, getattr(self, f"_{node.data}"), node, *node.children)

    def located(self, node: Tree, action: Callable[..., Any], *arguments: Any) -> Any:
        """Counts a step, and gives a fault the file, line and text of the innermost node."""
        try:
            self.spend(node, 1)
            return action(*arguments)
        except Fault as fault:
            raise self.syntax.error(node, str(fault)) from None
        except RecursionError:
            raise self.syntax.error(node, "it is nested too deeply", LimitError) from None

    def spend(self, node: Tree, steps: int) -> None:
        self._steps += steps
        if self._steps > MAX_STEPS:
            raise self.syntax.error(
                node, f"stopped at the limit of {MAX_STEPS:,} steps. Does a loop never end?", LimitError
            )

    def place(self, node: Tree) -> Cell:
        if node.data not in PLACES:
            raise Fault("a variable is needed here")
        return self.located(node, self._find, node)

    def _find(self, node: Any) -> Cell:
        if node.data == "name":
            name = node.children[0]
            return self.scope.get(name) or self.undeclared(name)
        owner, key = self.run(node.children[0]), node.children[1]
        if node.data == "member":
            fields = library.instance(owner, library.Description).fields
            if key not in fields:
                raise Fault(f"a CLayerDescription has no field {key}")
            return fields[key]
        index = self.run(key)
        if index.kind in values.REALS:
            raise Fault("an index must be an integer")
        if owner.kind == "pointer":
            return Cell("pointer", library.instance(owner, library.Net).At(index), constant=True)
        return convert(owner, "array").data.at(values.whole(index))

    def _name(self, node: Tree, *_: Any) -> Value:
        return self._find(node).read()

    _index = _member = _name

    def _number(self, node: Tree, text: Token) -> Value:
        return values.literal(text)

    def _string(self, node: Tree, *pieces: Token) -> Value:
        joined = "".join(piece[1:-1] for piece in pieces)
        return values.text(re.sub(r"(?s)\\(.)", lambda match: ESCAPES.get(match[1], match[1]), joined))

    def _comma(self, node: Tree, first: Tree, second: Tree) -> Value:
        self.run(first)
        return self.run(second)

    def _assign(self, node: Tree, target: Tree, sign: Token, source: Tree) -> Value:
        value = self.run(source)
        cell = self.place(target)
        if cell.kind == "pointer" and cell.constant and cell.value and not library.instance(cell.value).dynamic:
            return library.method(cell.value, "Copy")(value)  # an object, not a pointer: its operator=
        return cell.write(value if sign == "=" else values.binary(sign[:-1], cell.read(), value), node)

    def _step_before(self, node: Tree, step: Any, target: Tree) -> Value:
        return self._step(node, target, step)[1]

    def _step_after(self, node: Tree, target: Tree, step: Any) -> Value:
        return self._step(node, target, step)[0]

    def _step(self, node: Tree, target: Tree, step: Any) -> tuple[Value, Value]:
        cell = self.place(target)
        before = cell.read()
        return before, cell.write(values.binary(step.children[0][0], before, values.integer(1)), node)

    def _choice(self, node: Tree, condition: Tree, yes: Tree, no: Tree) -> Value:
        taken, other = (yes, no) if truth(self.run(condition)) else (no, yes)
        value, other_kind = self.run(taken), self._kind(other)
        # The branch that is not run still widens the result: `(c ? 1 : 2.0) / 2` is 0.5.
        if value.kind in values.NUMBERS and other_kind in values.NUMBERS and other_kind != value.kind:
            return convert(value, values.common_kind(value.kind, other_kind))
        return value

    def _logical(self, node: Tree, left: Tree, sign: Token, right: Tree) -> Value:
        first = truth(self.run(left))
        return boolean(first if first == (sign == "||") else truth(self.run(right)))

    def _binary(self, node: Tree, left: Tree, sign: Token, right: Tree) -> Value:
        return values.binary(str(sign), self.run(left), self.run(right))

    def _prefix(self, node: Tree, sign: Any, operand: Tree) -> Value:
        return values.prefix(str(sign.children[0]), self.run(operand))

    def _cast(self, node: Tree, type_name: Token, *rest: Any) -> Value:
        return convert(self.run(rest[-1]), values.kind_of(str(type_name)))

    def _new(self, node: Tree, class_name: str) -> Value:
        self.spend(node, len(library.SCALAR_FIELDS))
        return library.new(class_name)

    def _sizeof(self, node: Tree, operand: Any) -> Value:
        if isinstance(operand, Token):
            value = Value(values.kind_of(str(operand)), None)
        else:
            value = self.run(operand) if (kind := self._kind(operand)) == "array" else Value(kind, None)
        self._spend_on(node, [value])
        return Value("uint", values.size_in_bytes(value))

    def _method(self, node: Tree, owner: Tree, name: Token, arguments: Any) -> Value:
        target = self.run(owner)
        return self._apply(node, library.method(target, name), arguments.children, target if name == "Resize" else None)

    def _call(self, node: Tree, name: Token, arguments: Any) -> Value:
        if (result := self.call_own(name, arguments.children)) is not None:
            return result
        if name in library.LOGGING:
            # What is printed changes no net, and often needs the terminal. Only its side effects count.
            for argument in arguments.children:
                if self._has_effect(argument):
                    self.run(argument)
            return values.VOID
        if name not in library.FUNCTIONS:
            self.undeclared(name)
            raise Fault(f"{name} is not a function")
        return self._apply(node, library.FUNCTIONS[name], arguments.children)

    def _apply(
        self, node: Tree, function: Callable[..., Value], nodes: list[Tree], owner: Value | None = None
    ) -> Value:
        arguments = [self.run(argument) for argument in nodes]
        touched = [*arguments, owner or values.VOID]
        self._spend_on(node, touched)
        try:
            result = function(*arguments)
        except TypeError:
            raise Fault(f"it does not take {len(arguments)} argument{'s' * (len(arguments) != 1)}") from None
        self._spend_on(node, touched)
        return result

    def _spend_on(self, node: Tree, touched: list[Value]) -> None:
        """Work on arrays counts by their length, so that the limit on steps is a limit on time and memory."""
        for value in touched:
            if value.kind == "array":
                self.spend(node, library.array_size(value).data // 2)
            elif isinstance(value.data, library.Description):
                self._spend_on(node, [value.data.fields[name].read() for name in library.ARRAY_FIELDS])

    def _has_effect(self, node: Tree) -> bool:
        parts: list[Any] = list(node.iter_subtrees())
        self.spend(node, len(parts))
        return any(
            part.data in ("assign", "step")
            or (part.data == "method" and part.children[1] not in ("Total", "Size", "At"))
            or (part.data == "call" and part.children[0] in library.CHANGING_FUNCTIONS)
            or (part.data == "call" and self.own_kind(part.children[0], len(part.children[1].children)))
            for part in parts
        )

    def _kind(self, node: Any) -> str:
        """The type of an expression, without running it."""
        self.spend(node, 1)
        match node.data, node.children:
            case "name", _:
                return self.place(node).kind
            case "number" | "string", _:
                return self.run(node).kind
            case "member", [_, name]:
                return library.SCALAR_FIELDS.get(name, "array")
            case "index", _:
                return self._element_kind(node)
            case "cast", [type_name, *_]:
                return values.kind_of(str(type_name))
            case "binary", [left, sign, right]:
                return values.result_kind(sign, self._kind(left), self._kind(right))
            case ("assign" | "step_after", [operand, *_]) | ("comma" | "step_before", [_, operand]):
                return self._kind(operand)
            case "prefix", [sign, operand] if sign.children[0] != "!":
                return self._widest([operand])
            case "choice", [_, *branches]:
                return self._widest(branches)
            case "call", [name, arguments]:
                if name in library.SAME_KIND_FUNCTIONS:
                    return self._widest(arguments.children)
                own = self.own_kind(name, len(arguments.children))
                return own or ("double" if name in library.REAL_FUNCTIONS else "int")
            case ("sizeof", _) | ("method", [_, "Size", _]):
                return "uint"
            case "method", _:
                return "int"
        return "bool"

    def _widest(self, nodes: list[Tree]) -> str:
        return values.common_kind("int", *(kind for node in nodes if (kind := self._kind(node)) in values.NUMBERS))

    def _element_kind(self, node: Any) -> str:
        depth = 0
        while node.data == "index":
            node, depth = node.children[0], depth + 1
        if node.data == "member":
            return library.ARRAY_FIELDS.get(node.children[1], "int")
        array = self.run(node) if node.data == "name" else values.NULL
        if array.kind != "array":
            return "pointer"
        for _ in range(depth - 1):
            array = convert(array.data.at(0).read(), "array")
        return array.data.kind
