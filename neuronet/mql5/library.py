"""What a Trajectory.mqh takes from NeuroNet and from MetaTrader: two classes, constants and functions."""

import math
import re
from collections.abc import Callable
from typing import Any

from ..description import ENUM_ACTIVATION, ENUM_OPTIMIZATION, CLayerDescription
from ..type_ids import TYPE_IDS
from . import values
from .values import NULL, VOID, Array, Cell, Fault, Value, boolean, convert, integer, whole

MAX_LAYERS = 1000

SCALAR_FIELDS = {
    "type": "int",
    **dict.fromkeys(("count", "window", "window_out", "step", "layers", "variables", "batch"), "uint"),
    "activation": "int",
    "optimization": "int",
    "probability": "float",
}
ARRAY_FIELDS = {"windows": "uint", "units": "uint", "heads": "uint", "radius": "float"}

# ENUM_TIMEFRAMES: the name's end, its value, and its length in seconds.
_PERIODS = [
    *((f"M{n}", n, 60 * n) for n in (1, 2, 3, 4, 5, 6, 10, 12, 15, 20, 30)),
    *((f"H{n}", 0x4000 + n, 3600 * n) for n in (1, 2, 3, 4, 6, 8, 12)),
    ("D1", 0x4018, 86400),
    ("W1", 0x8001, 7 * 86400),
    ("MN1", 0xC001, 30 * 86400),
]
_INTEGERS = {
    **TYPE_IDS,
    **ENUM_ACTIVATION.__members__,
    **ENUM_OPTIMIZATION.__members__,
    **{f"PERIOD_{name}": value for name, value, _ in _PERIODS},
    "PERIOD_CURRENT": 0,
    "WHOLE_ARRAY": -1,
    "POINTER_INVALID": 0,
    "POINTER_DYNAMIC": 1,
    "POINTER_AUTOMATIC": 2,
    "INT_MAX": 2**31 - 1,
    "INT_MIN": -(2**31),
}
CONSTANTS = {name: integer(int(value)) for name, value in _INTEGERS.items()} | {
    "true": boolean(True),
    "false": boolean(False),
    "NULL": NULL,
    "UINT_MAX": Value("uint", 2**32 - 1),
    "M_PI": Value("double", math.pi),
    "M_E": Value("double", math.e),
    "M_LN2": Value("double", math.log(2)),
    "M_SQRT2": Value("double", math.sqrt(2)),
    "FLT_EPSILON": Value("float", 2.0**-23),
    "DBL_EPSILON": Value("double", 2.0**-52),
}
LOGGING = ("Print", "PrintFormat", "printf", "Alert", "Comment")


class Object:
    """Methods in MQL5's spelling can be called from it."""

    deleted = False
    dynamic = True


class Description(Object):
    def __init__(self) -> None:
        defaults = CLayerDescription()
        self.fields = {
            name: Cell(kind, values.number(kind, getattr(defaults, name))) for name, kind in SCALAR_FIELDS.items()
        } | {name: Cell("array", Value("array", Array(kind))) for name, kind in ARRAY_FIELDS.items()}

    def Copy(self, source: Value) -> Value:
        if not values.truth(source):
            return boolean(False)
        fields = instance(source, Description).fields
        for name in SCALAR_FIELDS:
            self.fields[name].value, self.fields[name].written = fields[name].value, fields[name].written
        for name in ARRAY_FIELDS:
            array_copy(self.fields[name].read(), fields[name].read())
        return boolean(True)


