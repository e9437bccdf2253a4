"""The tagger: words and their spelling, recurrent layers, and a tag for each word."""

from collections.abc import Callable
from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.formats.tag_schemes import in_bioes
from recurra.apps.modelling.bounded import Outputs, in_groups, require, within_limits
from recurra.apps.modelling.parts import ConfiguredModel, Dropout, Linear
from recurra.apps.modelling.sequences import SequenceLayer, mask_of, over_sequences
from recurra.apps.serving import limits
from recurra.apps.tag.segmenter import Segmenter
from recurra.apps.tag.words import WordEncoder, WordIds
from recurra.apps.text import pad
from recurra.apps.text.cutting import cut
from recurra.apps.text.splitting import count_rows
from recurra.layers import CRF, span_constraints
from recurra.layers.engine.flat import flatten, spread
from recurra.layers.typing import Tensor


@keras.saving.register_keras_serializable("recurra")
class TagModel(ConfiguredModel):
    def __init__(self, config: dict[str, Any]) -> None:
        super().__init__(config)
        tags, two_way = config["tags"], not config["one_way"]
        self.segmenter = Segmenter(config["cell"], **config["segmenter"])
        self.words = WordEncoder(**config["word_encoder"])
        self.dropout = Dropout(config["dropout"])
        self.encoder = [
            SequenceLayer(config["cell"], config["units"], two_way) for _ in range(config["layers"])
        ]
        width = self.words.width
        for layer in self.encoder:
            layer.build((None, None, width))
            width = layer.width
        self.output_layer = Linear(width, len(tags))
        self.crf = CRF(len(tags), **self.span_rules) if config["spans"] and two_way else None

    @property
    def span_rules(self) -> dict[str, np.ndarray]:
        return span_constraints(list(map(in_bioes, self.config["tags"])))

    def encode(self, states: Tensor, run: Any, training: bool = False) -> Tensor:
        """Word vectors to each tag's score. `run(layer, inputs)` runs a layer, on sequences or for one step."""
        for depth, layer in enumerate(self.encoder):
            outputs = run(layer, self.dropout(states, training=training))
            states = outputs + states if depth else outputs
        return self.output_layer(self.dropout(states, training=training))

    def numbered(self, tokens: Tensor) -> tuple[WordIds, Tensor]:
        """The distinct ones of flat tokens, and which of them each token is."""
        distinct, which = tf.unique(tokens)
        return self.words.ids(distinct), which

    def emissions(self, words: WordIds, which: Tensor, lengths: Tensor, training: bool = False) -> Tensor:
        """[tokens, tags]"""

        def scores(vectors: Tensor) -> Tensor:
            return self.encode(vectors, lambda layer, x: layer(x, lengths, training=training), training)

        return over_sequences(scores, tf.gather(self.words.vectors(words, training), which), lengths)

    def best_tags(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Flat tag ids, and the probability of each."""
        emissions = self.emissions(*self.numbered(tokens), lengths)
        best, probabilities = tf.argmax(emissions, 1, tf.int32), tf.nn.softmax(emissions)
        if self.config["spans"]:
            mask = mask_of(lengths)
            padded = spread(emissions, mask)
            if self.crf is not None:
                best, probabilities = (
                    self.crf.viterbi(padded, mask)[0],
                    flatten(self.crf.marginals(padded, mask), mask),
                )
            else:
                # Unlike a stream, a whole sentence shows where it ends, and no span may be open there.
                is_last = tf.one_hot(lengths - 1, tf.shape(padded)[1])[..., None]
                padded += is_last * _barred(self.span_rules["allowed_ends"])
                opening = tf.zeros_like(lengths) - 1
                best = tf.transpose(tf.scan(self.best_after, tf.transpose(padded, (1, 0, 2)), opening))
            best = flatten(best, mask)
        return best, tf.gather(probabilities, best, batch_dims=1)

    def best_after(self, previous: Tensor, scores: Tensor) -> Tensor:
        """A one-way model's best tags among those that may follow `previous`, which is -1 at the start."""
        if self.config["spans"]:
            rules = self.span_rules
            allowed = np.concatenate([rules["allowed_starts"][None], rules["allowed_transitions"]])
            scores += tf.gather(_barred(allowed), previous + 1)
        return tf.argmax(scores, 1, tf.int32)

    def call(self, text: Tensor) -> dict[str, Tensor]:
        text = within_limits(text, limits.EXPORT_TAGGED_BYTES)
        text = tf.strings.unicode_transcode(text, "UTF-8", "UTF-8")  # mends invalid bytes
        return self._answer(self.segmenter, text, *cut(text, " "))

    def pretokenized(self, text: Tensor) -> dict[str, Tensor]:
        text = within_limits(text, limits.EXPORT_TAGGED_BYTES)
        closed = tf.where(text == "", text, text + "\t")
        return self._answer(_tokens_before_tabs, text, *cut(closed, "\t", inside_words=False))

    def _answer(self, split: Callable[[Tensor], Any], text: Tensor, parts: Tensor, rows: Tensor) -> Outputs:
        """`split` gives the flat tokens of some of the `parts`, their starts and ends, and their counts."""

        def tagged(group: Tensor) -> tuple[Outputs, Outputs]:
            tokens, start, end, lengths = split(group)
            best, scores = self.best_tags(tokens, lengths)
            return {"length": lengths}, {
                "tokens": tokens,
                "tags": best,
                "scores": scores,
                "start": start,
                "end": end,
            }

        by_part, flat = in_groups(tagged, parts)
        lengths = tf.math.unsorted_segment_sum(by_part["length"], rows, tf.size(text))
        fits = tf.reduce_max(lengths) <= limits.ANSWER_VALUES // tf.maximum(tf.size(text), 1)
        message = (
            f"The limit for a batch's texts times the tokens of its longest is {limits.ANSWER_VALUES:,}."
        )
        lengths = require(fits, message, lengths)

        origins = tf.cumsum(tf.strings.length(parts, unit="UTF8_CHAR"), exclusive=True)
        origins -= tf.gather(tf.math.segment_min(origins, rows), rows)
        ends = tf.cumsum(by_part["length"])
        shift = tf.gather(origins, tf.searchsorted(ends, tf.range(tf.size(flat["tags"])), side="right"))
        flat |= {name: flat[name] + shift for name in ("start", "end")}
        flat["tags"] = tf.gather(self.config["tags"], flat["tags"])
        return {name: pad(values, lengths) for name, values in flat.items()} | {"length": lengths}


def _tokens_before_tabs(text: Tensor) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    places, pieces, _ = tf.raw_ops.StringSplit(input=text, delimiter="\t", skip_empty=False)
    sizes = tf.strings.length(pieces, unit="UTF8_CHAR")
    start = tf.cumsum(sizes + 1, exclusive=True)
    start -= tf.gather(start, tf.range(tf.size(pieces, tf.int64)) - places[:, 1])
    # What follows a text's last tab is no token.
    counts = tf.maximum(count_rows(places[:, 0], text) - 1, 0)
    kept = tf.where(tf.cast(places[:, 1], tf.int32) < tf.gather(counts, places[:, 0]))[:, 0]
    return tf.gather(pieces, kept), tf.gather(start, kept), tf.gather(start + sizes, kept), counts


def _barred(allowed: np.ndarray) -> np.ndarray:
    return np.where(allowed, 0, -1e9).astype("float32")
