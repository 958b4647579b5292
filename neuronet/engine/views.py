"""Products and copies over strided views with named axes, lowered to MatMul, DotProducts, Copy and Transpose."""

from collections.abc import Mapping, Sequence
from math import inf, prod
from typing import NamedTuple

from ..description import NONE
from .buffers import CBufferFloat, constant, tiles
from .operations import Operation
from .tiling import Tiling

Sizes = Mapping[str, int]

MOST_TILES_AN_ITEM = 12
TURNING = 40  # multiplications that take as long as transposing one float
LEAST_ITEMS = 32  # of a product, before its tiles are joined: cores need shares to divide


class View(NamedTuple):
    buffer: CBufferFloat
    strides: Mapping[str, int]  # an axis that is missing repeats the data


def view(buffer: CBufferFloat, axes: str, sizes: Sizes, **longer: int) -> View:
    """A row-major view. `longer` gives the axes of which it covers only the start their full length."""
    strides, stride = {}, 1
    for axis in reversed(axes):
        strides[axis] = stride
        stride *= longer.get(axis, sizes[axis])
    return View(buffer, strides)


def filled(value: float) -> View:
    return View(constant([value]), {})


def _merged(axes: Sequence[tuple[int, ...]]) -> list[tuple[int, ...]]:
    """Axes are (size, stride, stride, ...). Those of size 1 go, and those that follow on in every view are joined."""
    result = [axis for axis in axes if axis[0] > 1]
    for inner in result:
        for outer in result:
            if outer is not inner and all(o == i * inner[0] for o, i in zip(outer[1:], inner[1:], strict=True)):
                rest = [axis for axis in result if axis is not inner and axis is not outer]
                return _merged([*rest, (inner[0] * outer[0], *inner[1:])])
    return result


def copy(tiling: Tiling, y: View, x: View, sizes: Sizes) -> Operation:
    axes = [(sizes[name], x.strides.get(name, 0), stride) for name, stride in y.strides.items()]
    return _copy(tiling, y.buffer, x.buffer, axes)


def _copy(tiling: Tiling, y: CBufferFloat, x: CBufferFloat, axes: Sequence[tuple[int, ...]]) -> Operation:
    axes = sorted(_merged(axes), key=lambda axis: axis[2])
    if not axes or axes[0][2] != 1:
        axes.insert(0, (1, 1, 1))
    size, (length, stride, _) = prod(axis[0] for axis in axes), axes[0]
    across = next((axis for axis in axes[1:] if axis[1] == 1), None)
    turns = stride != 1 and across is not None and length * across[0] >= 2 * tiling.lanes
    if turns:
        axes = [axes[0], *sorted(axes[1:], key=lambda axis: axis is not across)]
    assert len(axes) <= 4, "a copy has at most four axes"
    axes += [(1, 0, 0)] * (4 - len(axes))
    if turns:
        items = tiles(length, tiling.lanes) * tiles(axes[1][0], tiling.lanes) * axes[2][0] * axes[3][0]
        return Operation("Transpose", items, items * tiling.lanes**2 * 0.15, x=x, y=y, axes=axes)
    items = size // length * tiles(length, tiling.stretch)
    return Operation(
        "Copy", items, 4 * items + size * (0.08 if stride == 1 else 0.4), x=x, y=y, run=tiling.stretch, axes=axes
    )


class Axis(NamedTuple):
    size: int = 1
    left: int = 0
    right: int = 0
    bias: int = 0
    y: int = 0


def contract(
    tiling: Tiling,
    y: View,
    left: View,
    right: View,
    sizes: Sizes,
    scale: float = 1.0,
    bias: View | None = None,
    activation: int = NONE,
) -> list[Operation]:
    """y = activation(scale * left * right + bias), summed over the operands' axes that y lacks."""
    operands = (left.strides, right.strides, bias.strides if bias else {}, y.strides)
    names = dict.fromkeys([*y.strides, *left.strides, *right.strides])
    axes = [Axis(*axis) for axis in _merged([(sizes[n], *(strides.get(n, 0) for strides in operands)) for n in names])]
    kept = sorted((axis for axis in axes if axis.y), key=lambda axis: axis.y)
    summed = sorted((axis for axis in axes if not axis.y), key=lambda axis: -axis.size) or [Axis(1, 1, 1)]
    product = {"left": left.buffer, "right": right.buffer, "bias": bias and bias.buffer, "y": y.buffer}
    settings = {"scale": scale, "activation": activation}

    # MatMul's vectors run along an axis that only one operand has, which becomes the right one.
    candidates = [axis for axis in kept if not (axis.left and axis.right) and (axis.left or axis.right)]
    column = min(candidates, key=lambda axis: _effort(tiling, axis, axes), default=Axis(1, 0, 1, 0, 1))
    if column.left:
        product["left"], product["right"] = right.buffer, left.buffer
        column, *kept = (_swapped(axis) for axis in (column, *kept))
        summed = [_swapped(axis) for axis in summed]
    others = [axis for axis in kept if axis != column]
    row = max((axis for axis in others if not axis.right and not axis.bias), default=Axis())

    ready = column.right == column.y == 1 and column.size > 1
    few = min(row.size, column.size) < 4 and not ready
    if len(summed) == 1 and summed[0].left == summed[0].right == 1 and (few or (bias and column.bias != 1)):
        return [_dot_products(tiling, product | settings, kept, summed[0])]
    return _matmul(tiling, product, settings, [column, row, *(axis for axis in others if axis != row)], summed)


