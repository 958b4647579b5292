"""Small nets on awkward sizes: under one vector, just over one, whole vectors, and wider than a tile of 64."""

import math

ACTIVATIONS = ["None", "TANH", "SIGMOID", "LReLU", "SoftPlus", "GELU", "MinusSoftPlus", "ELU"]


def layer(kind, **fields):
    return kind, fields


def dense(count, activation="None", **fields):
    return layer("BaseOCL", count=count, activation=activation, **fields)


def conv(count, window, filters, step=None, variables=1, kind="ConvOCL", **fields):
    fields["layers" if kind == "ConvOCL" else "variables"] = variables
    return layer(kind, count=count, window=window, step=step or window, window_out=filters, **fields)


def behind_tanh(inputs, *layers):
    """With an activation in front, the input gradient of the first layer has to go through a derivative."""
    return [5, dense(math.prod(inputs), "TANH"), *layers]


def _core():
    for name in ACTIVATIONS:
        yield f"dense_{name}", [7, dense(17, name), dense(33, name)]
        yield f"conv_{name}", [21, conv(3, 7, 17, activation=name), conv(3, 17, 5, activation=name)]
        yield f"norm_{name}", behind_tanh([33], layer("BatchNormOCL", count=33, activation=name), dense(3))
    yield "dense_wide", [93, dense(130, "TANH"), dense(64), dense(16), dense(1)]
    for count, window, filters in [(1, 1, 1), (7, 1, 33), (1, 93, 7), (17, 33, 93), (16, 64, 128), (67, 16, 65)]:
        yield f"conv_{count}x{window}x{filters}", behind_tanh([count, window], conv(count, window, filters))
    yield "conv_overlap", behind_tanh([33], conv(14, 7, 17, step=2))
    yield "conv_step_one", behind_tanh([17], conv(13, 5, 3, step=1))
    yield "conv_gaps", behind_tanh([33], conv(7, 3, 5, step=5))
    yield "conv_short_tail", behind_tanh([31], conv(5, 7, 3))
    yield "conv_variables", behind_tanh([3, 7, 17], conv(7, 17, 33, variables=3))
    yield "conv_variables_overlap", behind_tanh([3, 16], conv(7, 5, 7, step=2, variables=3))
    yield "pooling", behind_tanh([33], layer("ProofOCL", count=16, window=4, step=2), dense(7))
    for size in 1, 16, 93:
        yield f"norm_{size}", [size, layer("BatchNormOCL", count=size, batch=5)]
    yield "norm_long", behind_tanh([17], layer("BatchNormOCL", count=17, batch=10000))
    yield "norm_bypass", behind_tanh([17], layer("BatchNormOCL", count=17, batch=1), dense(3))
    for rows, columns in (7, 17), (16, 32), (67, 33):
        turn = layer("TransposeOCL", count=rows, window=columns)
        yield f"transpose_{rows}x{columns}", behind_tanh([rows, columns], turn, conv(columns, rows, 3))
    for kind in "TransposeRCDOCL", "TransposeVRCOCL":
        yield kind, behind_tanh([7, 17, 3], layer(kind, count=7, window=17, step=3), dense(7))
    for count, heads in (7, 3), (32, 1), (93, 2):
        softmax = layer("SoftMaxOCL", count=count, step=heads)
        yield f"softmax_{count}", behind_tanh([count, heads], softmax, dense(7))
        yield f"softmax_{count}_last", behind_tanh([count, heads], softmax)
    yield "dropout", behind_tanh([33], layer("DropoutOCL", count=33, probability=0.3), dense(7))


def _embedding():
    yield "noisy_norm", behind_tanh([93], layer("BatchNormWithNoise", count=93, activation="TANH"))
    for rows, columns, lag in (7, 9, 1), (17, 16, 3), (3, 67, 2):
        spread_out = [rows * columns, layer("BatchNormOCL", count=rows * columns)]  # some variances above 1, some not
        yield f"concat_diff_{columns}", [*spread_out, layer("ConcatDiff", count=rows, layers=columns, step=lag)]
    for rows, width, out in (7, 17, 9), (17, 18, 64):
        fields = {"count": rows, "window": width, "windows": [86400, 604800]}
        yield f"position_{rows}", behind_tanh([rows, width], layer("TSPositionEncoder", window_out=3, **fields))
        yield f"mamba_{out}", behind_tanh([rows, width], layer("defMamba4CastEmbeding", window_out=out, **fields))
    for size in 7, 93:
        revin = layer("RevInDenormOCL", count=size, layers=1)
        yield f"revin_{size}", [17, layer("BatchNormWithNoise", count=17), dense(size, "TANH"), revin]
    for size in 6, 33:
        yield f"vae_{size}", [7, dense(2 * size, "SIGMOID"), layer("VAEOCL", count=size), dense(3)]