class Net(Object):
    """CArrayObj. It holds the descriptions themselves, so a later change to one shows wherever it was added."""

    def __init__(self) -> None:
        self.layers: list[Description] = []

    def Total(self) -> Value:
        return integer(len(self.layers))

    def At(self, index: Value) -> Value:
        return Value("pointer", self.layers[whole(index)]) if 0 <= whole(index) < len(self.layers) else NULL

    def Add(self, layer: Value) -> Value:
        return self.Insert(layer, self.Total())

    def Insert(self, layer: Value, position: Value) -> Value:
        if len(self.layers) >= MAX_LAYERS:
            raise Fault(f"the net grows past the limit of {MAX_LAYERS:,} layers")
        if accepted := values.truth(layer) and whole(position) >= 0:
            self.layers.insert(whole(position), instance(layer, Description))
        return boolean(accepted)

    def Detach(self, index: Value) -> Value:
        layer = self.At(index)
        if layer != NULL:
            del self.layers[whole(index)]
        return layer

    def Delete(self, index: Value) -> Value:
        return boolean(self.Detach(index) != NULL)

    def Clear(self) -> Value:
        self.layers = []
        return VOID

    def FreeMode(self, _: Value) -> Value:
        return VOID

    def Reserve(self, _: Value) -> Value:
        return boolean(True)


def new(class_name: str) -> Value:
    if class_name not in ("CLayerDescription", "CArrayObj"):
        raise Fault("only a CLayerDescription or a CArrayObj can be created")
    return Value("pointer", Net() if class_name == "CArrayObj" else Description())


def instance(value: Value, expected: type = Object) -> Any:
    target = convert(value, "pointer").data
    if target is None or target.deleted:
        raise Fault("the pointer is NULL" if target is None else "the object has been deleted")
    if not isinstance(target, expected):
        raise Fault(f"a {'CArrayObj' if expected is Net else 'CLayerDescription'} is needed here")
    return target


def method(owner: Value, name: str) -> Callable[..., Value]:
    if owner.kind == "array" and name == "Size":
        return lambda: Value("uint", len(owner.data.cells))
    if owner.kind == "array" and name in ("Resize", "Assign"):  # `radius` is a vector
        return lambda argument: boolean(_resize_or_assign(owner, argument))
    if owner.kind == "pointer" and name[0].isupper() and hasattr(instance(owner), name):
        return getattr(owner.data, name)
    raise Fault(f"the importer has no method {name} for this")


def _resize_or_assign(array: Value, argument: Value) -> bool:
    array_resize(array, array_size(argument) if argument.kind == "array" else argument)
    return argument.kind != "array" or array_copy(array, argument).data >= 0


def _flat(array: Value) -> Array:
    found = convert(array, "array").data
    if found.kind == "array":
        raise Fault("the importer takes only an array of one dimension here")
    return found


ZERO, ALL = integer(0), integer(-1)


def array_copy(target: Value, source: Value, to: Value = ZERO, start: Value = ZERO, count: Value = ALL) -> Value:
    """The target grows if it can, and never shrinks."""
    into, first = _flat(target), whole(to)
    if first < 0 or whole(start) < 0:
        raise Fault("a position in an array cannot be negative")
    copied = [(cell.value, cell.written) for cell in _flat(source).cells[whole(start) :]]
    if whole(count) > 0:
        copied = copied[: whole(count)]
    if copied and into.dynamic:
        into.resize(max(len(into.cells), first + len(copied)))
    cells = into.cells[first : first + len(copied)]
    for cell, (value, written) in zip(cells, copied, strict=False):
        cell.value, cell.written = value and convert(value, cell.kind), written
    return integer(len(cells))


def array_size(array: Value) -> Value:
    found = convert(array, "array").data
    return integer(sum(array_size(cell.read()).data if cell.kind == "array" else 1 for cell in found.cells))


def array_range(array: Value, dimension: Value) -> Value:
    for _ in range(min(whole(dimension), 4)):
        array = convert(array, "array").data.at(0).read()
    return integer(len(convert(array, "array").data.cells))


def array_resize(array: Value, size: Value, _reserve: Value = ZERO) -> Value:
    _flat(array).resize(whole(size))
    return integer(whole(size))


def array_fill(array: Value, start: Value, count: Value, value: Value) -> Value:
    for index in range(whole(start), whole(start) + whole(count)):
        _flat(array).at(index).write(value, None)
    return count


