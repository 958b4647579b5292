"""The four models at their real size: every weight is reached, and the file holds all that inference needs."""

import re

import numpy as np
import pytest

import neuronet as nn
from neuronet.engine.stored import NormTable, Weights
from trajectory.models import MODEL_NAMES, resolve_model

from .samples import draw

NEVER_RUN = r".*\+1.*|.*feed_forward\.0\.router\.[01]:weights"  # SDformerFlow's stray element; MoEConv's dead weights
# With one row a self-attention's softmax is 1, whatever its queries and keys.
ONE_ROW = r"2\.layers\.(0|3|6|9|12|15|18)\.(query|key|key_bias|content_bias|position_bias)\b.*"


def never_moved(net):
    for path, part in net.walk():
        for name, stored in vars(part).items():
            if isinstance(stored, NormTable):
                moments = stored.numpy().reshape(-1, 9)[:, 5:7].T
            else:
                moments = stored.arrays()[1:2] if isinstance(stored, Weights) else []
            if not all(moment.any() for moment in moments):
                yield f"{path}:{name}"


@pytest.mark.parametrize("name", MODEL_NAMES)
def test_every_weight_learns_and_a_loaded_net_infers_the_same(name, tmp_path):
    for kind, descriptions in resolve_model(name).nets.items():
        net, random = nn.CNet(descriptions), np.random.default_rng(0)
        for _ in range(40):
            y = net.feed_forward(*draw(net, random))
            net.back_prop(y + 1e-3 * random.standard_normal(y.shape))
        excused = NEVER_RUN + (f"|{ONE_ROW}" if kind == "actor" else "")
        assert [buffer for buffer in never_moved(net) if not re.fullmatch(excused, buffer)] == []

        net.train_mode(False)
        net.clear()
        net.save(tmp_path / "net.nnw")
        loaded = nn.CNet.load(tmp_path / "net.nnw")
        (tmp_path / "net.nnw").unlink()
        loaded.set_counters(net.counters())
        for _ in range(3):
            inputs = draw(net, random)
            np.testing.assert_array_equal(loaded.feed_forward(*inputs), net.feed_forward(*inputs))
