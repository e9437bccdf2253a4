"""Trees as flat lists, read from their usual notations and batched for the tree layers."""

import re
from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

# Only ASCII white space separates words: treebanks keep U+00A0 inside theirs.
_TOKEN = re.compile(r"[()]|[^()\s]+", re.ASCII)


@dataclass
class Tree:
    """A tree whose nodes are in post-order: children come before their parent, and the root is last.

    Attributes:
        labels: Each node's label, or "" where it has none.
        words: Each node's word, or None where it has none.
        children: Each node's children, left to right, as indices into these lists.
    """

    labels: list[str] = field(default_factory=list)
    words: list[str | None] = field(default_factory=list)
    children: list[tuple[int, ...]] = field(default_factory=list)

    def __len__(self) -> int:
        return len(self.children)

    def add(self, label: str = "", word: str | None = None, children: Sequence[int] = ()) -> int:
        """Appends a node and returns its index."""
        self.labels.append(label)
        self.words.append(word)
        self.children.append(tuple(children))
        return len(self) - 1

    @property
    def parents(self) -> list[int]:
        """Each node's parent, and -1 for the root."""
        parents = [-1] * len(self)
        for node, children in enumerate(self.children):
            for child in children:
                parents[child] = node
        return parents


def parse_brackets(text: str) -> Tree:
    """Reads one tree in Penn Treebank notation, of any depth.

    `(label word)` is one leaf. A word that has siblings, as in `(NP the dog)`, is a leaf with no label.

    >>> parse_brackets("(4 (2 very) (3 good))")
    Tree(labels=['2', '3', '4'], words=['very', 'good', None], children=[(), (), (0, 1)])

    Raises:
        ValueError: The text is not exactly one tree. The message counts characters from 1.
    """
    tree = Tree()
    unclosed: list[tuple[int, str, list[int]]] = []  # position, label, children
    previous = ""
    for match in _TOKEN.finditer(text):
        token = match.group()
        position = match.start() + 1
        if not unclosed and (previous or token != "("):
            expected = "the end of the tree" if previous else "'('"
            raise ValueError(f"Expected {expected} at character {position}, but found {token[:20]!r}.")
        if token == "(":
            unclosed.append((position, "", []))
        elif token == ")":
            start, label, children = unclosed.pop()
            if not children:
                raise ValueError(f"The bracket at character {start} holds no word and no subtree.")
            if len(children) == 1 and previous != ")":
                tree.labels[-1] = label
            else:
                tree.add(label, children=children)
            if unclosed:
                unclosed[-1][2].append(len(tree) - 1)
        elif previous == "(":
            unclosed[-1] = (unclosed[-1][0], token, [])
        else:
            unclosed[-1][2].append(tree.add(word=token))
        previous = token
    if unclosed:
        raise ValueError(f"The bracket at character {unclosed[-1][0]} is never closed.")
    if not previous:
        raise ValueError("Expected '(' at character 1, but the text is empty.")
    return tree


def from_nested(nested: Any) -> Tree:
    """A tree from nested lists or tuples of words.

    >>> from_nested([["not", "bad"], "!"]).children
    [(), (), (0, 1), (), (2, 3)]
    """
    tree = Tree()
    root: list[int] = []
    unclosed = [(iter([nested]), root)]
    end = object()
    while not root:
        items, children = unclosed[-1]
        item = next(items, end)
        if item is end:
            if not children:
                raise ValueError("Expected a word or a subtree in every list. Received an empty list.")
            unclosed.pop()
            unclosed[-1][1].append(tree.add(children=children))
        elif isinstance(item, list | tuple):
            unclosed.append((iter(item), []))
        else:
            children.append(tree.add(word=str(item)))
    return tree


