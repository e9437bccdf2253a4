"""Orders the nodes of a batch of trees or DAGs by height, in the graph.

States live in one table, whose rows are the inner nodes by height, then the leaves, then a row of zeros.
A level is a run of inner nodes of one height, with the edges from their children.

Where shapes cannot depend on values (JAX, XLA), every list keeps room for all nodes or edges, and a level
is a window of a fixed size. Its spare places point at the last inner row and the last edge, which no real
node then uses, and that edge comes from the row of zeros.
"""

from typing import NamedTuple

from keras import ops

from recurra.layers.engine.primitives import has_dynamic_shapes, take_rows
from recurra.layers.typing import Tensor

_LEAST_WINDOW = 32


class Level(NamedTuple):
    nodes: Tensor  # [n] rows of the table
    edges: Tensor  # [e] indices into the schedule's edges
    sources: Tensor  # [e] each edge's child, as a row of the table
    places: Tensor  # [e] each edge's parent within the level, times `slots`, plus the child's slot
    slots: int

    def gather(self, values: Tensor) -> Tensor:
        """[e, units] -> [n, slots * units]: a node's slots side by side, summing children that share one."""
        summed = ops.segment_sum(values, self.places, ops.shape(self.nodes)[0] * self.slots)
        return ops.reshape(summed, (-1, self.slots * values.shape[1]))


class Schedule:
    """Built from `links`, either parents [batch, size] or children [batch, size, most], and a node mask.

    Attributes:
        inner, leaves: Nodes in the table's order, as indices into the flattened batch.
        rows: Each node's row in the table, [batch * size]. Padding gets the row of zeros, and a node on or
            above a cycle gets the row after that.
        roots: Each tree's highest node, as an index into the flattened batch.
        everything: All inner nodes as if they were one level.
        depth: The number of levels.
    """

    def __init__(self, links: Tensor, mask: Tensor, slots: int) -> None:
        dynamic = has_dynamic_shapes()
        by_parents = len(links.shape) == 2
        batch, size = ops.shape(links)[:2]
        total = batch * size
        mask = ops.reshape(unpadded(links, mask), (-1,))
        child, parent = _edges(links)
        parent = ops.where(take_rows(mask, child), parent, total)
        height = _tree_heights(parent, size) if by_parents else _dag_heights(child, parent, total, size)
        is_inner = (height > 0) & (height < size)
        is_leaf = (height < 1) & mask
        ranked = ops.pad(
            ops.reshape(ops.where(mask, height, -1), (batch, size)), ((0, 0), (0, 1)), constant_values=-1
        )
        highest = ops.argmax(ops.cast(ranked, "float32"), axis=1)  # TensorFlow has none for integers on a GPU
        self.roots = ops.cast(highest, "int32") + _range(batch) * size

        self.inner = ops.cast(ops.argsort(ops.where(is_inner, height, size)), "int32")
        rank = ops.where(is_inner, ops.segment_sum(_range(total), self.inner, total), total)
        target = take_rows(ops.pad(rank, ((0, 1),), constant_values=total), parent)
        edges = ops.cast(ops.argsort(target), "int32")  # a stable sort, so siblings keep their order
        self.first_edge = _starts(target, total + 1)
        if dynamic:
            self.inner = self.inner[: ops.sum(ops.cast(is_inner, "int32"))]
            edges = edges[: self.first_edge[total]]
            self.leaves = ops.cast(ops.nonzero(is_leaf)[0], "int32")
            leaf_rank = ops.cumsum(ops.cast(is_leaf, "int32")) - 1
        else:
            self.leaves = leaf_rank = _range(total)
        inner_count = ops.shape(self.inner)[0]
        edge_count = ops.shape(edges)[0]
        zeros_row = inner_count + ops.shape(self.leaves)[0]
        other_rows = ops.where(
            is_leaf, inner_count + leaf_rank, zeros_row + ops.cast(height >= size, "int32")
        )
        self.rows = ops.where(is_inner, rank, other_rows)

        target = take_rows(target, edges)
        sources = ops.where(target < total, take_rows(self.rows, take_rows(child, edges)), zeros_row)
        slot = (
            _range(edge_count) - take_rows(self.first_edge, target)
            if by_parents
            else edges % ops.shape(links)[2]
        )
        places = ops.minimum(target, total - 1) * slots + ops.minimum(slot, slots - 1)
        self.everything = Level(_range(inner_count), _range(edge_count), sources, places, slots)

        level = take_rows(height, self.inner) - 1
        self.windows = None
        if not dynamic:
            # A level's edges begin within one window's width, and no node has more than that many.
            most = ops.shape(links)[-1]
            width = max(most, _LEAST_WINDOW) if isinstance(most, int) else ops.maximum(most, _LEAST_WINDOW)
            level += self.first_edge[:total] // width
            self.windows = _range(width), _range(2 * width)
        is_real = take_rows(is_inner, self.inner)
        self.depth = ops.max(ops.pad(ops.where(is_real, level + 1, 0), ((0, 1),)))
        self.first_node = _starts(ops.where(is_real, level, self.depth), size + edge_count + 1)

    def level(self, index: Tensor) -> Level:
        start = take_rows(self.first_node, index)
        stop = take_rows(self.first_node, index + 1)
        first = take_rows(self.first_edge, start)
        last = take_rows(self.first_edge, stop)
        whole = self.everything
        if self.windows is None:
            nodes = ops.arange(start, stop, dtype="int32")
            edges = ops.arange(first, last, dtype="int32")
            places = take_rows(whole.places, edges) - start * whole.slots
        else:
            nodes = start + self.windows[0]
            edges = first + self.windows[1]
            nodes = ops.where(nodes < stop, nodes, whole.nodes[-1])
            is_real = edges < last
            edges = ops.where(is_real, edges, whole.edges[-1])
            places = ops.where(is_real, take_rows(whole.places, edges) - start * whole.slots, 0)
        return Level(nodes, edges, take_rows(whole.sources, edges), places, whole.slots)


