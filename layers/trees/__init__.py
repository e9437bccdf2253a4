"""Trees: reading them, batching them, and the layers that run over them."""

from recurra.layers.trees.notation import (
    Tree,
    TreeBatch,
    balanced,
    balanced_split,
    batch_trees,
    from_nested,
    from_parents,
    parse_brackets,
)

__all__ = [
    "Tree",
    "TreeBatch",
    "balanced",
    "balanced_split",
    "batch_trees",
    "from_nested",
    "from_parents",
    "parse_brackets",
]
