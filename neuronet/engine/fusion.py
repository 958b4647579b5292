"""The one place where steps of different objects are joined, to save passes over memory."""

from collections import Counter

from .graph import Graph, Node, Tensor
from .nodes.elementwise import Activation
from .nodes.neurons import Neurons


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
