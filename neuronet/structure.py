"""A net without a device: its layers, built from descriptions or read from a file, and the trace of their pass."""

from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from typing import Any

from . import type_ids
from .description import NONE, CLayerDescription
from .engine.buffers import SPACE_LIMIT, CBufferFloat, Space
from .engine.graph import Graph, Resources, Tensor, Written
from .engine.nodes.elementwise import UNCLIPPED, Activation, activate
from .engine.tiling import TILINGS
from .engine.views import copy, view
from .errors import InputError
from .layers.base import CLASSES, CNeuronBaseOCL
from .layers.simple import CNeuronSoftMaxOCL

Description = CLayerDescription | Mapping[str, Any]


class Structure:
    """`elements` are the file's lists of layers. Only the first of each runs."""

    def __init__(self, elements: list[list[CNeuronBaseOCL]]) -> None:
        if len(elements) < 2:
            raise InputError("a net needs an input layer and at least one more")
        self.elements = elements
        self.layers = [first for first, *_ in elements]
        self.by_path = {
            path: layer
            for number, each in enumerate(elements)
            for index, element in enumerate(each)
            for path, layer in element.walk(f"{number}+{index}" if index else str(number))
        }
        for path, layer in self.walk():
            layer.path = path
        for number, layer in enumerate(self.layers):
            with _naming(layer.label):
                layer.follow(self.layers[:number])

    @classmethod
    def described(cls, descriptions: Iterable[Description]) -> "Structure":
        entries = [d if isinstance(d, CLayerDescription) else CLayerDescription(**d) for d in descriptions]
        types = [type_ids.defNeuronBaseOCL if entry.type == type_ids.defNeuron else entry.type for entry in entries]
        if missing := [type_ids.TYPE_NAMES[type_id] for type_id in dict.fromkeys(types) if type_id not in CLASSES]:
            raise InputError(f"these layer types are not ported: {', '.join(missing)}")
        elements: list[list[CNeuronBaseOCL]] = []
        for number, (entry, type_id) in enumerate(zip(entries, types, strict=True)):
            kind = CLASSES[type_id]
            with _naming(f"layer {number} ({kind.__name__})"):
                inputs = elements[-1][0].size if elements else 0
                elements.append([each.described(entry, inputs) for each in (kind, kind.stray) if each])
                for _, part in [pair for element in elements[-1] for pair in element.walk("")][::-1]:
                    if part.size >= SPACE_LIMIT:
                        raise InputError(f"it would hold {part.size:,} values, and the limit is {SPACE_LIMIT:,}")
                    part.link()
                if number and (outputs := elements[-1][0].dense_outputs()):
                    for element in elements[-2]:
                        element.feed_dense(outputs)
        return cls(elements)

    def walk(self) -> Iterator[tuple[str, CNeuronBaseOCL]]:
        return iter(self.by_path.items())

    def discover(self, resources: Resources) -> Graph:
        """The first trace. It checks every size, and finds what the device must hold."""
        for layer in self.layers:
            layer.output, layer.gradient = (
                CBufferFloat(layer.size * resources.streams, Space.MEMORY, resources.streams) for _ in range(2)
            )
        return self.trace(resources, [True] * len(self.layers))[0]

    def check(self) -> None:
        self.discover(Resources(1, True, 0, TILINGS["cpu16"]))

    def trace(self, resources: Resources, modes: Sequence[bool], adapting: bool = True) -> tuple[Graph, list[Tensor]]:
        """The graph of a forward pass, and each top-level layer's output in it."""
        graph = Graph(resources)
        graph.adapting = adapting
        outputs = [self._published(Tensor(graph, self.layers[0].size, self.layers[0].output), self.layers[0])]
        try:
            for layer, graph.training in zip(self.layers[1:], modes[1:], strict=True):
                outputs.append(self._published(layer(outputs[-1]), layer))
        except InputError as error:
            raise InputError(f"{graph.layer} does not fit: {error}") from None
        return graph, outputs

    def _published(self, y: Tensor, layer: CNeuronBaseOCL) -> Tensor:
        """Makes a layer's Output and Gradient readable. The Gradient is the one before the activation."""
        graph = y.graph
        graph.layer, last = layer.label, graph.nodes[-1] if graph.nodes else None
        if not (isinstance(last, Activation) and last.outputs[0] is y and not last.published):
            cross_entropy = layer is self.layers[-1] and isinstance(layer, CNeuronSoftMaxOCL)
            y = activate(y, UNCLIPPED if layer.passes_activation or cross_entropy else NONE)
            last = graph.nodes[-1]
            assert isinstance(last, Activation)
        last.published, y.layer = layer.gradient, layer
        if y.value is not layer.output:
            sizes = {"n": y.total}
            graph.add(
                Written(
                    [y],
                    [],
                    [copy(graph.tiling, view(layer.output, "n", sizes), view(y.value, "n", sizes), sizes)],
                    None,
                )
            )
        return y


@contextmanager
def _naming(label: str) -> Iterator[None]:
    try:
        yield
    except InputError as error:
        raise InputError(f"{label}: {error}") from None


def check(descriptions: Iterable[Description]) -> list[CNeuronBaseOCL]:
    """Builds the layers and checks that they fit each other, without a device."""
    structure = Structure.described(descriptions)
    structure.check()
    return structure.layers
