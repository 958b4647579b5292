"""Steps that only move values."""

from collections.abc import Sequence
from itertools import accumulate
from math import prod

import numpy as np
from numpy.typing import NDArray

from ..buffers import CBufferFloat, State, constant
from ..graph import Graph, Sweep, Tensor, Written, summing
from ..operations import Operation
from ..views import View, contract, copy, filled, view
from .products import stream_view

Indexes = NDArray[np.integer]


def rearrange(formula: str, x: Tensor, **sizes: int) -> Tensor:
    """Permutes axes, as in "rc->cr", and repeats x along new ones. A shared x is repeated for each stream."""
    graph = x.graph
    x_axes, axes = formula.split("->")
    sizes["s"] = graph.streams
    y = Tensor(graph, prod(sizes[axis] for axis in axes))

    def backward(sweep: Sweep) -> None:
        dy, dx = stream_view(y, sweep.gradient(y), axes, sizes), stream_view(x, sweep.new_gradient(x), x_axes, sizes)
        if y.total == x.total:
            sweep.add(copy(graph.tiling, dx, dy, sizes))
        else:
            sweep.add(*contract(graph.tiling, dx, filled(x.streams / graph.streams), dy, sizes))

    operation = copy(graph.tiling, stream_view(y, y.value, axes, sizes), stream_view(x, x.value, x_axes, sizes), sizes)
    return y.made_by([x], [operation], backward)


def _columns(
    joined: Tensor, buffer: CBufferFloat, parts: Sequence[CBufferFloat | None], widths: Sequence[int], joining: bool
) -> list[Operation]:
    """Copies between the rows of `buffer` and blocks of its columns. An absent part joins as zeros."""
    operations = []
    for part, width, start in zip(parts, widths, accumulate(widths, initial=0), strict=False):
        if width:
            sizes = {"r": joined.rows(sum(widths)), "c": width}
            block, own = (
                view(buffer.at(start), "rc", sizes, c=sum(widths)),
                view(part, "rc", sizes) if part else filled(0),
            )
            operations.append(copy(joined.graph.tiling, *((block, own) if joining else (own, block)), sizes))
    return operations


