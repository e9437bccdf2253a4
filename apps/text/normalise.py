"""Unicode normal forms and whitespace, as graph code in core ops.

No core op normalises, so the forms are computed from `unicodedata`'s tables. That takes dozens of ops,
which run only for the texts that one regular expression finds in need of them.
"""

import functools
import itertools
import unicodedata
from collections.abc import Callable, Iterable
from typing import NamedTuple

import numpy as np
import tensorflow as tf

# What `str.split` splits at. RE2's \s has only the ASCII ones.
_SPACES = r"\t-\r\x1c-\x20\x85\xa0\x{1680}\x{2000}-\x{200a}\x{2028}\x{2029}\x{202f}\x{205f}\x{3000}"
_CONTROLS = r"\x00-\x08\x0e-\x1b\x7f-\x84\x86-\x9f\x{feff}"
_SURROGATES = r"\x{d800}-\x{dfff}"
_CODE_POINTS = 0x110000


class Normalised(NamedTuple):
    """Texts that have been through `normalise`. `words` and `Subwords.encode` take them as they are."""

    text: tf.Tensor


def normalise(text: tf.Tensor | Normalised) -> Normalised:
    """[N] texts as valid NFC with single spaces between words and no control characters."""
    if isinstance(text, Normalised):
        return text
    letter = _composed_character(but=_SPACES + _CONTROLS)
    return Normalised(fix_unless(f"(?:{letter}(?: ?{letter})*)?", _normalise, text))


def decompose(text: tf.Tensor) -> tf.Tensor:
    """[N] texts in NFD. Invalid UTF-8 becomes U+FFFD."""
    return fix_unless(f"[^{_ranges(_tables().codes[:-1])}{_SURROGATES}]*", _decompose, text)


def compose(text: tf.Tensor) -> tf.Tensor:
    """[N] texts in NFC. Invalid UTF-8 becomes U+FFFD."""
    return fix_unless(f"(?:{_composed_character()})*", _compose, text)


def fold_compatible(text: tf.Tensor) -> tf.Tensor:
    """[N] normalised texts in NFKC, and still normalised."""
    return fix_unless(f"[^{_ranges(_compatible()[0][:-1])}]*", _fold_compatible, text)


def fold_spaces(text: tf.Tensor) -> tf.Tensor:
    """Turns each run of Unicode whitespace into one space, and strips both ends."""
    return tf.strings.strip(tf.strings.regex_replace(text, f"[{_SPACES}]+", " "))


def fix_unless(pattern: str, fix: Callable[[tf.Tensor], tf.Tensor], text: tf.Tensor) -> tf.Tensor:
    """Applies `fix` to those of [N] texts that `pattern` does not match in full."""
    text = tf.convert_to_tensor(text, tf.string)
    fine = tf.strings.regex_full_match(text, pattern)
    keep, mend = _branches(fix)
    if tf.executing_eagerly():  # where the op below would wait for ever on a machine with one core
        return text if tf.reduce_all(fine) else mend(text, fine)
    # tf.cond is lowered to a Switch, and a session then visits every op of the branch not taken.
    [fixed] = tf.raw_ops.StatelessIf(
        cond=tf.reduce_all(fine, 0), input=[text, fine], Tout=[tf.string], then_branch=keep, else_branch=mend
    )
    fixed.set_shape(text.shape)
    return fixed


@functools.cache
def _branches(fix: Callable[[tf.Tensor], tf.Tensor]) -> list[Callable[..., tf.Tensor]]:
    def keep(text: tf.Tensor, fine: tf.Tensor) -> tf.Tensor:
        return text

    def mend(text: tf.Tensor, fine: tf.Tensor) -> tf.Tensor:
        rows = tf.where(~fine)
        return tf.tensor_scatter_nd_update(text, rows, fix(tf.gather_nd(text, rows)))

    inputs = tf.TensorSpec([None], tf.string), tf.TensorSpec([None], tf.bool)
    with tf.init_scope():
        return [tf.function(f, autograph=False).get_concrete_function(*inputs) for f in (keep, mend)]


