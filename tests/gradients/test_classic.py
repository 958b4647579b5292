"""The classic classes against autograd."""

import pytest

from .cases import layer
from .classic_cases import CLASSIC_CASES
from .comparison import compare_with_autograd, describe, write_net


@pytest.mark.parametrize("streams", [1, 3])
@pytest.mark.parametrize("name", CLASSIC_CASES)
def test_described(name, streams, tmp_path):
    compare_with_autograd(write_net(describe(*CLASSIC_CASES[name]), tmp_path / "before.nnw"), streams)


@pytest.mark.parametrize(
    ("kind", "spread"), [("MLMHAttentionOCL", 4), ("MLMHSparseAttentionOCL", 4), ("ConformerOCL", 12)]
)
def test_large_inputs(kind, spread, tmp_path):
    """They reach the norms' division, rows of attention that sum to under 1, and the Conformer's largest score."""
    layers = describe(24, layer(kind, count=3, window=8, window_out=8, step=2))
    compare_with_autograd(write_net(layers, tmp_path / "before.nnw"), 2, spread=spread, error=1e-5)
