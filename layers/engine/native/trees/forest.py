"""Reads a batch's links into each node's edges and height, by the rules of `tree_schedule`."""

from collections.abc import Iterator

from llvmlite import ir

from recurra.layers.engine.native.machine.code import I64, WORD, Int, Number
from recurra.layers.engine.native.op import Call, Input

LINK = 4  # bytes
PADDING = -1
UNSEEN = -2


class Forest:
    """Nodes are numbered along the flattened batch. Every attribute but the sizes is a table.

    Attributes:
        heights: 0 for a leaf, `PADDING`, or `size` on or above a cycle.
        first_edge: Where each node's edges from its children start, and where the last end.
        children, slots: Of each edge.
        roots: Each tree's highest node.
        node_counts, leaf_counts, edge_counts: Of each tree, without padding and cycles.
    """

    def __init__(
        self, call: Call, links: Input, mask: Input, by_parents: Int, has_mask: Int, slots: int
    ) -> None:
        self._code = code = call.code
        self._links = links
        self._by_parents = by_parents
        self.batch, self.size = call.first_sizes(links.handle)
        self._total = total = self.batch * self.size
        self._links_of_a_node = links.size // LINK // code.most(total, 1)
        call.require_size(mask, total * has_mask, "a mask")
        by_node = (total + 1) * WORD
        by_edge = links.size // LINK * WORD
        by_tree = self.batch * WORD
        self.heights, self.first_edge, self._done_edges, self._lowest, self._path = call.tables(
            *[by_node] * 5
        )
        self.children, self.slots = call.tables(by_edge, by_edge)
        self.roots, self.node_counts, self.leaf_counts, self.edge_counts = call.tables(*[by_tree] * 4)

        for node in code.range(total):
            self.heights[node] = UNSEEN
        for node in code.range(total * has_mask):
            self.heights[node] = code.choose((mask.address + node).byte(), UNSEEN, PADDING)
        for _, parent, _ in self._each_link():
            self.heights[parent] = UNSEEN
        self._list_edges(slots)
        for node in code.range(total):
            with code.when(self.heights[node].equals(UNSEEN)):
                self._measure_from(node)
        for tree in code.range(self.batch):
            self._count(tree)

    def nodes(self, tree: Number) -> Iterator[Int]:
        return self._code.range(tree * self.size, (tree + 1) * self.size)

    def edges(self, node: Int) -> Iterator[Int]:
        return self._code.range(self.first_edge[node], self.first_edge[node + 1])

    def is_computed(self, node: Int) -> Int:
        return (self.heights[node] >= 0) & (self.heights[node] < self.size)

    def _each_link(self) -> Iterator[tuple[Int, Int, Int]]:
        """The child, the parent and the column of each link that stays within its tree."""
        code = self._code
        for tree in code.range(self.batch):
            for node in self.nodes(tree):
                for column in code.range(self._links_of_a_node):
                    address = self._links.address + (node * self._links_of_a_node + column) * LINK
                    link = Int(
                        code, code.builder.sext(code.builder.load(code.pointer(address, ir.IntType(32))), I64)
                    )
                    with code.when((link >= 0) & (link < self.size)):
                        other = tree * self.size + link
                        yield (
                            code.choose(self._by_parents, node, other),
                            code.choose(self._by_parents, other, node),
                            column,
                        )

    def _list_edges(self, slots: int) -> None:
        code = self._code
        for child, parent, _ in self._each_link():
            self.first_edge[parent + 1] += self.heights[child].differs(PADDING)
        self.first_edge.accumulate(self._total)
        for child, parent, column in self._each_link():
            with code.when(self.heights[child].differs(PADDING)):
                earlier = self._done_edges[parent]
                self._done_edges[parent] = earlier + 1
                edge = self.first_edge[parent] + earlier
                self.children[edge] = child
                self.slots[edge] = code.least(code.choose(self._by_parents, earlier, column), slots - 1)
        code.clear(self._done_edges, self._total * WORD)

    def _measure_from(self, start: Int) -> None:
        """Depth first. A node on the path has the height of a cycle, which is what reaching it again means."""
        code = self._code
        depth = code.variable(0)

        def enter(node: Int) -> None:
            self.heights[node] = self.size
            self._path[depth] = node
            depth.add(1)

        enter(start)
        with code.as_long_as(lambda: depth > 0):
            node = self._path[depth - 1]
            edge = self.first_edge[node] + self._done_edges[node]
            with code.either(edge < self.first_edge[node + 1]) as (has_more, is_done):
                with (
                    has_more,
                    code.either(self.heights[self.children[edge]].equals(UNSEEN)) as (unseen, seen),
                ):
                    with unseen:
                        enter(self.children[edge])
                    with seen:
                        self._lowest[node] = code.most(
                            self._lowest[node], self.heights[self.children[edge]] + 1
                        )
                        self._done_edges[node] += 1
                with is_done:
                    self.heights[node] = code.least(self._lowest[node], self.size)
                    depth.add(-1)

    def _count(self, tree: Int) -> None:
        code = self._code
        self.roots[tree] = tree * self.size
        for node in self.nodes(tree):
            with code.when(self.heights[node] > self.heights[self.roots[tree]]):
                self.roots[tree] = node
            with code.when(self.is_computed(node)):
                self.node_counts[tree] += 1
                self.leaf_counts[tree] += self.heights[node].equals(0)
                self.edge_counts[tree] += self.first_edge[node + 1] - self.first_edge[node]
