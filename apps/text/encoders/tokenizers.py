"""A Transformer's own ids, in the graph. Unlike `Subwords`, these give its unknown token where it would."""

import numpy as np
import tensorflow as tf

from recurra.apps.text.huggingface import Vocabulary
from recurra.apps.text.matching import LONGEST_PIECE, Matcher
from recurra.apps.text.splitting import count_rows, split
from recurra.layers.typing import Tensor

LONGEST_WORD = 100  # characters; past it, WordPiece gives up
LONGEST_RUN = 256  # characters with no space that Unigram splits as one
UNKNOWN_PENALTY = 10.0  # below the worst piece's score, as in SentencePiece
IMPOSSIBLE = -1e30
WIDE_TILDE = "\uff5e"  # NFKC folds it, and SentencePiece's table does not
STAND_IN = "\ufdd0"  # a noncharacter, for it meanwhile


class WordPiece:
    """Greedy longest match. A word that it cannot spell to the end is one unknown token."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        model = vocabulary.tokenizer.get("model", {})
        rows = vocabulary.rows
        self.opening = rows[" [CLS]"]
        self.closing = rows[" [SEP]"]
        self.unknown = rows[" " + model.get("unk_token", "[UNK]")]
        self._splitter = vocabulary.splitter
        self._longest = model.get("max_input_chars_per_word", LONGEST_WORD)
        spellings = {piece.encode(): row for piece, row in rows.items()}
        pieces = {spelling: row for spelling, row in spellings.items() if 0 < len(spelling) <= LONGEST_PIECE}
        self._match = Matcher({bytes([byte]): self.unknown for byte in range(256)} | pieces)

    def __call__(self, text: Tensor) -> tuple[Tensor, Tensor]:
        """The ids of [N] texts, flat, and how many each text has."""
        words, rows = self._splitter(text)
        is_too_long = tf.strings.length(words, unit="UTF8_CHAR") > self._longest + 1  # with its space
        ids, owners = self._match(tf.where(is_too_long, " ", words))
        failures = tf.math.unsorted_segment_sum(
            tf.cast(ids == self.unknown, tf.int32), owners, tf.size(words)
        )
        has_failed = tf.gather(failures > 0, owners)
        is_first = owners != tf.pad(owners, [[1, 0]], constant_values=-1)[:-1]
        kept = tf.where(is_first | ~has_failed)[:, 0]
        ids = tf.gather(tf.where(has_failed, self.unknown, ids), kept)
        return ids, count_rows(tf.gather(rows, tf.gather(owners, kept)), text)


class Unigram:
    """The likeliest way to split each word."""

    def __init__(self, vocabulary: Vocabulary) -> None:
        assert vocabulary.scores is not None
        rows = dict(vocabulary.rows)
        self.opening = rows.pop("<s>")
        self.closing = rows.pop("</s>")
        self.unknown = vocabulary.tokenizer["model"]["unk_id"]
        self._splitter = vocabulary.splitter
        self._keeps_wide_tilde = WIDE_TILDE in rows
        self._longest = max(map(len, rows))
        self._scores = np.array(vocabulary.scores, "float32")
        self._scores[self.unknown] = self._scores.min() - UNKNOWN_PENALTY
        with tf.init_scope(), tf.device("CPU"):
            entries = tf.lookup.KeyValueTensorInitializer(list(rows), np.array(list(rows.values()), "int32"))
            self._table = tf.lookup.StaticHashTable(entries, self.unknown)

    def __call__(self, text: Tensor) -> tuple[Tensor, Tensor]:
        """The ids of [N] texts, flat, and how many each text has."""
        spaced = tf.strings.regex_replace(self._folded(text), "^.", r" \0", replace_global=False)
        words, rows = split(tf.strings.regex_replace(spaced, f" ?[^ ]{{1,{LONGEST_RUN}}}", "\\0\n"), "\n")
        sizes = tf.strings.length(words, unit="UTF8_CHAR")
        owners = tf.repeat(tf.range(tf.size(words)), sizes)
        place = tf.range(tf.size(owners)) - tf.gather(tf.cumsum(sizes, exclusive=True), owners)

        ids = self._pieces_ending_at(words, place)
        choice = _best_last_pieces(self._scores_of(ids), place)
        ends = _piece_ends(choice, place, tf.cumsum(sizes) - 1)
        ids = tf.gather(tf.gather(ids, choice, batch_dims=1), ends)
        # Unknown characters side by side are one token.
        follows_unknown = tf.pad(ids, [[1, 0]], constant_values=-1)[:-1] == self.unknown
        kept = tf.where((ids != self.unknown) | ~follows_unknown)[:, 0]
        return tf.gather(ids, kept), count_rows(
            tf.gather(rows, tf.gather(owners, tf.gather(ends, kept))), text
        )

    def _folded(self, text: Tensor) -> Tensor:
        if not self._keeps_wide_tilde:
            return self._splitter.folded(text)
        hidden = tf.strings.regex_replace(text, WIDE_TILDE, STAND_IN)
        return tf.strings.regex_replace(self._splitter.folded(hidden), STAND_IN, WIDE_TILDE)

    def _pieces_ending_at(self, words: Tensor, place: Tensor) -> Tensor:
        """[characters, longest]: in column k, the id of the k + 1 characters that end at each, within its word."""
        joined = tf.strings.reduce_join(words, 0)
        decoded = tf.raw_ops.UnicodeDecodeWithOffsets(input=joined[None], input_encoding="UTF-8")
        offsets = tf.concat([decoded.char_to_byte_starts, [tf.cast(tf.strings.length(joined), tf.int64)]], 0)
        cells = tf.where(place[:, None] >= np.arange(self._longest, dtype="int32"))
        last, back = tf.unstack(cells, axis=1)
        start = tf.gather(offsets, last - back)
        pieces = tf.strings.substr(joined, start, tf.gather(offsets, last + 1) - start)
        none = tf.fill([tf.size(place), self._longest], self.unknown)
        return tf.tensor_scatter_nd_update(none, cells, self._table.lookup(tf.ensure_shape(pieces, [None])))

    def _scores_of(self, ids: Tensor) -> Tensor:
        """Only a single character may be unknown."""
        is_piece = (ids != self.unknown) | (np.arange(self._longest) == 0)
        return tf.where(is_piece, tf.gather(self._scores, ids), IMPOSSIBLE)


def _best_last_pieces(scores: Tensor, place: Tensor) -> Tensor:
    """Viterbi's choice of a column at each character. All words advance together, by a piece at each pass."""
    back = np.arange(1, scores.shape[1] + 1, dtype="int32")
    # Entry 0 of the best scores stands for the start of any word.
    before = tf.where(place[:, None] >= back, tf.range(tf.size(place))[:, None] - back + 1, 0)

    def totals(best: Tensor) -> Tensor:
        return tf.gather(tf.pad(best, [[1, 0]]), before) + scores

    def improve(best: Tensor, _: Tensor) -> tuple[Tensor, Tensor]:
        better = tf.maximum(tf.reduce_max(totals(best), axis=1), best)
        return better, tf.reduce_any(better > best)

    best, _ = tf.while_loop(lambda _, changed: changed, improve, (tf.fill(tf.shape(place), IMPOSSIBLE), True))
    # A tie goes to the longer piece.
    return len(back) - 1 - tf.argmax(totals(best)[:, ::-1], axis=1, output_type=tf.int32)


def _piece_ends(choice: Tensor, place: Tensor, word_ends: Tensor) -> Tensor:
    """The last character of each piece, in order, by walking back from each word's end."""

    def step_back(ends: Tensor, found: Tensor) -> tuple[Tensor, Tensor]:
        length = tf.gather(choice, ends) + 1
        earlier = tf.gather(ends - length, tf.where(tf.gather(place, ends) >= length)[:, 0])
        return earlier, tf.concat([found, earlier], 0)

    any_size = tf.TensorShape([None])
    _, found = tf.while_loop(
        lambda ends, _: tf.size(ends) > 0,
        step_back,
        (word_ends, word_ends),
        shape_invariants=(any_size, any_size),
    )
    return tf.sort(found)
