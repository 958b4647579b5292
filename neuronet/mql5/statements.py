"""Runs statement trees: declarations, control flow and the bodies of functions."""

import math
from collections import ChainMap
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any, NamedTuple

from lark import Token, Tree

from . import library, values
from .expressions import Expressions
from .syntax import Syntax
from .values import Array, Cell, Fault, Value, convert, truth

MAX_CALL_DEPTH = 20
READ_ONLY = {"const", "input", "sinput"}


class Jump(NamedTuple):
    """What a statement returns when it is, or ends in, a break, continue or return."""

    node: Tree
    value: Value = values.VOID


class Declared(NamedTuple):
    name: str
    qualifiers: set[str]
    is_pointer: bool

    @classmethod
    def of(cls, type_node: Any, pointer: Any) -> "Declared":
        words = type_node.children
        name = next(str(word) for word in words if word.type == "TYPE")
        return cls(name, {str(word) for word in words} - {name}, bool(pointer.children))

    @property
    def kind(self) -> str:
        return values.kind_of(self.name)

    @property
    def is_object(self) -> bool:
        return self.name in values.CLASSES and not self.is_pointer


class Statements(Expressions):
    def __init__(self, syntax: Syntax) -> None:
        super().__init__(syntax)
        self.globals = self.scope.maps[0]
        self._statics: dict[int, Cell] = {}
        self._depth = 0

    @contextmanager
    def _inner_scope(self, outer: ChainMap[str, Cell]) -> Iterator[None]:
        before, self.scope = self.scope, outer.new_child()
        try:
            yield
        finally:
            self.scope = before

    def invoke(self, function: Any, arguments: dict[str, Cell]) -> Jump:
        """Runs a function's body. The result says which `return` ended it."""
        type_node, pointer, name, _, body = function.children
        if self._depth >= MAX_CALL_DEPTH:
            raise Fault(f"calls are nested past the limit of {MAX_CALL_DEPTH}")
        self._depth += 1
        try:
            with self._inner_scope(ChainMap(arguments, self.globals)):
                jump = self.run(body) or Jump(function)
        finally:
            self._depth -= 1
        kind = Declared.of(type_node, pointer).kind
        if jump.node.data in ("break", "continue"):
            raise self.syntax.error(jump.node, "it is outside any loop")
        if jump.value == values.VOID and kind != "void":
            raise self.syntax.error(jump.node, f"{name} ends without returning a value")
        return Jump(jump.node, self.located(jump.node, convert, jump.value, kind))

    def run_globally(self, node: Tree) -> Value:
        with self._inner_scope(ChainMap(self.globals)):
            return self.run(node)

    def _bind(self, name: str, cell: Cell) -> None:
        if name in self.scope.maps[0]:
            raise Fault(f"{name} is declared twice")
        self.scope[str(name)] = cell

    def _enum(self, node: Tree, name: Token | None, *members: Any) -> None:
        number = -1
        for member in members:
            label, given = member.children
            number = values.whole(self.run(given)) if given else number + 1
            self._bind(label, Cell("int", values.number("int", number), constant=True))

    def _declaration(self, node: Tree, type_node: Tree, *declarators: Any) -> None:
        for declarator in declarators:
            self.declare(type_node, declarator)

    def declare(self, type_node: Tree, declarator: Any) -> None:
        pointer, name, dimensions, initial = declarator.children
        declared = Declared.of(type_node, pointer)
        is_static = "static" in declared.qualifiers
        cell = self._statics.get(id(declarator))
        if cell is None:
            zeroed = is_static or self.scope.maps[0] is self.globals
            sizes = [size.children[0] and values.whole(self.run(size.children[0])) for size in dimensions.children]
            cell = self._cell(declarator, declared, sizes, initial, zeroed)
        if is_static:
            self._statics[id(declarator)] = cell
        self._bind(name, cell)

    def _cell(self, node: Tree, declared: Declared, sizes: list[Any], initial: Any, zeroed: bool) -> Cell:
        self.spend(node, 1)
        if sizes:
            return Cell("array", Value("array", self._array(node, declared, sizes, initial, zeroed)))
        if initial and initial.data == "items":
            raise Fault("only an array takes a list of values")
        if declared.is_object:
            value = self._new(node, declared.name)
            value.data.dynamic = False
            if initial:
                library.method(value, "Copy")(self.run(initial))
            return Cell("pointer", value, constant=True)
        cell = Cell(declared.kind)
        if initial:
            cell.write(self.run(initial), initial)
        elif zeroed or cell.kind in ("pointer", "string"):
            cell.value = values.zero(cell.kind)
        cell.constant = bool(declared.qualifiers & READ_ONLY) and not declared.is_pointer
        return cell

    def _array(self, node: Tree, declared: Declared, sizes: list[Any], initial: Any, zeroed: bool) -> Array:
        if initial and initial.data != "items":
            raise Fault("an array takes a list of values in braces")
        items = initial.children if initial else []
        size, *inner = sizes
        dynamic = size is None  # also with a list of values: such an array can be resized
        size = len(items) if dynamic else size
        if None in inner or min([size, *inner]) < 0 or math.prod(n or 1 for n in (size, *inner)) > values.MAX_ARRAY:
            raise Fault(f"an array needs all its inner sizes, and may have 0 to {values.MAX_ARRAY:,} elements")
        if len(items) > size:
            raise Fault(f"there are {len(items)} values for an array of {size}")
        padded = [*items, *[None] * (size - len(items))]
        cells = [self._cell(node, declared, inner, item, zeroed or bool(initial)) for item in padded]
        return Array("array" if inner else declared.kind, cells, dynamic)

    def _sequence(self, statements: Any) -> Jump | None:
        with self._inner_scope(self.scope):
            for statement in statements:
                if jump := self.run(statement):
                    return jump
        return None

    def _block(self, node: Tree, *statements: Tree) -> Jump | None:
        return self._sequence(statements)

    def _simple(self, node: Tree, expression: Tree | None) -> None:
        if expression:
            self.run(expression)

    def _if(self, node: Tree, condition: Tree, then: Tree, otherwise: Tree | None) -> Jump | None:
        branch = then if truth(self.run(condition)) else otherwise
        return self._sequence([branch]) if branch else None

    def _loop(self, condition: Tree | None, body: Tree, step: Tree | None, test_first: bool = True) -> Jump | None:
        while not (test_first and condition) or truth(self.run(condition)):
            test_first = True
            jump = self._sequence([body])
            if jump and jump.node.data != "continue":
                return None if jump.node.data == "break" else jump
            if step:
                self.run(step)
        return None

    def _for(self, node: Tree, start: Tree, condition: Tree | None, step: Tree | None, body: Tree) -> Jump | None:
        with self._inner_scope(self.scope):
            self.run(start)
            return self._loop(condition, body, step)

    def _while(self, node: Tree, condition: Tree, body: Tree) -> Jump | None:
        return self._loop(condition, body, None)

    def _do(self, node: Tree, body: Tree, condition: Tree) -> Jump | None:
        return self._loop(condition, body, None, test_first=False)

    def _switch(self, node: Tree, subject: Tree, *body: Any) -> Jump | None:
        value, start = self.run(subject), len(body)
        self.spend(node, len(body))
        for index, item in enumerate(body):
            if item.data == "label" and not item.children:
                start = index
            elif item.data == "label" and values.binary("==", value, self.run(item.children[0])).data:
                start = index
                break
        jump = self._sequence(item for item in body[start:] if item.data != "label")
        return None if jump and jump.node.data == "break" else jump

    def _return(self, node: Tree, expression: Tree | None = None) -> Jump:
        return Jump(node, self.run(expression) if expression else values.VOID)

    _break = _continue = _return

    def _delete(self, node: Tree, expression: Tree) -> None:
        target = convert(self.run(expression), "pointer").data
        if target is not None and target.dynamic:
            target.deleted = True