def balanced(words: Sequence[str]) -> Tree:
    """A binary tree of the least height over words that have no parse. Odd spans lean left.

    >>> balanced(["a", "fine", "film"]).children
    [(), (), (0, 1), (), (2, 3)]
    """

    def split(start: int, stop: int) -> Any:
        middle = balanced_split(start, stop)
        return words[start] if stop - start == 1 else (split(start, middle), split(middle, stop))

    if len(words) == 0:
        raise ValueError("Expected at least one word. Received none.")
    return from_nested(split(0, len(words)))


def balanced_split(start: Any, stop: Any) -> Any:
    """Where `balanced` cuts the words from `start` to `stop` in two. It takes numbers, arrays or tensors."""
    return (start + stop + 1) // 2


def from_parents(
    parents: Sequence[int], words: Sequence[str | None] | None = None, labels: Sequence[str] | None = None
) -> Tree:
    """A tree from each node's parent, with -1 for the root, as in a dependency parse.

    The nodes are put in post-order, and siblings keep their order.

    >>> from_parents([1, -1, 1], words=["dogs", "chase", "cats"]).words
    ['dogs', 'cats', 'chase']
    """
    size = len(parents)
    for name, values in (("words", words), ("labels", labels)):
        if values is not None and len(values) != size:
            raise ValueError(f"Expected {size} {name}, one for each node. Received: {len(values)}")
    children: list[list[int]] = [[] for _ in range(size + 1)]  # the last list, at -1, holds the roots
    for node, parent in enumerate(parents):
        if not -1 <= parent < size:
            raise ValueError(f"Expected parents from -1 to {size - 1}. Received: parents[{node}]={parent}")
        children[parent].append(node)
    if len(children[-1]) != 1:
        raise ValueError(f"Expected one root, whose parent is -1. Received: {len(children[-1])} roots")
    order = []
    waiting = children[-1]
    while waiting:
        order.append(waiting.pop())
        waiting.extend(children[order[-1]])
    if len(order) < size:
        stray = min(set(range(size)) - set(order))
        raise ValueError(f"Expected a tree, but the ancestors of node {stray} form a cycle.")
    tree = Tree()
    index = dict[int, int]()
    for node in reversed(order):
        label = "" if labels is None else labels[node]
        word = None if words is None else words[node]
        index[node] = tree.add(label, word, [index[child] for child in children[node]])
    return tree


class TreeBatch(NamedTuple):
    """Trees padded to one size. Every field is an array [trees, nodes]."""

    words: np.ndarray  # strings, "" at padding and at nodes with no word
    labels: np.ndarray  # strings, likewise
    parents: np.ndarray  # int32, -1 at roots and at padding
    mask: np.ndarray  # false at padding


def batch_trees(trees: Sequence[Tree | str | list[Any] | tuple[Any, ...]]) -> TreeBatch:
    """Pads trees, given as `Tree`s, bracketed text or nested lists, into arrays for the tree layers.

    >>> batch = batch_trees(["(1 (2 not) (3 good))", [["a", "fine"], "film"]])
    >>> batch.parents.tolist()
    [[2, 2, -1, -1, -1], [2, 2, 4, 4, -1]]
    >>> batch.words[0].tolist()
    ['not', 'good', '', '', '']
    """
    parsed = list(map(_as_tree, trees))
    sizes = np.array([len(tree) for tree in parsed], dtype=int)
    mask = np.arange(sizes.max(initial=0)) < sizes[:, None]

    def padded(values: list[Any], padding: Any, dtype: Any) -> np.ndarray:
        array = np.full(mask.shape, padding, dtype)
        array[mask] = values
        return array

    return TreeBatch(
        words=padded([word or "" for tree in parsed for word in tree.words], "", object),
        labels=padded([label for tree in parsed for label in tree.labels], "", object),
        parents=padded([parent for tree in parsed for parent in tree.parents], -1, np.int32),
        mask=mask,
    )


def _as_tree(given: Any) -> Tree:
    if isinstance(given, Tree):
        return given
    return parse_brackets(given) if isinstance(given, str) else from_nested(given)