def _normalise(text: tf.Tensor) -> tf.Tensor:
    # Validate first: deleting a control could join two stray bytes into a character.
    text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")
    return compose(fold_spaces(tf.strings.regex_replace(text, f"[{_CONTROLS}]", "")))


def _fold_compatible(text: tf.Tensor) -> tf.Tensor:
    keys, replacements = _compatible()
    splits, codes = tf.raw_ops.UnicodeDecode(input=text, input_encoding="UTF-8", Tsplits=tf.int32)
    places = tf.range(tf.size(codes) + 1)
    characters = tf.raw_ops.UnicodeEncode(input_values=codes, input_splits=places, output_encoding="UTF-8")
    row, listed = _find(keys, codes)
    parts = tf.where(listed, tf.gather(replacements, row), characters)
    owners = tf.searchsorted(splits, places[:-1], side="right") - 1
    return _normalise(tf.strings.unsorted_segment_join(parts, owners, tf.size(text)))


def _decompose(text: tf.Tensor) -> tf.Tensor:
    codes, _, splits = _decomposed_codes(text)
    return _to_text(codes, splits)


def _compose(text: tf.Tensor) -> tf.Tensor:
    # A character has four parts at most, and each pass joins one more part to every base.
    codes, _, splits = tf.while_loop(
        lambda *_: True,
        _join_next_part,
        _decomposed_codes(text),
        shape_invariants=(tf.TensorShape([None]),) * 3,
        maximum_iterations=3,
    )
    return _to_text(codes, splits)


def _decomposed_codes(text: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor, tf.Tensor]:
    """Flat NFD code points, their combining classes, and row splits."""
    tables = _tables()
    # The space keeps a text's leading marks from joining the text before it.
    splits, codes = tf.raw_ops.UnicodeDecode(input=" " + text, input_encoding="UTF-8", Tsplits=tf.int32)
    row, listed = _find(tables.codes, codes)
    parts = tf.where(
        listed[:, None],
        tf.gather(tables.parts, row),
        tf.pad(codes[:, None], [[0, 0], [0, 3]], constant_values=-1),
    )
    used = tf.where(parts >= 0)
    codes = tf.gather_nd(parts, used)
    splits = tf.searchsorted(tf.cast(used[:, 0], tf.int32), splits)

    row, listed = _find(tables.codes, codes)
    classes = tf.gather(tables.classes, row) * tf.cast(listed, tf.int64)
    marks = tf.where(classes > 0)
    run = marks[:, 0] - tf.range(tf.size(marks, tf.int64))  # equal for neighbouring marks
    order = tf.math.top_k(-(run * 256 + tf.gather_nd(classes, marks)), tf.size(marks)).indices  # stable
    source = tf.gather(marks, order)
    codes, classes = (
        tf.tensor_scatter_nd_update(x, marks, tf.gather_nd(x, source)) for x in (codes, classes)
    )
    return codes, classes, splits


def _join_next_part(codes: tf.Tensor, classes: tf.Tensor, splits: tf.Tensor) -> tuple[tf.Tensor, ...]:
    """Joins each base with the first character after it that can reach it and has a composite with it."""
    tables = _tables()
    is_base = tf.equal(classes, 0)
    reaches = tf.where(is_base[:-1] | (classes[:-1] < classes[1:]))[:, 0] + 1
    base = tf.gather(
        tf.where(is_base)[:, 0], tf.gather(tf.cumsum(tf.cast(is_base, tf.int32)), reaches - 1) - 1
    )
    wide = tf.cast(codes, tf.int64)
    row, joins = _find(tables.pairs, tf.gather(wide, base) * _CODE_POINTS + tf.gather(wide, reaches))
    joins = tf.where(joins)[:, 0]
    bases, group = tf.unique(tf.gather(base, joins))
    first = tf.math.segment_min(joins, group)
    # Some vowel signs join on either side. One that joins the character before it takes nothing in this pass.
    is_free = tf.not_equal(bases, tf.pad(tf.gather(reaches, first), [[1, 0]], constant_values=-1)[:-1])
    free = tf.where(is_free)
    bases = tf.gather_nd(bases, free)
    first = tf.gather_nd(first, free)

    composites = tf.gather(tables.composites, tf.gather(row, first))
    codes = tf.tensor_scatter_nd_update(codes, bases[:, None], composites)
    gone = tf.cast(tf.gather(reaches, first), tf.int32)
    kept = tf.where(tf.equal(tf.scatter_nd(gone[:, None], tf.ones_like(gone), tf.shape(codes)), 0))
    return tf.gather_nd(codes, kept), tf.gather_nd(classes, kept), splits - tf.searchsorted(gone, splits)


