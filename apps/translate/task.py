"""Training a translator: batches, loss, the export and the report."""

import functools
from collections.abc import Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from recurra.apps.formats import Pair
from recurra.apps.modelling.batching import padded, rounded_batch
from recurra.apps.serving.export import Endpoint
from recurra.apps.serving.load import Export, group_by_length
from recurra.apps.text import PADDING
from recurra.apps.training.charts import Heatmap, Table
from recurra.apps.training.corpus import Corpus
from recurra.apps.training.exports import checked_texts, expect_same, text_endpoint
from recurra.apps.training.pipeline import Review
from recurra.apps.training.standing import Standing
from recurra.apps.training.store import ExampleStore
from recurra.apps.training.task import Recipe
from recurra.apps.translate.loss import smoothed_cross_entropy
from recurra.apps.translate.model import TranslationModel
from recurra.apps.translate.predictor import Translator
from recurra.apps.translate.scores import corpus_scores
from recurra.layers.typing import Tensor

MOST_SCORED = 1000
LEAST_GAIN = 2.0  # in chrF, over a trivial answer
LONGEST_MAPPED = 500  # characters of a sample whose attention is drawn


class TranslateTask:
    """`train` holds pairs of subword ids, and `dev` pairs of texts."""

    higher_is_better = True
    batch_signature = (tf.TensorSpec([None, None], tf.int32), tf.TensorSpec([None], tf.int32)) * 2

    def __init__(self, model: TranslationModel, train: ExampleStore, corpus: Corpus) -> None:
        self.model, self.train, self.corpus = model, train, corpus
        self.dev, self.keep = corpus.scored_dev, corpus.keep
        self.left_out = corpus.left_out
        self.output_places = np.zeros(len(model.subwords), np.int32)
        self.output_places[model.config["outputs"]] = np.arange(len(model.config["outputs"]))
        self.scored: list[Pair] = corpus.dev.sample(MOST_SCORED)
        self._greedy = tf.function(
            functools.partial(model.call, beam=1),
            input_signature=[tf.TensorSpec([None], tf.string)],
            autograph=False,
        )
        tokens = int(train.sizes.sum())
        self.recipe = Recipe(
            epochs=int(np.clip(round(10_000 / tokens**0.5), 2, 30)),
            learning_rate=3e-3,
            batch_tokens=rounded_batch(1.5 * tokens**0.5),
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
        states, _ = self.model.teacher_forced(source, source_lengths, targets, lengths, training=True)
        return smoothed_cross_entropy(states, self.model.output_table(), targets, lengths), tf.reduce_sum(
            lengths
        )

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
        return {
            "serving_default": text_endpoint(self.model.call),
            "greedy": text_endpoint(functools.partial(self.model.call, beam=1)),
        }

    def metadata(self) -> dict[str, Any]:
        return {"attention": self.model.config["attention"], "reading": self.corpus.reading}

    def measure(self, export: Export) -> dict[str, float]:
        return self._figures(Translator.of(export).translations(self.scored))

    def review(self, export: Export) -> Review:
        sources = checked_texts(pair.source for pair in self.scored)
        exported, trained = export.run("greedy", text=sources)["score"], self._greedy(sources)["score"]
        expect_same("scores", exported, trained, tolerance=0.02)  # rounding may turn a near tie
        translations = Translator.of(export).translations(self.scored)
        samples = [
            (pair.source, ours, pair.target) for pair, ours in zip(self.scored, translations, strict=True)
        ]
        samples = samples[:: max(len(samples) // 20, 1)]
        short = [sample[:2] for sample in samples if len(sample[0]) <= LONGEST_MAPPED]
        maps = [self._attention_map(*sample) for sample in short[:3] if self.model.attentions]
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
        ids = self.model.subwords.encode_all([source, translation])
        _, weights = self.model.teacher_forced(
            *map(tf.constant, self.collate([ids], np.random.default_rng()))
        )
        columns, rows = ([*self.model.subwords.pieces[side], "<end>"] for side in ids)
        return Heatmap(
            "Attention", np.mean(weights[0], axis=0), rows, columns, "The last layer's, over its heads."
        )
