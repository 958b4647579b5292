"""Linear maps and products of two tensors."""

from math import prod

from ...description import LS, NONE
from ..buffers import CBufferFloat, constant, tiles
from ..graph import Sweep, Tensor
from ..operations import Operation
from ..views import Sizes, View, contract, filled, view
from .elementwise import activate, multiplying
from .learning import Learned

LONGEST_SUM = 512  # rows of one partial weight gradient: more would not stay in the cache


def stream_view(tensor: Tensor, buffer: CBufferFloat, axes: str, sizes: Sizes) -> View:
    """A view of the tensor's value or gradient, with the stream axis `s` in front unless it is shared."""
    tensor.expect(prod(sizes[axis] for axis in axes))
    return view(buffer, axes if tensor.shared else "s" + axes, sizes)


def einsum(formula: str, left: Tensor, right: Tensor, scale: float = 1.0, **sizes: int) -> Tensor:
    """A product such as "uhk,nhk->uhn" for each stream. The letter s is taken."""
    graph = left.graph
    left_axes, right_axes, axes = formula.replace("->", ",").split(",")
    sizes["s"] = graph.streams
    y = Tensor(graph, prod(sizes[axis] for axis in axes))
    left_view, right_view = (
        stream_view(left, left.value, left_axes, sizes),
        stream_view(right, right.value, right_axes, sizes),
    )

    def backward(sweep: Sweep) -> None:
        dy = stream_view(y, sweep.gradient(y), axes, sizes)
        for tensor, its_axes, other in ((left, left_axes, right_view), (right, right_axes, left_view)):
            gradient = stream_view(tensor, sweep.new_gradient(tensor), its_axes, sizes)
            sweep.add(*contract(graph.tiling, gradient, dy, other, sizes, scale * tensor.streams / graph.streams))

    operations = contract(graph.tiling, stream_view(y, y.value, axes, sizes), left_view, right_view, sizes, scale)
    return y.made_by([left, right], operations, backward)


def linear(
    x: Tensor, weights: Learned, inputs: int, outputs: int, activation: int = NONE, groups: int = 1, order: str = "gr"
) -> Tensor:
    """Maps rows of `inputs` to rows of `outputs` with weights [groups][inputs + 1][outputs], the bias last.

    Each group has its own weights. `order` is "gr" if x is [groups][rows], and "rg" if it is [rows][groups].
    """
    graph, w = x.graph, weights.tensor
    rows = x.rows(groups * inputs) // x.streams
    y = x.like(groups * rows * outputs)
    sizes = {"s": x.streams, "g": groups, "r": rows, "k": inputs, "f": outputs}
    x_axes, y_axes = f"s{order}k", f"s{order}f"
    matrix = view(w.value, "gkf", sizes, k=inputs + 1)
    bias = View(w.value.at(inputs * outputs), {"g": matrix.strides["g"], "f": 1})

    def summed_over_rows(sweep: Sweep, tensor: Tensor, x_values: CBufferFloat, dy: CBufferFloat) -> None:
        """Gives `tensor` the mean over the streams of x' * dy, where x' is x with a 1 appended."""
        together = max(n for n in range(1, x.streams + 1) if x.streams % n == 0 and (n == 1 or n * rows <= LONGEST_SUM))
        parts = {**sizes, "p": x.streams // together, "s": together, "w": w.size}
        result = sweep.new_gradient(tensor)
        partial = result if parts["p"] == 1 else CBufferFloat(parts["p"] * w.size)
        dw, dy_view = view(partial, "pgkf", parts, k=inputs + 1), view(dy, "p" + y_axes, parts)
        db = View(partial.at(inputs * outputs), {axis: dw.strides[axis] for axis in "pgf"})
        sweep.add(*contract(graph.tiling, dw, view(x_values, "p" + x_axes, parts), dy_view, parts, 1 / x.streams))
        sweep.add(*contract(graph.tiling, db, filled(1), dy_view, parts, 1 / x.streams))
        if partial is not result:
            sweep.add(*contract(graph.tiling, view(result, "w", parts), filled(1), view(partial, "pw", parts), parts))

    def backward(sweep: Sweep) -> None:
        dy = sweep.gradient(y)
        sweep.add(
            *contract(graph.tiling, view(sweep.new_gradient(x), x_axes, sizes), view(dy, y_axes, sizes), matrix, sizes)
        )
        if sweep.learning:
            summed_over_rows(sweep, w, x.value, dy)
        if sweep.learning and weights.rule == LS:
            squares = CBufferFloat(x.total)
            sweep.add(multiplying(graph, x.value, x.value, squares, x.total))
            summed_over_rows(sweep, weights.input_squares, squares, constant([1] * y.total))

    x_view, y_view = view(x.value, x_axes, sizes), view(y.value, y_axes, sizes)
    operations = contract(graph.tiling, y_view, x_view, matrix, sizes, bias=bias, activation=activation)
    return activate(y.made_by([x, w], operations, backward), activation, applied=True)


def scale_rows(scalars: Tensor, x: Tensor) -> Tensor:
    """Each row of x times its scalar."""
    y, width, tiling = x.like(), x.size // scalars.size, x.graph.tiling
    sizes = {"r": x.rows(width), "k": width}

    def scaling(source: CBufferFloat, result: CBufferFloat) -> Operation:
        items, shape = scalars.total * tiles(width, tiling.stretch), {"width": width, "run": tiling.stretch}
        return Operation(
            "ScalarToVector", items, items + y.total * 0.08, scalars=scalars.value, x=source, y=result, **shape
        )

    def backward(sweep: Sweep) -> None:
        dy = sweep.gradient(y)
        sweep.add(scaling(dy, sweep.new_gradient(x)))
        gradient = view(sweep.new_gradient(scalars), "r", sizes)
        sweep.add(*contract(tiling, gradient, view(dy, "rk", sizes), view(x.value, "rk", sizes), sizes))

    return y.made_by([scalars, x], [scaling(x.value, y.value)], backward)