def unpadded(links: Tensor, mask: Tensor) -> Tensor:
    """Which nodes are real, [batch, size]. A node with children is, though it may have no word to mask by."""
    batch, size = ops.shape(links)[:2]
    _, parent = _edges(links)
    children = ops.segment_sum(ops.ones_like(parent), parent, batch * size + 1)[:-1]
    return ops.cast(mask, "bool") | (ops.reshape(children, (batch, size)) > 0)


def _edges(links: Tensor) -> tuple[Tensor, Tensor]:
    """Child and parent of each link, in the flattened batch. A missing link's parent is batch * size."""
    batch, size = ops.shape(links)[:2]
    by_parents = len(links.shape) == 2
    links = ops.cast(links[..., None] if by_parents else links, "int32")
    first = (_range(batch) * size)[:, None, None]
    own = first + _range(size)[:, None] + ops.zeros_like(links)
    linked = first + links
    child, parent = (own, linked) if by_parents else (linked, own)
    exists = (links >= 0) & (links < size)
    return ops.reshape(ops.where(exists, child, 0), (-1,)), ops.reshape(
        ops.where(exists, parent, batch * size), (-1,)
    )


def _tree_heights(parent: Tensor, size: Tensor) -> Tensor:
    """By pointer doubling, in log(height) rounds. A height of `size` or more means a cycle."""
    total = ops.shape(parent)[0]

    def double(span: Tensor, ancestor: Tensor, height: Tensor) -> tuple[Tensor, ...]:
        higher = ops.maximum(
            height, ops.reshape(ops.segment_max(height + span, ancestor, total + 1), ops.shape(height))
        )
        return 2 * span, take_rows(ancestor, ancestor), higher

    ancestor = ops.pad(parent, ((0, 1),), constant_values=total)
    start = (ops.ones((), "int32"), ancestor, ops.zeros_like(ancestor))
    return ops.while_loop(lambda span, up, _: (span <= size) & ops.any(up < total), double, start)[2][:-1]


def _dag_heights(child: Tensor, parent: Tensor, total: Tensor, size: Tensor) -> Tensor:
    """One round for each height. A height of `size` means a cycle."""

    def lift(rounds: Tensor, height: Tensor) -> tuple[Tensor, Tensor]:
        above = ops.segment_max(take_rows(height, child) + 1, parent, total + 1)[:-1]
        return rounds + 1, ops.maximum(height, ops.reshape(above, ops.shape(height)))

    start = (ops.zeros((), "int32"), ops.zeros((total,), "int32"))
    return ops.while_loop(lambda rounds, height: (rounds < size) & ops.any(height >= rounds), lift, start)[1]


def _starts(groups: Tensor, count: Tensor) -> Tensor:
    """Where each of `count` groups begins once `groups` is sorted."""
    sizes = ops.segment_sum(ops.ones_like(groups), groups, count)
    return ops.cumsum(sizes) - sizes


def _range(count: Tensor) -> Tensor:
    return ops.arange(count, dtype="int32")
