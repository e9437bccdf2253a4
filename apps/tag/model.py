"""The tagger: words and their spelling, recurrent layers, and a tag for each word."""

from typing import Any

import keras
import numpy as np
import tensorflow as tf

from recurra.apps.modelling.parts import ConfiguredModel, Dropout, Linear
from recurra.apps.modelling.sequences import SequenceLayer, mask_of
from recurra.apps.tag.segmenter import Segmenter
from recurra.apps.tag.words import WordEncoder
from recurra.apps.text import pad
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
        self.crf = CRF(len(tags), **span_constraints(tags)) if config["spans"] and two_way else None

    def encode(self, states: Tensor, run: Any, training: bool = False) -> Tensor:
        """Word vectors to each tag's score. `run(layer, inputs)` runs a layer, on sequences or for one step."""
        for depth, layer in enumerate(self.encoder):
            outputs = run(layer, self.dropout(states, training=training))
            states = outputs + states if depth else outputs
        return self.output_layer(self.dropout(states, training=training))

    def emissions(self, tokens: Tensor, lengths: Tensor, training: bool = False) -> Tensor:
        """[tokens, tags], from flat tokens."""
        distinct, which = tf.unique(tokens)
        vectors = tf.gather(self.words(distinct, training=training), which)
        return self.encode(vectors, lambda layer, x: layer(x, lengths, training=training), training)

    def best_tags(self, tokens: Tensor, lengths: Tensor) -> tuple[Tensor, Tensor]:
        """Flat tag ids, and the probability of each."""
        emissions = self.emissions(tokens, lengths)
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
                opening = tf.zeros_like(lengths) - 1
                best = tf.transpose(tf.scan(self.best_after, tf.transpose(padded, (1, 0, 2)), opening))
            best = flatten(best, mask)
        return best, tf.gather(probabilities, best, batch_dims=1)

    def best_after(self, previous: Tensor, scores: Tensor) -> Tensor:
        """A one-way model's best tags among those that may follow `previous`, which is -1 at the start."""
        if self.config["spans"]:
            rules = span_constraints(self.config["tags"])
            allowed = np.concatenate([rules["allowed_starts"][None], rules["allowed_transitions"]])
            scores += tf.gather(np.where(allowed, 0, -1e9).astype("float32"), previous + 1)
        return tf.argmax(scores, 1, tf.int32)

    def call(self, text: Tensor) -> dict[str, Tensor]:
        return self._answer(*self.segmenter(text))

    def pretokenized(self, text: Tensor) -> dict[str, Tensor]:
        places, tokens, _ = tf.raw_ops.StringSplit(input=text, delimiter="\t", skip_empty=False)
        rows = places[:, 0]
        sizes = tf.strings.length(tokens, unit="UTF8_CHAR")
        start = tf.cumsum(sizes + 1, exclusive=True)
        start -= tf.gather(start, tf.range(tf.size(rows, tf.int64)) - places[:, 1])
        return self._answer(tokens, start, start + sizes, count_rows(rows, text))

    def _answer(self, tokens: Tensor, start: Tensor, end: Tensor, lengths: Tensor) -> dict[str, Tensor]:
        best, scores = self.best_tags(tokens, lengths)
        flat = {
            "tokens": tokens,
            "tags": tf.gather(self.config["tags"], best),
            "scores": scores,
            "start": start,
            "end": end,
        }
        return {name: pad(values, lengths) for name, values in flat.items()} | {"length": lengths}
