"""Small nets for the classic classes, on the same awkward sizes as the others."""

from .cases import behind_tanh, dense, layer


def blocks(kind, count, window, key, heads, **fields):
    return behind_tanh([count, window], layer(kind, count=count, window=window, window_out=key, step=heads, **fields))


def _cases():
    for name, window in ("exact", 17), ("short", 1), ("long", 40):
        joined = layer("Concatenate", count=33, window=window, step=6, activation="SIGMOID")
        yield f"concatenate_{name}", behind_tanh([17], joined, dense(3))
    models = [layer("MultiModels", count=n, window=k, step=3, activation="TANH") for k, n in ((7, 33), (33, 4))]
    yield "multi_model", behind_tanh([3, 7], *models)
    for windows, out in ([9], 32), ([5, 5], 7), ([4, 1, 17, 2], 17):
        embedding = layer("EmbeddingOCL", count=3, window_out=out, windows=windows)
        yield f"embedding_{len(windows)}", behind_tanh([sum(windows)], embedding, dense(7))
    yield "positions", behind_tanh([7, 9], layer("PEOCL", count=7, window=9), dense(3))
    for cells, variables in (15, 1), (33, 3):
        yield f"lstm_{cells}", behind_tanh([variables, 7], layer("LSTMOCL", count=cells, layers=variables), dense(3))
    for actions, quantiles in (1, 5), (3, 17), (2, 32):
        yield f"fqf_{quantiles}", behind_tanh([19], layer("FQF", count=actions, window_out=quantiles))
    yield "soft_actor", behind_tanh([19], layer("SoftActorCritic", count=3, window_out=7, activation="SIGMOID"))
    for count, window, key, heads in (1, 5, 3, 1), (2, 9, 4, 7), (19, 17, 16, 2), (35, 8, 5, 3):
        sizes = count, window, key, heads
        yield f"mlmh_{count}", blocks("MLMHAttentionOCL", *sizes, layers=2, activation="TANH")
        yield f"mh2_{count}", blocks("MH2AttentionOCL", *sizes)
        cross = layer("CrossAttenOCL", windows=[window, 7], units=[count, 18], window_out=key, step=heads)
        yield f"cross_{count}", behind_tanh([count, window], cross, cross)
    for count, share in (2, 0.5), (7, 0.1), (19, 0.4):
        yield f"sparse_{count}", blocks("MLMHSparseAttentionOCL", count, 5, 4, 1, layers=2, probability=share)
    # The stack's empty rows are all alike, so their scores tie.
    stack = layer("EmbeddingOCL", count=6, window_out=5, windows=[3, 2])
    yield "sparse_ties", [5, stack, blocks("MLMHSparseAttentionOCL", 12, 5, 4, 2, probability=0.5)[-1]]
    for window, variables in (5, 3), (17, 1):
        yield (
            f"ode_{window}",
            behind_tanh([7, variables, window], layer("NODEOCL", count=7, window=window, step=variables)),
        )
    for count, key in (1, 8), (2, 8), (19, 4):
        conformer = layer("ConformerOCL", count=count, window=8, window_out=key, step=2, layers=3)
        yield f"conformer_{count}", behind_tanh([count, 3, 8], conformer)


CLASSIC_CASES = dict(_cases())
