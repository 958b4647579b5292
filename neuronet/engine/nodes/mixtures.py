"""SpikingBrain's own steps: gated linear attention, the mixture of graphs, and products with chosen experts."""

from ..buffers import CBufferFloat, State, tiles
from ..graph import Sweep, Tensor
from ..operations import Operation
from ..views import contract, copy, filled, view


def gated_linear_attention(qkv: Tensor, gates: Tensor, state: State, width: int) -> Tensor:
    """qkv is [heads][3][width]. Each head has a state of width by width, which nothing flows back into."""
    y, heads, tiling = gates.like(), gates.rows(width), qkv.expect(3 * gates.size).graph.tiling
    common = {"qkv": qkv.value, "gates": gates.value, "width": width}

    def backward(sweep: Sweep) -> None:
        dy, recalled, sizes = sweep.gradient(y), CBufferFloat(y.total), {"h": heads, "i": width, "j": width}
        sweep.add(
            *contract(
                tiling, view(recalled, "hi", sizes), view(state.before, "hij", sizes), view(dy, "hj", sizes), sizes
            )
        )
        gradients = {"dy": dy, "dqkv": sweep.new_gradient(qkv), "dgates": sweep.new_gradient(gates)}
        sweep.add(Operation("GateLineAttentionGrad", heads, y.total * 0.8, recalled=recalled, **gradients, **common))

    items, states = heads * tiles(width, tiling.width), {"before": state.before, "after": state.after}
    operation = Operation("GateLineAttention", items, y.total * width * 0.3, y=y.value, **states, **common)
    return y.made_by([qkv, gates], [operation], backward)


def graph_scores(queries: Tensor, keys: Tensor, shares: Tensor, units: int) -> Tensor:
    """Every score of a mixture of graphs, for choosing among them: no gradient passes. Keys are [width][units]."""
    y, tiling, width = keys.like(units * units), keys.graph.tiling, keys.size // units
    operands = {"queries": queries.expect(shares.size * keys.size).value, "keys": keys.value, "shares": shares.value}
    items = y.streams * tiles(units, tiling.rows) * tiles(units, tiling.width)
    work, shape = y.total * shares.size * (0.2 + width * 0.01), {"units": units, "width": width, "experts": shares.size}
    return y.made_by([queries, keys, shares], [Operation("GraphScores", items, work, y=y.value, **operands, **shape)])


def expert_product(x: Tensor, matrices: Tensor, indexes: Tensor, inputs: int, outputs: int) -> Tensor:
    """[rows][choices][outputs]: each row of x times each of the [inputs][outputs] matrices that it chose."""
    rows, experts, tiling = x.rows(inputs), matrices.rows(inputs * outputs), x.graph.tiling
    y, choices = x.like(indexes.size * outputs), indexes.total // rows
    queues = {"queues": CBufferFloat(experts * (rows + 1)), "room": rows + 1}
    work, parts = y.total * inputs * 0.012, 1 if tiling.group == 1 else 8 * x.streams

    def multiplying(
        source: CBufferFloat, right: CBufferFloat, result: CBufferFloat, sharing: int, depth: int, width: int
    ) -> Operation:
        shape = {"experts": experts, "parts": parts, "sharing": sharing, "depth": depth, "width": width}
        items = experts * parts * tiles(width, tiling.width)
        return Operation("ExpertProduct", items, work, x=source, matrices=right, y=result, **queues, **shape)

    def backward(sweep: Sweep) -> None:
        sizes = {"e": experts, "c": inputs, "f": outputs, "r": rows, "k": choices}
        dy, turned, shares = sweep.gradient(y), CBufferFloat(matrices.size), CBufferFloat(indexes.total * inputs)
        sweep.add(copy(tiling, view(turned, "efc", sizes), view(matrices.value, "ecf", sizes), sizes))
        sweep.add(multiplying(dy, turned, shares, 1, outputs, inputs))
        sweep.add(
            *contract(tiling, view(sweep.new_gradient(x), "rc", sizes), filled(1), view(shares, "rkc", sizes), sizes)
        )
        shape = {"experts": experts, "sharing": choices, "depth": inputs, "width": outputs, "scale": 1 / x.streams}
        items, gradient = (
            experts * tiles(inputs, tiling.rows) * tiles(outputs, tiling.width),
            sweep.new_gradient(matrices),
        )
        sweep.add(Operation("ExpertProductGrad", items, work, x=x.value, dy=dy, dmatrices=gradient, **queues, **shape))

    sorting = Operation(
        "ExpertQueues", experts, indexes.total * 15, indexes=indexes.value, slots=indexes.total, **queues
    )
    return y.made_by(
        [x, matrices], [sorting, multiplying(x.value, matrices.value, y.value, choices, inputs, outputs)], backward
    )
