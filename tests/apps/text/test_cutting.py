import numpy as np
import pytest
import tensorflow as tf

from recurra.apps.modelling.bounded import in_groups
from recurra.apps.serving.limits import BATCH_BYTES, BATCH_ROWS
from recurra.apps.text.cutting import PART_BYTES, cut

TEXTS = ["", "short one", "word " * 9000, "中" * 20_000, "", "x" * 30_000 + " tail", "end"]


@pytest.mark.parametrize("inside_words", [True, False])
def test_parts_are_bounded_whole_characters_and_join_up_again(inside_words):
    parts, rows = (values.numpy() for values in tf.function(cut)(tf.constant(TEXTS), " ", inside_words))
    by_row = [[part.decode() for part in parts[rows == row]] for row in range(len(TEXTS))]
    assert list(map("".join, by_row)) == TEXTS
    assert len(by_row[2]) > 2 and all(part.endswith("word ") for part in by_row[2])
    if inside_words:
        assert max(map(len, parts)) <= PART_BYTES
    else:
        assert by_row[3] == TEXTS[3:4]


@pytest.mark.parametrize("count", [0, 1, 700])
def test_groups_are_bounded_and_give_what_one_call_would(count):
    lengths = np.random.default_rng(0).integers(0, 200, count) ** 2 // 100

    def function(group):
        sizes = tf.strings.length(group)
        load = tf.fill(tf.shape(sizes), tf.size(sizes) * tf.reduce_max(sizes))
        by_item = {"length": sizes, "load": load, "rows": tf.fill(tf.shape(sizes), tf.size(sizes))}
        return by_item, {"places": tf.ragged.range(sizes).flat_values}

    texts = tf.constant(["x" * length for length in lengths], tf.string)
    by_item, flat = tf.function(lambda items: in_groups(function, items), autograph=False)(texts)
    assert by_item["length"].numpy().tolist() == lengths.tolist()
    assert flat["places"].numpy().tolist() == [place for length in lengths for place in range(length)]
    assert all(by_item["load"] <= BATCH_BYTES) and all(by_item["rows"] <= BATCH_ROWS)
