"""The steps that layers are written in. Each has its forward operations and, right under them, its backward pass."""

from .classic import at_most, draw, harmonics, sparse_scores
from .elementwise import activate, add, gaussian, multiply, random_mask, time_code, vae
from .learning import learned, params_value
from .mixtures import expert_product, gated_linear_attention, graph_scores
from .movement import concatenate, first_view, gather, pick_rows, push, rearrange, second_input, split, take, views
from .neurons import denormalize, running_norm, spike
from .products import einsum, linear, scale_rows
from .rows import max_pool, normalize, running_sum, softmax, top_columns

__all__ = [
    "activate", "add", "concatenate", "denormalize", "einsum", "expert_product", "first_view",
    "gated_linear_attention", "gather", "at_most", "draw", "harmonics", "sparse_scores",
    "gaussian", "graph_scores", "learned", "linear", "max_pool", "multiply", "normalize", "params_value", "pick_rows",
    "push", "random_mask", "rearrange", "running_norm", "running_sum", "scale_rows", "second_input", "softmax", "spike",
    "split", "take", "time_code", "top_columns", "vae", "views",
]  # fmt: skip
