"""Joins a tagger's featuriser, network and decoder."""

from collections.abc import Callable

import tensorflow as tf

from recurra.apps.modelling.bounded import Outputs, in_groups, require, within_limits
from recurra.apps.serving import limits
from recurra.apps.tag.decoder import Decoder
from recurra.apps.tag.featuriser import Featuriser
from recurra.apps.tag.letters import letters_of
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.tokens import Tokens, before_tabs, segmented
from recurra.apps.text import pad
from recurra.apps.text.cutting import cut
from recurra.apps.text.encoders.encoder import Encoder
from recurra.layers.typing import Tensor


class Signatures:
    def __init__(self, network: TagNetwork, encoder: Encoder | None = None) -> None:
        self.featuriser = Featuriser(network, encoder)
        self.network = network
        self.decoder = Decoder(network)

    def tag_raw(self, text: Tensor) -> Outputs:
        text = within_limits(text, limits.EXPORT_TAGGED_BYTES)
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")  # mends invalid bytes
        return self._answer(self._segment, text, *cut(text, " "))

    def tag_pretokenized(self, text: Tensor) -> Outputs:
        text = within_limits(text, limits.EXPORT_TAGGED_BYTES)
        closed = tf.where(text == "", text, text + "\t")
        return self._answer(before_tabs, text, *cut(closed, "\t", inside_words=False))

    def best_tags(
        self, tokens: Tensor, lengths: Tensor, context: Tensor | None = None
    ) -> tuple[Tensor, Tensor]:
        """For flat tokens, the ids of their tags and the probability of each. Give `context` if it is known."""
        context = self.featuriser.context(tokens, lengths) if context is None else context
        return self.decoder.best_tags(
            self.network.call(self.featuriser.words(tokens), lengths, context), lengths
        )

    def _segment(self, text: Tensor) -> Tokens:
        letters = letters_of(text)
        logits = self.network.segmenter(self.featuriser.letters(letters), letters.counts)
        return segmented(letters, logits, self.network.config.segmenter.spaced_words)

    def _answer(
        self, split: Callable[[Tensor], Tokens], text: Tensor, parts: Tensor, rows: Tensor
    ) -> Outputs:
        """`rows` says which text each of the `parts` is of."""

        def tagged(group: Tensor) -> tuple[Outputs, Outputs]:
            tokens = split(group)
            best, scores = self.best_tags(tokens.text, tokens.lengths)
            flat = {"tokens": tokens.text, "tags": best, "scores": scores}
            return {"length": tokens.lengths}, flat | {"start": tokens.start, "end": tokens.end}

        by_part, flat = in_groups(tagged, parts)
        lengths = _within_limit(tf.math.unsorted_segment_sum(by_part["length"], rows, tf.size(text)))
        shift = _origins(parts, rows, by_part["length"])
        flat["start"] += shift
        flat["end"] += shift
        flat["tags"] = self.decoder.names(flat["tags"])
        return {name: pad(values, lengths) for name, values in flat.items()} | {"length": lengths}


def _within_limit(lengths: Tensor) -> Tensor:
    fits = tf.reduce_max(lengths) <= limits.ANSWER_VALUES // tf.maximum(tf.size(lengths), 1)
    message = f"The limit for a batch's texts times the tokens of its longest is {limits.ANSWER_VALUES:,}."
    return require(fits, message, lengths)


def _origins(parts: Tensor, rows: Tensor, lengths: Tensor) -> Tensor:
    """For each token, where its part starts in its text."""
    origins = tf.cumsum(tf.strings.length(parts, unit="UTF8_CHAR"), exclusive=True)
    origins -= tf.gather(tf.math.segment_min(origins, rows), rows)
    tokens = tf.range(tf.reduce_sum(lengths))
    return tf.gather(origins, tf.searchsorted(tf.cumsum(lengths), tokens, side="right"))
