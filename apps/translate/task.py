"""Training a translator: batches, loss, the export and the report."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.data.collating import padded, rounded_batch
from recurra.apps.data.corpus import Corpus
from recurra.apps.data.store import ExampleStore
from recurra.apps.formats import Pair
from recurra.apps.pipeline import Review
from recurra.apps.reports.sections import Heatmap, Table
from recurra.apps.serving.endpoints import TEXTS, checked_texts, expect_same, text_endpoint
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.text import PADDING
from recurra.apps.training.task import EpochRule, Recipe
from recurra.apps.translate.loss import smoothed_cross_entropy
from recurra.apps.translate.network import TranslationNetwork
from recurra.apps.translate.predictor import Translator
from recurra.apps.translate.scores import corpus_scores
from recurra.apps.translate.signatures import Signatures
from recurra.apps.versions.standing import Standing
from recurra.layers.typing import Tensor

MOST_SCORED = 1000
LEAST_GAIN = 2.0  # in chrF, over a trivial answer
EPOCHS = EpochRule(effort=10_000, least=2, most=30)
BATCH_A_ROOT_TOKEN = 1.5  # a batch grows with the square root of the corpus
SCORE_TOLERANCE = 0.02  # between the export and the network, as rounding may turn a near tie
SHOWN_SAMPLES = 20
MAPPED_SAMPLES = 3
LONGEST_MAPPED = 500  # characters of a sample whose attention is drawn


class TranslateTask:
    """`train` holds pairs of subword ids, and `dev` pairs of texts."""

    higher_is_better = True
    rehearsals = ()
    batch_signature = (tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)) * 2

    def __init__(self, network: TranslationNetwork, train: ExampleStore, corpus: Corpus) -> None:
        config = network.config
        self.model = network
        self.train = train
        self.corpus = corpus
        self.dev = corpus.scored_dev
        self.keep = corpus.keep
        self.left_out = corpus.left_out
        self.output_places = np.zeros(config.vocabulary_size, np.int32)
        self.output_places[config.outputs] = np.arange(len(config.outputs))
        self.scored: list[Pair] = corpus.dev.sample(MOST_SCORED)
        self.signatures = Signatures(network)
        self._greedy = tf.function(
            self.signatures.translate_greedily, input_signature=[TEXTS], autograph=False
        )
        tokens = int(train.sizes.sum())
        self.recipe = Recipe(
            epochs=EPOCHS.for_size(tokens),
            learning_rate=3e-3,
            batch_tokens=rounded_batch(BATCH_A_ROOT_TOKEN * tokens**0.5),
            rate_factors={"embedding": 1.5},
            weight_decay=0.1,
            averaging=0.1,
            scorings=4,
            export_seconds=15,
        )

    def collate(self, examples: list[Any], rng: np.random.Generator) -> tuple[np.ndarray, ...]:
        sources = [np.append(source, PADDING) for source, _ in examples]
        targets = [np.append(self.output_places[target], 0) for _, target in examples]
        return *padded(sources), *padded(targets)

    def loss(
        self, source: Tensor, source_lengths: Tensor, targets: Tensor, lengths: Tensor
    ) -> tuple[Tensor, Tensor]:
        states, _ = self.model.call(source, source_lengths, targets, lengths, training=True)
        loss = smoothed_cross_entropy(states, self.model.output_table(), targets, lengths)
        return loss, tf.reduce_sum(lengths)

    def _translate(self, pairs: Sequence[Pair]) -> list[str]:
        translations = np.empty(len(pairs), object)
        for rows in group_by_length([len(pair.source) for pair in pairs]):
            translations[rows] = self._greedy([pairs[row].source for row in rows])["translation"].numpy()
        return [translation.decode() for translation in translations]

    def _figures(self, translations: Sequence[str]) -> dict[str, float]:
        scores = corpus_scores(translations, [pair.target for pair in self.scored])
        return {name: scores[name] for name in ("chrf", "bleu")}  # BLEU is 0 on very short sentences

    def score(self) -> dict[str, float]:
        return self._figures(self._translate(self.scored))

    def finish(self) -> None:
        """Gradient descent fits all of a translator."""

    def endpoints(self) -> dict[str, Endpoint]:
        signatures = Signatures(self.model.for_export())
        return {
            "serving_default": text_endpoint(signatures.translate),
            "greedy": text_endpoint(signatures.translate_greedily),
        }

    def metadata(self) -> dict[str, Any]:
        return {"attention": self.model.config.attention, "reading": self.corpus.reading}

    def measure(self, export: Export) -> dict[str, float]:
        return self._figures(Translator.of(export).translations(self.scored))

    def review(self, export: Export) -> Review:
        sources = checked_texts(pair.source for pair in self.scored)
        exported = export.run("greedy", text=sources)["score"]
        trained = self._greedy(sources)["score"]
        expect_same("scores", exported, trained, SCORE_TOLERANCE)
        translations = Translator.of(export).translations(self.scored)
        samples = [
            (pair.source, ours, pair.target) for pair, ours in zip(self.scored, translations, strict=True)
        ]
        samples = samples[:: max(len(samples) // SHOWN_SAMPLES, 1)]
        short = [sample[:2] for sample in samples if len(sample[0]) <= LONGEST_MAPPED]
        maps = [self._attention_map(*sample) for sample in short[:MAPPED_SAMPLES] if self.model.attentions]
        figures = self._figures(translations)
        table = Table("Samples", ["source", "translation", "reference"], samples)
        return Review(figures, [table, *maps], self._standing(figures["chrf"], translations))

    def _standing(self, chrf: float, translations: list[str]) -> Standing:
        """Fluent text that ignores its source scores as well against another sentence's reference."""
        trivial = {"copying the source": [pair.source for pair in self.scored]}
        if len({pair.target for pair in self.scored}) > 1:
            half = len(translations) // 2
            trivial["translations of other sentences"] = translations[half:] + translations[:half]
        scores = {name: self._figures(answers)["chrf"] for name, answers in trivial.items()}
        best = max(scores, key=scores.__getitem__)
        return Standing("chrf", chrf, best, scores[best], chrf >= min(scores[best] + LEAST_GAIN, 100))

    def _attention_map(self, source: str, translation: str) -> Heatmap:
        subwords = self.signatures.subwords
        ids = subwords.encode_all([source, translation])
        _, weights = self.model.call(*map(tf.constant, self.collate([ids], np.random.default_rng())))
        columns, rows = ([*subwords.pieces[side], "<end>"] for side in ids)
        return Heatmap(
            "Attention", np.mean(weights[0], axis=0), rows, columns, "The last layer's, over its heads."
        )
