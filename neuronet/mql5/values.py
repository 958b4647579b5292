"""MQL5's values and arithmetic: integers wrap at their width, and `float` has 32 bits."""

import ctypes
import math
import operator
import re
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

MAX_ARRAY = 10_000

# From the lowest rank to the highest.
NUMBERS: dict[str, Any] = {
    "bool": ctypes.c_bool,
    "char": ctypes.c_int8,
    "uchar": ctypes.c_uint8,
    "short": ctypes.c_int16,
    "ushort": ctypes.c_uint16,
    "int": ctypes.c_int32,
    "uint": ctypes.c_uint32,
    "long": ctypes.c_int64,
    "ulong": ctypes.c_uint64,
    "float": ctypes.c_float,
    "double": ctypes.c_double,
}
REALS = ("float", "double")
CLASSES = ("CLayerDescription", "CArrayObj", "CObject")
ALIASES = {"datetime": "long", "ENUM_ACTIVATION": "int", "ENUM_OPTIMIZATION": "int", "ENUM_TIMEFRAMES": "int"}
BUILT_IN_TYPES = {*NUMBERS, *CLASSES, *ALIASES, "string", "void"}

_COMPARISONS: dict[str, Callable[[Any, Any], bool]] = {
    "==": operator.eq,
    "!=": operator.ne,
    "<": operator.lt,
    "<=": operator.le,
    ">": operator.gt,
    ">=": operator.ge,
}
_ARITHMETIC = {"+": operator.add, "-": operator.sub, "*": operator.mul}
_BITWISE = {"&": operator.and_, "|": operator.or_, "^": operator.xor, "<<": operator.lshift, ">>": operator.rshift}


class Fault(Exception):
    """Why a construct cannot be evaluated. The evaluator adds where it is."""


class Value(NamedTuple):
    """`kind` is a key of NUMBERS, or string, pointer, array or void."""

    kind: str
    data: Any


VOID = Value("void", None)
NULL = Value("pointer", None)


@dataclass(eq=False, slots=True)
class Cell:
    """A variable, field or array element. `written` is the node that last assigned to it."""

    kind: str
    value: Value | None = None
    constant: bool = False
    written: Any = None

    def read(self) -> Value:
        if self.value is None:
            raise Fault("it is read before it has a value")
        return self.value

    def write(self, value: Value, node: Any) -> Value:
        if self.constant or self.kind == "array":
            raise Fault("an array cannot be assigned whole" if self.kind == "array" else "it is a constant")
        self.value, self.written = convert(value, self.kind), node
        return self.value


@dataclass(eq=False, slots=True)
class Array:
    kind: str
    cells: list[Cell] = field(default_factory=list)
    dynamic: bool = True

    def resize(self, size: int) -> None:
        if not 0 <= size <= MAX_ARRAY:
            raise Fault(f"an array may have 0 to {MAX_ARRAY:,} elements, not {size:,}")
        if not self.dynamic and size > len(self.cells):
            raise Fault(f"the array has a fixed size of {len(self.cells)}")
        if self.dynamic:
            self.cells = self.cells[:size] + [Cell(self.kind) for _ in range(size - len(self.cells))]

    def at(self, index: int) -> Cell:
        if not 0 <= index < len(self.cells):
            raise Fault(f"index {index} is outside an array of {len(self.cells)}")
        return self.cells[index]


def kind_of(type_name: str) -> str:
    if type_name in CLASSES:
        return "pointer"
    return ALIASES.get(type_name, type_name) if type_name in BUILT_IN_TYPES else "int"  # else a user's enum


def zero(kind: str) -> Value:
    return Value("string", "") if kind == "string" else convert(Value("int", 0), kind)


def integer(number: int) -> Value:
    return Value("int", number)


def boolean(flag: object) -> Value:
    return Value("bool", bool(flag))


def whole(value: Value) -> int:
    return convert(value, "long").data


def truth(value: Value) -> bool:
    if value.kind == "pointer":
        return value.data is not None and not value.data.deleted
    return convert(value, "bool").data


def convert(value: Value, kind: str) -> Value:
    if value.kind == kind:
        return value
    if value.kind in NUMBERS and kind in NUMBERS:
        return number(kind, value.data)
    if value == NULL and kind != "array":
        return zero(kind)
    if kind == "pointer" and value.kind in NUMBERS and value.data == 0:
        return NULL
    if kind == "bool" and value.kind == "pointer":
        return boolean(truth(value))
    if kind == "string" and value.kind in NUMBERS and value.kind not in REALS:
        return Value(kind, str(value.data).lower())
    raise Fault(f"{value.kind} cannot be used as {kind}")