def array_free(array: Value) -> Value:
    array_resize(array, ZERO)
    return VOID


def period_seconds(period: Value = ZERO) -> Value:
    for _, value, seconds in _PERIODS:
        if value == whole(period):
            return integer(seconds)
    raise Fault("there is no chart here: name the time frame, as in PERIOD_H1")


def check_pointer(pointer: Value) -> Value:
    return integer((1 if pointer.data.dynamic else 2) if values.truth(convert(pointer, "pointer")) else 0)


def string_format(pattern: Value, *arguments: Value) -> Value:
    first, *pieces = re.split("%[dius]", convert(pattern, "string").data)
    if len(pieces) != len(arguments) or "%" in first + "".join(pieces):
        raise Fault("the importer formats only %d, %i, %u and %s, each with its argument")
    filled = (convert(value, "string").data + piece for value, piece in zip(arguments, pieces, strict=True))
    return values.text(first + "".join(filled))


def _round(x: float) -> float:
    return math.copysign(math.floor(abs(x)) + (abs(x) % 1 >= 0.5), x)  # halves go away from zero


def _real(function: Callable[..., float]) -> Callable[..., Value]:
    def call(*arguments: Value) -> Value:
        try:
            return values.number("double", float(function(*(convert(value, "double").data for value in arguments))))
        except (ValueError, OverflowError, ZeroDivisionError):
            raise Fault("the result is not a finite number") from None

    return call


def _same_kind(function: Callable[..., float]) -> Callable[..., Value]:
    def call(*arguments: Value) -> Value:
        kind = values.common_kind("int", *(value.kind for value in arguments))
        return values.number(kind, function(*(convert(value, kind).data for value in arguments)))

    return call


def _spellings(functions: dict[str, Any], wrap: Callable[..., Any]) -> dict[str, Callable[..., Value]]:
    return {name: wrap(function) for names, function in functions.items() for name in names.split()}


REAL_FUNCTIONS = _spellings(
    {
        "MathCeil ceil": math.ceil,
        "MathFloor floor": math.floor,
        "MathRound round": _round,
        "MathSqrt sqrt": math.sqrt,
        "MathPow pow": math.pow,
        "MathExp exp": math.exp,
        "MathLog log": lambda x: math.log(x),
        "MathLog10 log10": math.log10,
        "MathMod fmod": math.fmod,
        "MathSin sin": math.sin,
        "MathCos cos": math.cos,
        "MathTan tan": math.tan,
        "MathTanh tanh": math.tanh,
        "NormalizeDouble": lambda x, digits: _round(x * 10**digits) / 10**digits,
    },
    _real,
)
# These return the highest of their arguments' types, so `MathMax(n, 1) / 2` divides integers.
SAME_KIND_FUNCTIONS = _spellings(
    {"MathMax fmax": lambda a, b: max(a, b), "MathMin fmin": lambda a, b: min(a, b), "MathAbs fabs": abs}, _same_kind
)
FUNCTIONS: dict[str, Callable[..., Value]] = {
    **REAL_FUNCTIONS,
    **SAME_KIND_FUNCTIONS,
    "ArrayCopy": array_copy,
    "ArraySize": array_size,
    "ArrayRange": array_range,
    "ArrayResize": array_resize,
    "ArrayFill": array_fill,
    "ArrayInitialize": lambda array, value: array_fill(array, ZERO, array_size(array), value),
    "ArrayFree": array_free,
    "PeriodSeconds": period_seconds,
    "CheckPointer": check_pointer,
    "GetPointer": lambda pointer: convert(pointer, "pointer"),
    "IntegerToString": lambda value: convert(convert(value, "long"), "string"),
    "StringFormat": string_format,
}
CHANGING_FUNCTIONS = ("ArrayCopy", "ArrayResize", "ArrayFill", "ArrayInitialize", "ArrayFree")