def _attention():
    # (13, 26, 8), (26, 13, 4), (3, 6, 8) and (6, 3, 8) are the models'; the second reads other weights as biases.
    for window, out, variables, heads in (13, 26, 1, 8), (26, 13, 1, 4), (3, 6, 1, 8), (6, 3, 1, 8), (21, 7, 2, 3):
        fields = {"count": 3, "window": window, "window_out": out, "heads": [variables, heads]}
        inputs = [variables, 3, window]
        yield f"mh_conv_{window}", behind_tanh(inputs, layer("MHConvOCL", step=window, activation="TANH", **fields))
        yield f"mh_feed_forward_{window}", behind_tanh(inputs, layer("MHFeedForward", **fields))
    for units, width, key, heads in (1, 13, 32, 4), (2, 3, 16, 8), (7, 17, 5, 3), (67, 4, 3, 2):
        fields = {"count": units, "window": width, "window_out": key, "step": heads}
        yield f"head_pooling_{units}", behind_tanh([units, width, heads], layer("MHAttentionPooling", **fields))
        yield f"self_attention_{units}", behind_tanh([units, width], layer("RelativeSelfAttention", **fields))
        yield f"dmh_{units}", [units * width, layer("DMHAttention", layers=2, **fields)]
    for units, windows, key, heads in ([1, 93], [13, 64], 32, 4), ([2, 30], [3, 33], 16, 8), ([7, 17], [5, 7], 3, 2):
        cross = layer("CrossDMHAttention", units=units, windows=windows, window_out=key, step=heads, layers=2)
        yield f"cross_dmh_{units[0]}", behind_tanh([units[0], windows[0]], cross)


def _resnext():
    for size in 7, 64, 93:
        yield f"neuron_{size}", behind_tanh([size], layer("SpikeActivation", count=size))
    for widths, filters in ([2, 17, 7], 3), ([16] * 3, 16), ([32] * 3, 1), ([7] * 5, 7):
        grouped = layer("MultiWindowsConvOCL", windows=widths, window_out=filters, count=3, layers=3)
        yield f"multi_windows_{filters}", behind_tanh([9, sum(widths)], grouped)
    for name, units, windows in [
        ("same", [7, 7, 2], [17, 17, 3]),
        ("channels", [7, 7, 3], [5, 17, 2]),
        ("units", [17, 7, 1], [5, 5, 7]),
        ("both", [16, 8, 2], [16, 32, 16]),
        ("wide", [3, 2, 2], [7, 67, 3]),
    ]:
        for kind in "SpikeResNeXtBottleneck", "SpikeResNeXtResidual", "SpikeResNeXtBlock", "SSAMResNeXtBlock":
            block = layer(kind, units=units, windows=windows, step=2, window_out=3)
            yield f"{kind}_{name}", behind_tanh([units[0], windows[0]], block)
    for units, width, heads, key, masked in (7, 17, 3, 5, 1), (16, 16, 2, 16, 0), (67, 3, 2, 3, 1):
        ssam = layer("SSAM", count=units, window=width, step=heads, window_out=key, probability=masked)
        yield f"ssam_{units}", behind_tanh([units, width], ssam)
    for units, windows, name in ([7, 3], [17, 9], "TANH"), ([16, 24], [67, 16], "None"):
        stfs = layer("STFS", units=units, windows=windows, activation=name)
        yield f"stfs_{name}", behind_tanh([units[0], windows[0]], stfs)


def _sdformer():
    yield "stack", behind_tanh([3, 17], layer("AddToStack", count=3, window=17, variables=3), dense(7))
    yield "patch_stack", behind_tanh([3, 7], layer("SpikePatchStak", count=3, window=7, window_out=17, variables=3))
    for kind in "SpikeConvBlock", "SpikeConv":
        yield f"{kind}_rows", behind_tanh([7, 17], conv(7, 17, 67, kind=kind))
        yield f"{kind}_vectors", behind_tanh([8, 32], conv(8, 32, 16, kind=kind))
        yield f"{kind}_overlap", behind_tanh([2, 17], conv(7, 5, 3, step=2, variables=2, kind=kind))
    yield "ms_res_variables", behind_tanh([2, 3, 7], layer("MSRes", count=3, window=7, variables=2))
    for units, width, heads, key in (7, 17, 3, 5), (4, 16, 3, 32):
        for kind in "MSRes", "SpikeQKAttention", "SDSA":
            block = layer(kind, count=units, window=width, step=heads, window_out=key)
            yield f"{kind}_{width}", behind_tanh([units, width], block)
    for kind, windows, heads, units in [
        ("SDformerUBlock", [17, 7], [2], [2]),
        ("SDformerUBlock", [16, 16, 3], [1, 3], [1, 1]),
        ("SDformerFlow", [7, 17, 5, 3], [2, 1], [1, 1, 1, 1]),
    ]:
        block = layer(kind, count=6, windows=windows, heads=heads, units=units, window_out=3)
        yield f"{kind}_{windows[0]}", behind_tanh([6, windows[0]], block)


def _brain():
    for rows, columns, kept in (7, 17, 3), (3, 93, 2), (5, 16, 16):
        top = layer("SparseSoftMax", count=rows, window=columns, window_out=kept)
        yield f"sparse_softmax_{columns}", behind_tanh([rows, columns], top, dense(7))
    for units, width, experts, key in (7, 17, 3, 5), (16, 16, 5, 32), (67, 3, 2, 7):
        fields = {"count": units, "window": width, "window_out": key}
        yield f"GateLineAttention_{units}", behind_tanh([units, width], layer("GateLineAttention", step=3, **fields))
        for kind in "SpikeSparseAttention", "MoEConv", "SpikingBrain":
            block = layer(kind, variables=experts, step=2, probability=0.3, **fields)
            yield f"{kind}_{units}", behind_tanh([units, width], block)


CASES = {name: net for family in (_core, _embedding, _attention, _resnext, _sdformer, _brain) for name, net in family()}
