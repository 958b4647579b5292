"""The one place where steps of different objects are joined, to save passes over memory."""

from collections import Counter, defaultdict
from math import prod

from .buffers import CBufferFloat
from .graph import Graph, Node, Tensor
from .nodes.elementwise import Activation
from .nodes.neurons import Neurons
from .operations import Operation


def fuse(graph: Graph) -> None:
    """Lets a neuron take in the norm before it, and either take in the backward rule of the activation before that."""
    readers = Counter(tensor for node in graph.nodes for tensor in node.inputs)
    makers: dict[Tensor, Node] = {tensor: node for node in graph.nodes for tensor in node.outputs}
    absorbed = set()
    for node in graph.nodes:
        if not isinstance(node, Neurons) or readers[node.inputs[0]] > 1:
            continue
        before = makers.get(node.inputs[0])
        if isinstance(before, Neurons) and not before.spike and not node.norm:
            node.norm, node.input_activation = before.norm, before.input_activation
        elif isinstance(before, Activation) and before.applied and not before.published:
            node.input_activation = before.activation
        else:
            continue
        node.inputs = before.inputs
        absorbed.add(before)
    graph.nodes = [node for node in graph.nodes if node not in absorbed]


def fuse_updates(operations: list[Operation], lanes: int) -> list[Operation]:
    """Lets the products that make a weight gradient apply it themselves, so that it is never stored."""
    readers = Counter(buffer for operation in operations for buffer in operation.reads)
    writers: dict[CBufferFloat, list[Operation]] = defaultdict(list)
    for operation in operations:
        for buffer in operation.writes:
            writers[buffer].append(operation)
    replacements: dict[Operation, list[Operation]] = {}
    for update in operations:
        if update.name != "UpdateWeights" or update.arguments["squares"]:
            continue
        gradient = update.arguments["gradient"]
        products = writers[gradient]
        if readers[gradient] == 1 and products and all(_can_learn(product, lanes) for product in products):
            replacements |= {product: [] for product in products}
            replacements[update] = [_learning(product, update) for product in products]
    return [each for operation in operations for each in replacements.get(operation, [operation])]


def _can_learn(operation: Operation, lanes: int) -> bool:
    return operation.name == "MatMul" and operation.arguments["product"]["column"].size % lanes == 0


def _learning(product: Operation, update: Operation) -> Operation:
    weights, *rest = update.arguments["learner"]
    shape = product.arguments["product"]
    own = weights.at(shape["y"].shift)
    share = prod(axis.size for axis in (shape["column"], shape["row"], *shape["batch"])) / update.arguments["size"]
    work = product.work + share * update.work
    arguments = product.arguments | {"product": shape | {"y": own}, "learner": (own, *rest)}
    fused = Operation("MatMul", product.items, work, **arguments)
    fused.layer = update.layer
    return fused
