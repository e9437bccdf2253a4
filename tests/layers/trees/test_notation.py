import pytest

from recurra.layers.trees import Tree, balanced, batch_trees, from_nested, from_parents, parse_brackets


def test_brackets_give_nodes_in_post_order():
    tree = parse_brackets(" (3 (2 It)\n\t(4 (2 8\xa01/2) (3 好)))\r\n")
    assert tree == Tree(
        labels=["2", "2", "3", "4", "3"],
        words=["It", "8\xa01/2", "好", None, None],
        children=[(), (), (), (1, 2), (0, 3)],
    )
    assert tree.parents == [4, 3, 3, 4, -1]


def test_brackets_may_lack_labels_and_hold_bare_words():
    tree = parse_brackets("( (S (NP the dog) ran (ADV (RB far))))")
    assert tree.labels == ["", "", "NP", "", "RB", "ADV", "S", ""]
    assert tree.words == ["the", "dog", None, "ran", "far", None, None, None]
    assert tree.children[5:] == [(4,), (2, 3, 5), (6,)]


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("  ", "empty"),
        ("good", "'\\(' at character 1,"),
        ("(1 (2 a) (3 b)", "character 1 is never closed"),
        ("(1 a))", "end of the tree at character 6,"),
        ("(1 a) (2 b)", "end of the tree at character 7,"),
        ("(1 (2) (3 b))", "character 4 holds no word"),
    ],
)
def test_bad_brackets_name_the_position(text, message):
    with pytest.raises(ValueError, match=message):
        parse_brackets(text)


def test_depth_is_not_limited_by_the_call_stack():
    depth = 20_000
    nested = "w"
    for _ in range(depth):
        nested = [nested]
    chain = [*range(1, depth + 1), -1]
    assert parse_brackets("(x " * (depth + 1) + "w" + ")" * (depth + 1)).parents == chain
    assert from_nested(nested).parents == chain
    assert from_parents([-1, *range(depth)]).parents == chain


def test_all_notations_give_the_same_tree():
    tree = from_nested([[["a", "b"], "c"], ("d", "e")])
    assert tree.parents == [2, 2, 4, 4, 8, 7, 7, 8, -1]
    assert balanced("abcde") == tree
    assert from_parents([-1, 0, 0, 1, 1, 2, 2, 3, 3], [None] * 4 + list("cdeab")) == tree


@pytest.mark.parametrize(
    ("parents", "message"),
    [([1, 0], "0 roots"), ([-1, -1], "2 roots"), ([-1, 2, 1], "cycle"), ([-1, 2], r"parents\[1\]=2")],
)
def test_parents_that_form_no_tree_are_refused(parents, message):
    with pytest.raises(ValueError, match=message):
        from_parents(parents)


def test_empty_trees_are_refused():
    with pytest.raises(ValueError, match="empty list"):
        from_nested(["a", []])
    with pytest.raises(ValueError, match="one word"):
        balanced([])


def test_batches_are_padded():
    batch = batch_trees(["(1 (2 not) (3 good))", balanced(["ok"]), ["a", "b"]])
    assert batch.words.tolist() == [["not", "good", ""], ["ok", "", ""], ["a", "b", ""]]
    assert batch.labels[0].tolist() == ["2", "3", "1"]
    assert batch.parents.tolist() == [[2, 2, -1], [-1, -1, -1], [2, 2, -1]]
    assert batch.mask.sum(axis=1).tolist() == [3, 1, 3]
