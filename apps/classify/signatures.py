"""Joins a classifier's featurisers, network and decoder."""

from typing import Any

import tensorflow as tf

from recurra.apps.classify.decoder import answers
from recurra.apps.classify.featuriser import EncoderFeaturiser, SubwordFeaturiser, TreeFeaturiser
from recurra.apps.classify.network import ClassifierNetwork, SequenceNetwork, TreeNetwork
from recurra.apps.classify.ngrams import NgramFeaturiser
from recurra.apps.modelling.bounded import Outputs, in_groups, within_limits
from recurra.apps.text import Normalised
from recurra.apps.text.cutting import cut
from recurra.layers.typing import Tensor


class Signatures:
    """A subclass says how the recurrent part reads a text."""

    def __init__(self, network: ClassifierNetwork, featuriser: Any) -> None:
        self.network = network
        self.featuriser = featuriser
        self.ngrams = NgramFeaturiser(network.config.ngrams, network.ngrams)

    def classify(self, text: Tensor) -> Outputs:
        labels = self.network.config.labels
        text = within_limits(text, self.featuriser.most_text_bytes, answers_a_row=len(labels))
        return answers(self.network.probabilities(*self.scores(text)), labels)

    def scores(self, text: Tensor) -> tuple[Tensor, ...]:
        """The recurrent part's and the n-gram model's, each [texts, classes]."""
        plain = self.featuriser.plain(text)
        return self._recurrent_scores(text, plain), self._ngram_scores(plain)

    def _ngram_scores(self, plain: Normalised) -> Tensor:
        return self.network.ngrams.call(self.ngrams(plain), tf.size(plain.text))

    def _recurrent_scores(self, text: Tensor, plain: Normalised) -> Tensor:
        raise NotImplementedError


class SequenceSignatures(Signatures):
    network: SequenceNetwork

    def __init__(self, network: SequenceNetwork) -> None:
        super().__init__(network, SubwordFeaturiser(network.config))

    def _recurrent_scores(self, text: Tensor, plain: Normalised) -> Tensor:
        """A long text is read in parts, as training read it in windows, and pooled over all of them."""

        def pooled(parts: Tensor) -> tuple[Outputs, Outputs]:
            vectors, log_weights = self.network.pooled(*self.featuriser(Normalised(tf.strings.strip(parts))))
            return {"vectors": vectors, "log_weights": log_weights}, {}

        parts, rows = cut(plain.text, " ")
        by_part, _ = in_groups(pooled, parts)
        return self.network.joined(by_part["vectors"], by_part["log_weights"], rows)


class EncodedSignatures(Signatures):
    network: SequenceNetwork
    featuriser: EncoderFeaturiser

    def scores(self, text: Tensor) -> tuple[Tensor, ...]:
        """And last the summary model's."""

        def pooled(parts: Tensor) -> tuple[Outputs, Outputs]:
            states, lengths, summaries = self.featuriser(parts)
            vectors, log_weights = self.network.pooled(states, lengths)
            weights = tf.cast(tf.maximum(lengths, 1), tf.float32)[:, None]
            return {
                "vectors": vectors,
                "log_weights": log_weights,
                "summaries": summaries,
                "weights": weights,
            }, {}

        plain = self.featuriser.plain(text)
        parts, rows = cut(plain.text, " ")
        by_part, _ = in_groups(pooled, parts)
        summaries = tf.math.segment_sum(by_part["weights"] * by_part["summaries"], rows)
        summaries /= tf.math.segment_sum(by_part["weights"], rows)
        recurrent = self.network.joined(by_part["vectors"], by_part["log_weights"], rows)
        return recurrent, self._ngram_scores(plain), self.network.summary_model(summaries)

    def stored_scores(
        self, text: Tensor, states: Tensor, lengths: Tensor, summaries: Tensor
    ) -> tuple[Tensor, ...]:
        """`scores`, for texts that the featuriser has read already."""
        ngrams = self._ngram_scores(self.featuriser.plain(text))
        return self.network.call(states, lengths), ngrams, self.network.summary_model(summaries)


class TreeSignatures(Signatures):
    def __init__(self, network: TreeNetwork) -> None:
        super().__init__(network, TreeFeaturiser(network.config))

    def _recurrent_scores(self, text: Tensor, plain: Normalised) -> Tensor:
        def of_roots(text: Tensor) -> tuple[Outputs, Outputs]:
            trees = self.featuriser(text)
            return {"logits": tf.gather(self.network.call(*trees), trees.counts - 1, batch_dims=1)}, {}

        by_tree, _ = in_groups(of_roots, text)
        return by_tree["logits"]
