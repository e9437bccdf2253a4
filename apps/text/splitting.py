"""Texts to words, in the graph. A batch is flat values and a count for each text."""

import dataclasses
from typing import Literal

import tensorflow as tf

from recurra.apps.text.normalise import Normalised, decompose, fix_unless, fold_compatible, normalise

_LETTERS = r"\pL\pN\pM\x{200c}\x{200d}"  # the two joiners are part of Persian and Indic spelling
_BERT_PUNCTUATION = r"\pP[:punct:]"
_BERT_HAN = (
    r"\x{3400}-\x{4dbf}\x{4e00}-\x{9fff}\x{f900}-\x{faff}"
    r"\x{20000}-\x{2a6df}\x{2a700}-\x{2ceaf}\x{2f800}-\x{2fa1f}"
)
_BERT_IGNORED = r"\p{Cf}\p{Co}\x{fffd}"


def words(text: tf.Tensor | Normalised) -> tuple[tf.Tensor, tf.Tensor]:
    """The lowercased words of [N] texts, flat, and how many each text has.

    Each punctuation mark, symbol, Han character and kana is a word of its own.
    """
    lowered = tf.strings.lower(normalise(text).text, encoding="utf-8")
    alone = rf"[^ {_LETTERS}]|[\p{{Han}}\p{{Hiragana}}\p{{Katakana}}]"
    found, rows = split(tf.strings.regex_replace(lowered, alone, r" \0 "), " ")
    return found, count_rows(rows, lowered)


@dataclasses.dataclass(frozen=True)
class Splitter:
    """How a vocabulary cuts text into the words that its pieces spell. A word starts with its space.

    With `isolate` unset, only words that followed a space have one, so the words join up to the text.
    Otherwise the rules are BERT's: the named characters stand alone, and every word gets a space.
    `compatibility` is Unicode's NFKC, under which "ﬁ" is "fi".
    """

    lowercase: bool
    strip_accents: bool = False
    isolate: Literal["punctuation", "punctuation and han"] | None = None
    compatibility: bool = False

    def folded(self, text: tf.Tensor | Normalised) -> tf.Tensor:
        """[N] texts in the letters that the vocabulary has."""
        text = normalise(text).text
        if self.compatibility:
            text = fold_compatible(text)
        if self.lowercase:
            text = tf.strings.lower(text, encoding="utf-8")
        if self.strip_accents:
            text = fix_unless("[[:ascii:]]*", _strip_accents, text)
        return text

    def __call__(self, text: tf.Tensor | Normalised) -> tuple[tf.Tensor, tf.Tensor]:
        """The words of [N] texts, flat, and the row that each came from."""
        text = self.folded(text)
        if self.isolate is None:
            text = tf.strings.regex_replace(text, "^.", r" \0", replace_global=False)
            return split(tf.strings.regex_replace(text, f" ?(?:[{_LETTERS}]+|.)", "\\0\n"), "\n")
        alone = _BERT_PUNCTUATION + (_BERT_HAN if self.isolate == "punctuation and han" else "")
        text = tf.strings.regex_replace(text, f"[{_BERT_IGNORED}]", "")
        found, rows = split(tf.strings.regex_replace(text, f"[{alone}]", r" \0 "), " ")
        return " " + found, rows


def pad(values: tf.Tensor, lengths: tf.Tensor) -> tf.Tensor:
    """Flat [total, ...] values as [N, longest, ...], filled up with zeros or empty strings."""
    values = tf.convert_to_tensor(values)
    padded = tf.raw_ops.RaggedTensorToTensor(
        shape=tf.constant(-1, tf.int64),
        values=values,
        default_value=tf.zeros([], values.dtype),
        row_partition_tensors=[tf.cumsum(tf.pad(lengths, [[1, 0]]))],
        row_partition_types=["ROW_SPLITS"],
    )
    padded.set_shape([None, None, *values.shape[1:]])
    return padded


def split(text: tf.Tensor, separator: str) -> tuple[tf.Tensor, tf.Tensor]:
    """The non-empty parts of [N] texts, flat, and the row that each came from."""
    places, parts, _ = tf.raw_ops.StringSplit(input=text, delimiter=separator)
    return parts, tf.unstack(places, axis=1)[0]


def count_rows(rows: tf.Tensor, text: tf.Tensor) -> tf.Tensor:
    """How often each row of [N] texts is named in `rows`, as int32."""
    counts = tf.raw_ops.DenseBincount(
        input=rows, size=tf.size(text, tf.int64), weights=tf.zeros([0], tf.int32)
    )
    counts.set_shape([None])
    return counts


def _strip_accents(text: tf.Tensor) -> tf.Tensor:
    return tf.strings.regex_replace(decompose(text), r"\p{Mn}", "")
