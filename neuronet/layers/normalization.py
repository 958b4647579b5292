"""Running normalization and its inverse."""

from collections.abc import Sequence
from typing import Any, ClassVar

from .. import type_ids
from ..description import NONE
from ..engine import nodes
from ..engine.graph import Tensor
from ..engine.stored import NormTable, Source, Stored, full
from ..errors import InputError
from ..nnw.stream import Reader
from .base import CNeuronBaseOCL, Setup
from .fields import StoredField, integer

# A branch whose last norm starts with this scale is silent at first, which lets a deep net train. 0 would be read as 1.
SILENT_SCALE = 0.01


class _Table(StoredField):
    def read(self, reader: Reader, layer: Any) -> Stored:
        return layer.table_from(reader.buffer())


class CNeuronBatchNormOCL(CNeuronBaseOCL):
    """y = activation(γ (x - μ) / σ + β), each element with its own statistics over the last `batch` samples."""

    type_id = type_ids.defNeuronBatchNormOCL
    described_by = "count activation"
    noisy: ClassVar[bool] = False

    averaging: int = integer(least=0)
    table: NormTable = _Table()  # type: ignore[assignment]

    always_adapts = False  # in inference too, as the embedding's norms do

    def __init__(self, setup: Setup, size: int, activation: int = NONE, scale: float = 1.0) -> None:
        super().__init__(setup, size, activation)
        self.averaging = setup.batch
        self.table = NormTable.fresh(size, setup.optimization, scale)

    def table_from(self, source: Source) -> Stored:
        return NormTable(source, self.size, self.optimization)

    def forward(self, x: Tensor) -> Tensor:
        if self.averaging <= 1:
            return x.expect(self.size)
        first_count = self.averaging if self.saved_output else 1  # the file does not hold the counter
        adapts = x.graph.training or self.always_adapts
        y = nodes.running_norm(x, self, self.table, first_count, self.averaging, adapts, self.noisy)
        return y if self.activation == NONE else nodes.activate(y, self.activation)


class CNeuronBatchNormWithNoise(CNeuronBatchNormOCL):
    """In training, up to 1% of each normalized value's variance is replaced by noise that points away from the mean."""

    type_id = type_ids.defNeuronBatchNormWithNoise
    noisy = True


class CNeuronRevINDenormOCL(CNeuronBatchNormOCL):
    """Undoes an earlier top-level BatchNorm: element i uses that layer's entry i modulo its size."""

    type_id = type_ids.defNeuronRevInDenormOCL
    described_by = "count layers"

    source_number: int = integer()

    _source: CNeuronBatchNormOCL | None = None

    def __init__(self, setup: Setup, size: int, source_number: int) -> None:
        super().__init__(setup, size)
        self.source_number = source_number

    def table_from(self, source: Source) -> Stored:
        return Stored([full(source.size)], 0)  # the record has room for a copy of the table, which nothing reads

    def follow(self, earlier: Sequence[CNeuronBaseOCL]) -> None:
        source = earlier[self.source_number] if self.source_number < len(earlier) else None
        if not isinstance(source, CNeuronBatchNormOCL) or type(source) not in (
            CNeuronBatchNormOCL,
            CNeuronBatchNormWithNoise,
        ):
            raise InputError(f"its `layers` is {self.source_number}, which is not the number of an earlier BatchNorm")
        self._source = source
        if not self.saved_output:
            self.optimization, self.batch, self.averaging = source.optimization, source.batch, source.averaging
            self.table = self.table_from(full(source.table.lengths[0]))  # type: ignore[assignment]

    def forward(self, x: Tensor) -> Tensor:
        if self._source is None:
            raise InputError("it can only be a top-level layer")
        x.expect(self.size)
        return x if self._source.averaging <= 1 else nodes.denormalize(x, self._source.table)