def _effort(tiling: Tiling, column: Axis, axes: list[Axis]) -> float:
    """Roughly, in multiplications: the product with its vectors along `column`, and the turning that this needs."""
    operand = "left" if column.left else "right"
    turned = [name for name in (operand, "y") if getattr(column, name) != 1]
    moved = sum(prod(axis.size for axis in axes if getattr(axis, name)) for name in turned)
    if any(axis.bias for axis in axes) and column.bias != 1:
        return inf
    lanes = max(tiling.lanes, 16)
    return prod(axis.size for axis in axes) / column.size * tiles(column.size, lanes) * lanes + TURNING * moved


def _swapped(axis: Axis) -> Axis:
    return axis._replace(left=axis.right, right=axis.left)


def _dot_products(tiling: Tiling, product: Mapping[str, object], kept: list[Axis], summed: Axis) -> Operation:
    outputs = prod(axis.size for axis in kept)
    by_nearness = sorted(kept, key=lambda axis: (axis.size < 8, max(axis.left, axis.right)))
    column, row, *batch = by_nearness + [Axis()] * (5 - len(kept))
    assert len(batch) == 3, "a product has at most five axes in its result"
    items = outputs // column.size * tiles(column.size, tiling.lanes)
    axes = {"column": column, "row": row, "batch": batch, "sum": summed}
    return Operation("DotProducts", items, outputs * (2.5 + summed.size * 0.05), product={**product, **axes})


def _compacted(axes: list[Axis], operand: str) -> tuple[list[Axis], list[tuple[int, int, int]], int]:
    """Lays an operand out with the first axis innermost: the new axes, (size, old stride, new stride)s, the length."""
    moved, moves, length = list(axes), [], 1
    for index in sorted(range(len(axes)), key=lambda index: (index > 0, getattr(axes[index], operand))):
        if stride := getattr(axes[index], operand):
            moves.append((axes[index].size, stride, length))
            moved[index] = axes[index]._replace(**{operand: length})
            length *= axes[index].size
    return moved, moves, length


def _matmul(
    tiling: Tiling,
    product: dict[str, CBufferFloat | None],
    settings: Mapping[str, float],
    kept: list[Axis],
    summed: list[Axis],
) -> list[Operation]:
    assert len(kept) <= 5 and len(summed) <= 2, "a product has at most five axes in its result, and sums over two"
    axes = kept + [Axis()] * (5 - len(kept)) + summed + [Axis()] * (2 - len(summed))
    before, after, right, y = [], [], product["right"], product["y"]
    assert right and y
    if axes[0].right != 1:
        axes, moves, length = _compacted(axes, "right")
        product["right"] = turned = CBufferFloat(length)
        before.append(_copy(tiling, turned, right, moves))
    if axes[0].y != 1:
        axes, moves, length = _compacted(axes, "y")
        product["y"] = turned = CBufferFloat(length)
        after.append(_copy(tiling, y, turned, [(size, new, old) for size, old, new in moves]))
    column, row, *batch, inner, outer = axes
    down, across = tiles(row.size, tiling.block[0]), tiles(column.size, tiling.block[1])
    if down > 1 and batch[0].y > row.y and batch[2].size == 1:
        batch = [Axis(), *batch[:2]]  # the first batch axis changes faster than the rows, so it must lie closer
    blocks = down * across * prod(axis.size for axis in batch)
    joined = 1 if tiling.group > 1 else max(min(blocks // LEAST_ITEMS, MOST_TILES_AN_ITEM), 1)
    stacked, together = tiles(down, tiles(down, joined)), max(joined // down, 1)
    items = across * tiles(down, stacked) * tiles(batch[0].size, together) * batch[1].size * batch[2].size
    vectors = min(row.size, tiling.rows) * min(tiles(column.size, tiling.lanes), tiling.vectors)
    finishing = 1.0 if settings["activation"] == NONE else 5.0
    work = blocks * (15 + inner.size * outer.size * max(vectors * 0.15, 1.2) + vectors * finishing)
    named = {"column": column, "row": row, "batch": batch, "sum": inner, "outer_sum": outer}
    item = {"height": stacked * tiling.block[0], "together": together}
    return [*before, Operation("MatMul", items, work, product={**product, **settings, **named}, **item), *after]