def _to_text(codes: tf.Tensor, splits: tf.Tensor) -> tf.Tensor:
    text = tf.raw_ops.UnicodeEncode(input_values=codes, input_splits=splits, output_encoding="UTF-8")
    return tf.strings.substr(text, 1, -1)


def _find(keys: np.ndarray, wanted: tf.Tensor) -> tuple[tf.Tensor, tf.Tensor]:
    """Rows in sorted `keys`, whose last is larger than anything wanted, and whether each is a match."""
    table = tf.constant(keys)
    row = tf.searchsorted(table, wanted)
    return row, tf.equal(tf.gather(table, row), wanted)


class _Tables(NamedTuple):
    codes: np.ndarray  # sorted: the characters that decompose or have a combining class
    parts: np.ndarray  # [codes, 4]: their NFD code points, padded with -1
    classes: np.ndarray
    pairs: np.ndarray  # sorted: first * _CODE_POINTS + second
    composites: np.ndarray
    unstable: str  # regex ranges: the characters that NFC may replace or join to an earlier one
    marks: str  # regex ranges: the other characters with a combining class


@functools.cache
def _tables() -> _Tables:
    nfd, nfc = (functools.partial(unicodedata.normalize, form) for form in ("NFD", "NFC"))
    listed = [c for c in map(chr, range(0x30000)) if unicodedata.combining(c) or nfd(c) != c]
    parts = "".join(nfd(c).ljust(4, "\0") for c in listed) + "\0" * 4
    part_codes = np.frombuffer(parts.encode("utf-32-le"), "<i4").reshape(-1, 4)
    pairs = {
        ord(nfc(nfd(c)[:-1])) * _CODE_POINTS + ord(nfd(c)[-1]): ord(c)
        for c in listed
        if nfc(c) == c != nfd(c)
    }
    unstable = {pair % _CODE_POINTS for pair in pairs} | {ord(c) for c in listed if nfc(c) != c}
    return _Tables(
        codes=np.array([*map(ord, listed), _CODE_POINTS], np.int32),
        parts=part_codes - (part_codes == 0),
        classes=np.array([*map(unicodedata.combining, listed), 0], np.int64),
        pairs=np.array([*sorted(pairs), _CODE_POINTS**2], np.int64),
        composites=np.array([pairs[pair] for pair in sorted(pairs)], np.int32),
        unstable=_ranges(unstable),
        marks=_ranges({ord(c) for c in listed if unicodedata.combining(c)} - unstable),
    )


@functools.cache
def _compatible() -> tuple[np.ndarray, list[str]]:
    """The characters that NFKC replaces and NFC does not, as keys for `_find`, and what each becomes."""
    forms = ((code, unicodedata.normalize("NFKD", chr(code))) for code in range(0x20000))
    changed = {code: form for code, form in forms if form != unicodedata.normalize("NFD", chr(code))}
    return np.array([*changed, _CODE_POINTS], np.int32), [*changed.values(), ""]


def _composed_character(but: str = "") -> str:
    """A pattern for a character, with one mark at most, that NFC is sure to leave alone."""
    tables = _tables()
    return f"[^{tables.unstable}{tables.marks}{_SURROGATES}{but}][{tables.marks}]?"


def _ranges(codes: Iterable[int]) -> str:
    runs = itertools.groupby(enumerate(sorted(map(int, codes))), lambda pair: pair[1] - pair[0])
    spans = ([code for _, code in run] for _, run in runs)
    return "".join(f"\\x{{{span[0]:x}}}-\\x{{{span[-1]:x}}}" for span in spans)