def concatenate(*tensors: Tensor, rows: int = 1) -> Tensor:
    """Row r of the result is row r of each tensor in turn."""
    widths = [tensor.size // rows for tensor in tensors]
    y = tensors[0].like(rows * sum(widths))

    def backward(sweep: Sweep) -> None:
        sweep.add(*_columns(y, sweep.gradient(y), [sweep.new_gradient(t) for t in tensors], widths, joining=False))

    values = [tensor.expect(rows * width).value for tensor, width in zip(tensors, widths, strict=True)]
    return y.made_by(tensors, _columns(y, y.value, values, widths, joining=True), backward)


def split(x: Tensor, *widths: int) -> list[Tensor]:
    """Cuts each row into blocks of columns."""
    parts = [x.like(x.rows(sum(widths)) // x.streams * width) for width in widths]

    def backward(sweep: Sweep) -> None:
        gradients = [sweep.gradient(part) if sweep.reaches(part) else None for part in parts]
        sweep.add(*_columns(x, sweep.new_gradient(x), gradients, widths, joining=True))

    x.graph.add(
        Written([x], parts, _columns(x, x.value, [part.value for part in parts], widths, joining=False), backward)
    )
    return parts


def take(x: Tensor, size: int) -> Tensor:
    """The first `size` values."""
    return x.expect(size) if size >= x.size else split(x, size, x.size - size)[0]


def second_input(graph: Graph, size: int) -> Tensor:
    """The first `size` values of the net's second input, which is as long as the most that any layer asks for."""
    buffer = graph.resources.second_input
    if size > graph.second.size:
        buffer.size = size * graph.streams
        graph.second = Tensor(graph, size, buffer)
    return take(graph.second, size)


def gather(x: Tensor, sources: Indexes) -> Tensor:
    """y[i] = x[sources[i]], or 0 where that is negative."""
    y, flat = x.like(sources.size), sources.reshape(-1)
    targets = np.flatnonzero(flat >= 0)

    def mapping(
        source: CBufferFloat, result: CBufferFloat, rows: Indexes, columns: Indexes, shape: tuple[int, int]
    ) -> Operation:
        table = {
            "starts": constant(np.cumsum([0, *np.bincount(rows, minlength=shape[0])]), np.int32),
            "sources": constant(np.append(columns[np.argsort(rows, kind="stable")], 0), np.int32),
        }
        items = shape[0] * x.streams
        return Operation("Gather", items, 3 * items, x=source, y=result, outputs=shape[0], inputs=shape[1], **table)

    def backward(sweep: Sweep) -> None:
        sweep.add(mapping(sweep.gradient(y), sweep.new_gradient(x), flat[targets], targets, (x.size, y.size)))

    return y.made_by([x], [mapping(x.value, y.value, targets, flat[targets], (y.size, x.size))], backward)


def pick_rows(x: Tensor, indexes: Tensor, width: int, tables: int = 1) -> Tensor:
    """x is `tables` tables with rows of `width`. Each table's share of the indexes picks rows of it."""
    y = x.like(indexes.size * width)
    shape = {
        "indexes": indexes.value,
        "rows": x.size // tables // width,
        "slots": indexes.size // tables,
        "width": width,
    }

    def backward(sweep: Sweep) -> None:
        items, gradients = x.rows(width), {"dy": sweep.gradient(y), "dx": sweep.new_gradient(x)}
        sweep.add(Operation("PickRowsGrad", items, items * (5 + indexes.size / tables * 0.2), **gradients, **shape))

    work = indexes.total * (3 + width * 0.1)
    return y.made_by([x], [Operation("PickRows", indexes.total, work, x=x.value, y=y.value, **shape)], backward)


def push(x: Tensor, stack: State, depth: int, width: int) -> Tensor:
    """Each row of x becomes entry 0 of its stack of `depth`; the others move back."""
    y, tiling = x.like(x.size * depth, stack.after), x.graph.tiling
    sizes = {"r": x.rows(width), "c": width, "o": (depth - 1) * width}

    def entries(buffer: CBufferFloat, axis: str) -> View:
        return view(buffer, "r" + axis, sizes, **{axis: depth * width})

    def backward(sweep: Sweep) -> None:
        sweep.add(copy(tiling, view(sweep.new_gradient(x), "rc", sizes), entries(sweep.gradient(y), "c"), sizes))

    operations = [copy(tiling, entries(stack.after, "c"), view(x.value, "rc", sizes), sizes)]
    if depth > 1:
        operations.append(copy(tiling, entries(stack.after.at(width), "o"), entries(stack.before, "o"), sizes))
    return y.made_by([x], operations, backward)


def views(x: Tensor, row_mask: Tensor, column_mask: Tensor) -> Tensor:
    """STFS's five views: all of x, the rows of the mask, the other rows, and the same for columns."""
    y = x.expect(row_mask.size * column_mask.size).like(5 * x.size)
    items = row_mask.total * x.graph.vectors(column_mask.size)

    def masking(source: CBufferFloat, result: CBufferFloat, backward: bool) -> Operation:
        masks = {"row_mask": row_mask.value, "column_mask": column_mask.value, "rows": row_mask.size}
        return Operation(
            "STFS",
            items,
            y.total * 0.1,
            source=source,
            result=result,
            width=column_mask.size,
            backward=backward,
            **masks,
        )

    def backward(sweep: Sweep) -> None:
        sweep.add(masking(sweep.gradient(y), sweep.new_gradient(x), backward=True))

    return y.made_by([x], [masking(x.value, y.value, backward=False)], backward)


def first_view(x: Tensor, consistency: float) -> Tensor:
    """The first of five views. Backward, each view is led towards the first one's target."""
    y, tiling = x.like(x.size // 5), x.graph.tiling
    sizes = {"s": x.streams, "v": 5, "c": y.size}

    def backward(sweep: Sweep) -> None:
        first, gap = CBufferFloat(x.total), CBufferFloat(x.total)
        sweep.add(copy(tiling, view(sweep.new_gradient(x), "svc", sizes), view(sweep.gradient(y), "sc", sizes), sizes))
        sweep.add(copy(tiling, view(first, "svc", sizes), view(y.value, "sc", sizes), sizes))
        sweep.add(summing(tiling, [(first, 1), (x.value, -1)], gap, x.total))
        sweep.give(x, gap, consistency)

    return y.made_by(
        [x], [copy(tiling, view(y.value, "sc", sizes), view(x.value, "sc", sizes, c=x.size), sizes)], backward
    )