def number(kind: str, data: float) -> Value:
    if isinstance(data, float) and kind not in (*REALS, "bool"):
        bits = 8 * max(ctypes.sizeof(NUMBERS[kind]), 4)
        if not -(2 ** (bits - 1)) <= data < 2 ** (bits - (kind in ("int", "long"))):
            raise Fault(f"{data:g} does not fit in {kind}")
        data = int(data)
    data = NUMBERS[kind](data).value
    if not math.isfinite(data):
        raise Fault("the result is not a finite number")
    return Value(kind, data)


def literal(text: str) -> Value:
    if match := re.fullmatch(r"(?i)(0x[0-9a-f]{1,16}|0|[1-9][0-9]{0,19})(u?)(l{0,2})", text):
        data, unsigned, long = int(match[1], 0), match[2], match[3]
        for kind, end in (("int", 2**31), ("uint", 2**32), ("long", 2**63), ("ulong", 2**64)):
            if data < end and (kind[0] == "u" or not unsigned) and ("long" in kind or not long):
                return Value(kind, data)
    elif match := re.fullmatch(r"(?i)((?:[0-9]+\.[0-9]*|\.[0-9]+|[0-9]+(?=[ef]))(?:e[+-]?[0-9]+)?)(f?)", text):
        return number("float" if match[2] else "double", float(match[1]))
    raise Fault("this is not a number that MQL5 can hold")


def common_kind(*kinds: str) -> str:
    """The type in which numbers are combined: the highest of theirs, and at least int."""
    for kind in kinds:
        if kind not in NUMBERS:
            raise Fault(f"a number is needed here, not {kind}")
    return max("int", *kinds, key=list(NUMBERS).index)


def result_kind(sign: str, left: str, right: str) -> str:
    if sign in _COMPARISONS:
        return "bool"
    if sign == "+" and "string" in (left, right):
        return "string"
    return common_kind(left) if sign in ("<<", ">>") else common_kind(left, right)


def binary(sign: str, left: Value, right: Value) -> Value:
    kinds = (left.kind, right.kind)
    if sign in _COMPARISONS:
        kind = "string" if "string" in kinds else "pointer" if "pointer" in kinds else common_kind(*kinds)
        if kind == "pointer" and sign not in ("==", "!="):
            raise Fault("pointers have no order")
        return boolean(_COMPARISONS[sign](convert(left, kind).data, convert(right, kind).data))
    kind = result_kind(sign, *kinds)
    a, b = convert(left, kind).data, convert(right, kind).data
    if kind == "string":
        return text(a + b)
    if sign in _ARITHMETIC:
        return number(kind, _ARITHMETIC[sign](a, b))
    if sign != "/" and (left.kind in REALS or right.kind in REALS):
        raise Fault(f"{sign} takes integers only")
    if sign in _BITWISE:
        if sign in ("<<", ">>") and not 0 <= right.data < 8 * ctypes.sizeof(NUMBERS[kind]):
            raise Fault(f"{kind} cannot be shifted by {right.data} bits")
        return number(kind, _BITWISE[sign](a, b))
    if b == 0:
        raise Fault("division by zero")
    if kind in REALS:
        return number(kind, a / b)
    quotient = abs(a) // abs(b) * (1 if (a < 0) == (b < 0) else -1)  # towards zero, where Python rounds down
    return number(kind, quotient if sign == "/" else a - quotient * b)


def prefix(sign: str, value: Value) -> Value:
    if sign == "!":
        return boolean(not truth(value))
    if sign in "&*":  # an object and a pointer to it are the same value here
        return convert(value, "pointer")
    return binary("^" if sign == "~" else "*", value, integer(1 if sign == "+" else -1))


def text(characters: str) -> Value:
    if len(characters) > MAX_ARRAY:
        raise Fault(f"a string may have at most {MAX_ARRAY:,} characters")
    return Value("string", characters)


def size_in_bytes(value: Value) -> int:
    if value.kind == "array":
        return sum(size_in_bytes(cell.value or Value(cell.kind, 0)) for cell in value.data.cells)
    common_kind(value.kind)
    return ctypes.sizeof(NUMBERS[value.kind])


def plain(value: Value) -> Any:
    """For JSON. A float gets the fewest digits that name it, so `0.3f` stays 0.3."""
    if value.kind != "float":
        return value.data
    candidates = (float(f"{value.data:.{digits}g}") for digits in range(1, 10))
    return next(short for short in candidates if ctypes.c_float(short).value == value.data)
