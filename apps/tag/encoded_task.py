"""Training a tagger on a frozen encoder's vectors, which are worked out once."""

import dataclasses
from pathlib import Path
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.data.corpus import Corpus
from recurra.apps.data.encoded import encode_corpus, split_rows, spread_of
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import TaggedSentence
from recurra.apps.formats.text.spacing import GuessedSentence
from recurra.apps.serving.endpoints import TEXTS
from recurra.apps.serving.load import Export
from recurra.apps.tag.network import TagNetwork
from recurra.apps.tag.predictor import Tagger
from recurra.apps.tag.scores import Scores
from recurra.apps.tag.task import COUNTS, PRETRAINED_EPOCHS, TagTask, flat_tokens
from recurra.apps.text.encoders.encoder import Encoder
from recurra.layers.typing import Tensor

MOST_SCORED_RAW = 200  # dev sentences, as the export has to encode them again
EXPORT_SECONDS = 30


class EncodedTagTask(TagTask):
    """An example is a sentence and its words' vectors."""

    tolerance = 2e-2  # the stored vectors have half the precision

    def __init__(self, network: TagNetwork, corpus: Corpus, encoder: Encoder, is_new: bool) -> None:
        """`is_new` says that the network has yet to learn the scale of its inputs."""
        super().__init__(network, corpus, encoder=encoder)
        self._encoder = encoder
        self._context_of = tf.function(encoder.words, autograph=False).get_concrete_function(TEXTS, COUNTS)
        self.train = self._encode(corpus.train, "training sentences")
        self._dev = self._encode(ExampleStore(self.scored), "dev sentences")
        if is_new:
            network.context.standardiser.assign(*spread_of(context for _, context in self.train))
        context = tf.TensorSpec([None, encoder.width])
        self.batch_signature.append(context)
        self._best_tags = tf.function(
            self.signatures.best_tags, input_signature=[TEXTS, COUNTS, context], autograph=False
        )
        epochs = PRETRAINED_EPOCHS.for_size(int(self.train.sizes.sum()))
        self.recipe = dataclasses.replace(self.recipe, epochs=epochs, export_seconds=EXPORT_SECONDS)

    def _encode(self, sentences: ExampleStore, what: str) -> ExampleStore:
        def encode(batch: list[TaggedSentence]) -> list[tuple[TaggedSentence, np.ndarray]]:
            tokens, lengths = flat_tokens(batch)
            return list(zip(batch, split_rows(self._context_of(tokens, lengths), lengths), strict=True))

        return encode_corpus(sentences, encode, lambda s: len(s.text), lambda example: len(example[1]), what)

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[Tensor, ...]:
        sentences, contexts = zip(*examples, strict=True)
        return *super().collate(list(sentences), rng), np.concatenate(contexts, dtype="float32")

    def loss(self, *tensors: Tensor) -> tuple[Tensor, Tensor]:
        return self.loss_of(tensors[:-1], context=tensors[-1])

    def best_for(self, rows: list[int]) -> tuple[Tensor, Tensor]:
        sentences, contexts = zip(*(self._dev[row] for row in rows), strict=True)
        return self._best_tags(*flat_tokens(sentences), np.concatenate(contexts, dtype="float32"))

    def final_scores(self, export: Export) -> Scores:
        scores = self.dev_scores(self.config.words)
        typed = [sentence for sentence in self.scored if not isinstance(sentence, GuessedSentence)]
        typed = typed[:: len(typed) // MOST_SCORED_RAW + 1]
        for sentence, answer in zip(typed, Tagger.of(export).stream(s.text for s in typed), strict=True):
            scores.add_raw(sentence, answer)
        return scores

    def keep(self, folder: Path) -> None:
        super().keep(folder)
        self._encoder.keep(folder)
