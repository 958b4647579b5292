"""Steps that only the classic classes take: choosing among quantiles, and shaping attention scores."""

from ..graph import Sweep, Tensor
from ..operations import Operation


def _pointwise(name: str, x: Tensor, items: int, work: float, **arguments: float) -> Tensor:
    """For an operation that maps x to its result, and with `dy` maps that to the gradient of x."""
    y = x.like()

    def backward(sweep: Sweep) -> None:
        gradients = {"dy": sweep.gradient(y), "result": sweep.new_gradient(x)}
        sweep.add(Operation(name, items, work, x=x.value, **gradients, **arguments))

    return y.made_by([x], [Operation(name, items, work, x=x.value, result=y.value, **arguments)], backward)


def harmonics(x: Tensor, width: int) -> Tensor:
    """cos(π i x) in column i of each row."""
    return _pointwise("Harmonics", x, x.rows(width) * x.graph.vectors(width), 2 * x.total, width=width)


def at_most(x: Tensor, ceiling: float) -> Tensor:
    return _pointwise("AtMost", x, x.graph.vectors(x.total), 0.1 * x.total, size=x.total, ceiling=ceiling)


def draw(probabilities: Tensor, width: int) -> Tensor:
    """For each row of probabilities, a 1 in one column drawn by them and 0 in the others. No gradient passes."""
    y, rows = probabilities.like(), probabilities.rows(width)
    arguments = {"probabilities": probabilities.value, "width": width, "dice": y.graph.dice()}
    return y.made_by([], [Operation("Draw", rows, 2 * y.total, y=y.value, **arguments)])


def sparse_scores(x: Tensor, width: int, count: int, scale: float) -> Tensor:
    """Each row times `scale` over its largest value, and masked for a softmax but for its `count` largest.

    Values that tie at the cut are all masked, unless they are the row's largest.
    """
    y, rows = x.like(), x.rows(width)
    common = {"x": x.value, "width": width, "scale": scale}

    def backward(sweep: Sweep) -> None:
        gradients = {"dy": sweep.gradient(y), "dx": sweep.new_gradient(x)}
        sweep.add(Operation("SparseScoresGrad", rows, rows * (20 + width * 0.2), **gradients, **common))

    operation = Operation("SparseScores", rows, rows * (100 + width * 0.8), y=y.value, count=count, **common)
    return y.made_by([x], [operation], backward)
