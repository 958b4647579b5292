"""Steps that work on each row by itself."""

from ...errors import InputError
from ..buffers import CBufferFloat, tiles
from ..graph import Sweep, Tensor
from ..operations import Operation
from ..views import View, contract, filled, view


def normalize(x: Tensor, width: int, standard: bool = False) -> Tensor:
    """The library's `Normalize`: less the mean, over the variance if that is above 1. If `standard`, a layer norm."""
    y, rows = x.like(), x.rows(width)
    work = rows * (12 + width * 0.15)
    common = {"y": y.value, "divisors": CBufferFloat(rows), "width": width, "standard": standard}

    def backward(sweep: Sweep) -> None:
        sweep.add(Operation("NormalizeGrad", rows, work, dy=sweep.gradient(y), dx=sweep.new_gradient(x), **common))

    return y.made_by([x], [Operation("Normalize", rows, work, x=x.value, **common)], backward)


def softmax(
    x: Tensor, width: int, diagonal: Tensor | None = None, masked: bool = False, floored: bool = False
) -> Tensor:
    """With a shared `diagonal`, rows form square matrices that get it added; `masked` hides all left of it.

    If `floored`, a row is divided by its sum only where that is above 1.
    """
    y, rows = x.like(), x.rows(width)
    common = {"y": y.value, "undivided": CBufferFloat(rows) if floored else None, "width": width}

    def backward(sweep: Sweep) -> None:
        dx = sweep.new_gradient(x)
        work = rows * (6 + width * 0.15)
        sweep.add(Operation("SoftMaxGrad", rows, work, dy=sweep.gradient(y), dx=dx, **common))
        if diagonal:
            sizes = {"m": rows // width, "i": width}
            diagonals, gradient = View(dx, {"m": width * width, "i": width + 1}), sweep.new_gradient(diagonal)
            sweep.add(*contract(x.graph.tiling, view(gradient, "i", sizes), filled(1 / x.streams), diagonals, sizes))

    arguments = {"diagonal": diagonal and diagonal.expect(width).value, "masked": masked}
    operation = Operation("SoftMax", rows, rows * (25 + width * 0.35), x=x.value, **common, **arguments)
    return y.made_by([x, diagonal] if diagonal else [x], [operation], backward)


def top_columns(x: Tensor, width: int, count: int) -> Tensor:
    """The column numbers of each row's `count` largest values, largest first. No gradient passes."""
    if not 0 < count <= width:
        raise InputError(f"it cannot keep {count} of {width} columns")
    rows = x.rows(width)
    y, work = x.like(x.size // width * count), rows * count * (15 + width * 0.1)
    return y.made_by([x], [Operation("TopColumns", rows, work, x=x.value, indexes=y.value, width=width, count=count)])


def running_sum(x: Tensor, width: int, run: int) -> Tensor:
    """Along each row, starting again every `run` columns."""
    y, items = x.like(), x.rows(width) * tiles(width, run)

    def summing(source: CBufferFloat, result: CBufferFloat, backward: bool) -> Operation:
        return Operation(
            "RunningSum", items, x.total * 1.5, x=source, y=result, width=width, run=run, backward=backward
        )

    def backward(sweep: Sweep) -> None:
        sweep.add(summing(sweep.gradient(y), sweep.new_gradient(x), backward=True))

    return y.made_by([x], [summing(x.value, y.value, backward=False)], backward)


def max_pool(x: Tensor, size: int, window: int, step: int) -> Tensor:
    y = x.like(size)
    common = {"x": x.value, "y": y.value, "inputs": x.size, "outputs": size, "window": window, "step": step}

    def backward(sweep: Sweep) -> None:
        sweep.add(
            Operation("MaxPoolGrad", x.total, x.total * 5, dy=sweep.gradient(y), dx=sweep.new_gradient(x), **common)
        )

    return y.made_by([x], [Operation("MaxPool", y.total, y.total * (2 + window), **common)], backward)
