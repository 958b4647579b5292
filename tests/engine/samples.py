"""Small nets that between them use every operation, and one way to run them."""

import numpy as np

import neuronet as nn


def layer(kind, **fields):
    return {"type": kind if kind.startswith("def") else f"defNeuron{kind}", "activation": "None", "batch": 20} | fields


def dense(count, activation="None", **fields):
    return layer("BaseOCL", count=count, activation=activation, **fields)


NETS = {
    "core": [
        dense(21),
        layer("ConvOCL", count=9, window=5, step=2, window_out=17, activation="ELU", optimization="LS", batch=1),
        layer("TransposeOCL", count=9, window=17),
        layer("ProofOCL", count=19, window=9, step=8, optimization="ADAM_MINI"),
        dense(34, "TANH"),
        layer("DropoutOCL", count=34, probability=0.3),
        layer("VAEOCL", count=17, optimization="SGD"),
        dense(6),
        layer("SoftMaxOCL", count=3, step=2),
    ],
    "input stack": [
        dense(18),
        layer("BatchNormWithNoise", count=18),
        layer("ConcatDiff", count=6, layers=3, step=1),
        layer("defMamba4CastEmbeding", count=6, window=6, window_out=9, windows=[86400]),
        layer("STFS", windows=[9, 3], units=[6, 7], activation="TANH"),
        layer("RevInDenormOCL", count=21, layers=1),
    ],
    "attention": [dense(6), layer("CrossDMHAttention", windows=[3, 5], units=[2, 5], step=2, window_out=3, layers=1)],
    "resnext": [dense(15), layer("SSAMResNeXtBlock", windows=[3, 5, 2], units=[5, 3, 2], step=2, window_out=3)],
    "sdformer": [
        dense(12),
        layer("SDformerFlow", count=4, windows=[3, 5, 2], heads=[2], units=[1, 0, 1], window_out=3),
        layer("AddToStack", count=3, window=5, variables=4),
    ],
    "brain": [dense(27), layer("SpikingBrain", count=9, window=3, variables=3, window_out=5, step=2, probability=0.3)],
    "classic": [
        dense(5),
        layer("EmbeddingOCL", count=3, windows=[3, 2], window_out=3),
        layer("MLMHAttentionOCL", count=6, window=3, window_out=2),
        layer("MLMHSparseAttentionOCL", count=6, window=3, window_out=2, probability=0.5),
        layer("ConformerOCL", count=3, layers=2, window=3, window_out=3),
        layer("SoftActorCritic", count=2, window_out=5),
    ],
}


def draw(net, random):
    """An input and a second input, which is ignored by a net that has none."""
    x = random.standard_normal((net.streams, net.layers[0].size))
    return x, random.uniform(0, 3, net.second_gradient.size)


def train(net, steps=3, seed=0):
    """Everything that the steps give, as one array."""
    random, seen = np.random.default_rng(seed), []
    for _ in range(steps):
        y = net.feed_forward(*draw(net, random))
        net.back_prop(y + 1e-3 * random.standard_normal(y.shape))
        seen += [y, net.layers[0].gradient.numpy() * 1e3]
    return np.concatenate([values.ravel() for values in seen])


def saved_bytes(net, path):
    """The file without its header, which holds the time."""
    net.save(path)
    return path.read_bytes()[32:]


def build(name, **options):
    return nn.CNet(NETS[name], **options)
