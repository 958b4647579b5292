"""What can be said of a `.nnw` file without a device, and without holding its weights."""

import os
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from .description import ENUM_ACTIVATION, NONE
from .layers.base import CNeuronBaseOCL
from .layers.convolution import CNeuronMultiWindowsConvOCL
from .layers.fields import Constants, Integers, Number
from .mends import mends_for
from .nnw import container
from .releases import Release
from .structure import Description, check


@dataclass(frozen=True)
class ModelFile:
    path: Path
    layers: list[CNeuronBaseOCL]
    from_metatrader: bool
    release: Release

    @property
    def mends(self) -> list[str]:
        """The names of the mends that change its classes' results. `MENDS` has a sentence for each."""
        return [mend.name for mend in mends_for(self.layers)]

    @property
    def notes(self) -> list[str]:
        """What to tell the user of a file that MetaTrader saved."""
        if not self.from_metatrader:
            return []
        release = [f"{self.path.name}: {self.release.note}"] if self.release.note else []
        return release + [f"Unlike an unmended MetaTrader, mend {mend}" for mend in mends_for(self.layers)]

    def disagreement(self, descriptions: Iterable[Description]) -> str | None:
        """The first way in which the file's layers are not the described ones."""
        described = check(descriptions)
        if len(described) != len(self.layers):
            return f"the file has {len(self.layers)} layers, and the description {len(described)}"
        for found, wanted in zip(self.layers, described, strict=True):
            for (path, ours), (_, theirs) in zip(found.walk(found.path), wanted.walk(""), strict=True):
                for (name, has), (_, needs) in zip(_facts(ours), _facts(theirs), strict=True):
                    if has != needs:
                        return f"layer {path} has the {name} {has} in the file, and {needs} in the description"
        return None


def settings(layer: CNeuronBaseOCL) -> dict[str, Any]:
    """The numbers in a layer's record that give its shape."""
    names = [field.name for field in layer.fields if isinstance(field, Number | Integers | Constants)]
    if isinstance(layer, CNeuronMultiWindowsConvOCL):
        names.remove("window")  # the original keeps a device handle there
    return {name: getattr(layer, name) for name in names}


def activation_name(layer: CNeuronBaseOCL) -> str:
    """A layer that only moves values has none, though the original stores its input's there."""
    known = layer.activation <= max(ENUM_ACTIVATION) and not layer.passes_activation
    return ENUM_ACTIVATION(layer.activation if known else NONE).name


def _facts(layer: CNeuronBaseOCL) -> Iterator[tuple[str, Any]]:
    yield "class", type(layer).__name__
    yield "size", layer.size
    yield "activation", activation_name(layer)
    for name, value in settings(layer).items():
        if name != "kl_multiplier":  # training sets it; a description cannot
            yield name, [f"{each:.7g}" for each in value] if isinstance(value, list) else f"{value:.7g}"
    yield "number of inner objects", len(list(layer.parts()))


def read_model(path: str | os.PathLike[str]) -> ModelFile:
    """Reads a file's layers and checks their sizes. Unlike `CNet.load`, it does not refuse an older release's."""
    with container.opened(path) as contents, contents.reader.blaming():
        contents.structure.check()
        return ModelFile(Path(path), contents.structure.layers, contents.from_metatrader, contents.release)
